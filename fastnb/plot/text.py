"""Text properties for user-supplied names in plots."""

from typing import Any

import matplotlib as mpl
from matplotlib.font_manager import fontManager

# matplotlib's default font has no Chinese, Japanese or Korean glyphs.
_CJK_FAMILIES = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Source Han Sans SC",
    "WenQuanYi Micro Hei",
    "Microsoft YaHei",
    "PingFang SC",
    "Hiragino Sans GB",
    "Arial Unicode MS",
)


def get_text_properties() -> dict[str, Any]:
    """Return properties that disable math parsing and add the installed CJK fonts."""
    installed = {font.name for font in fontManager.ttflist}
    fallbacks = [family for family in _CJK_FAMILIES if family in installed]
    families = [*mpl.rcParams["font.family"], *fallbacks]
    return {"parse_math": False, "usetex": False, "fontfamily": families}
