"""Plots of a model and of its predictions. They require the extra ``plot``."""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "fastnb.plot needs the extra fastnb[plot]. In a clone of it, run: pip install '.[plot]'",
        name=error.name,
    ) from error

from fastnb.plot.distributions import FeatureDistributionDisplay
from fastnb.plot.waterfall import WaterfallDisplay

__all__ = ["FeatureDistributionDisplay", "WaterfallDisplay"]
