"""Small data sets that need no download."""

from typing import Any

# Zhou Zhihua, Machine Learning (2016), watermelon data set 3.0.
_WATERMELON_COLUMNS = "色泽", "根蒂", "敲声", "纹理", "脐部", "触感", "密度", "含糖率"
_WATERMELON_ROWS = (
    ("青绿", "蜷缩", "浊响", "清晰", "凹陷", "硬滑", 0.697, 0.46, "好瓜"),
    ("乌黑", "蜷缩", "沉闷", "清晰", "凹陷", "硬滑", 0.774, 0.376, "好瓜"),
    ("乌黑", "蜷缩", "浊响", "清晰", "凹陷", "硬滑", 0.634, 0.264, "好瓜"),
    ("青绿", "蜷缩", "沉闷", "清晰", "凹陷", "硬滑", 0.608, 0.318, "好瓜"),
    ("浅白", "蜷缩", "浊响", "清晰", "凹陷", "硬滑", 0.556, 0.215, "好瓜"),
    ("青绿", "稍蜷", "浊响", "清晰", "稍凹", "软粘", 0.403, 0.237, "好瓜"),
    ("乌黑", "稍蜷", "浊响", "稍糊", "稍凹", "软粘", 0.481, 0.149, "好瓜"),
    ("乌黑", "稍蜷", "浊响", "清晰", "稍凹", "硬滑", 0.437, 0.211, "好瓜"),
    ("乌黑", "稍蜷", "沉闷", "稍糊", "稍凹", "硬滑", 0.666, 0.091, "坏瓜"),
    ("青绿", "硬挺", "清脆", "清晰", "平坦", "软粘", 0.243, 0.267, "坏瓜"),
    ("浅白", "硬挺", "清脆", "模糊", "平坦", "硬滑", 0.245, 0.057, "坏瓜"),
    ("浅白", "蜷缩", "浊响", "模糊", "平坦", "软粘", 0.343, 0.099, "坏瓜"),
    ("青绿", "稍蜷", "浊响", "稍糊", "凹陷", "硬滑", 0.639, 0.161, "坏瓜"),
    ("浅白", "稍蜷", "沉闷", "稍糊", "凹陷", "硬滑", 0.657, 0.198, "坏瓜"),
    ("乌黑", "稍蜷", "浊响", "清晰", "稍凹", "软粘", 0.36, 0.37, "坏瓜"),
    ("浅白", "蜷缩", "浊响", "模糊", "平坦", "硬滑", 0.593, 0.042, "坏瓜"),
    ("青绿", "蜷缩", "沉闷", "稍糊", "稍凹", "硬滑", 0.719, 0.103, "坏瓜"),
)


def load_watermelon() -> tuple[dict[str, list[Any]], list[str]]:
    """The 17 watermelons of Zhou Zhihua's *Machine Learning* (2016), data set 3.0.

    Returns
    -------
    X : dict of lists
        Six columns of text: 色泽 (colour), 根蒂 (stem), 敲声 (sound), 纹理 (texture), 脐部 (navel)
        and 触感 (touch). Two of numbers: 密度 (density) and 含糖率 (sugar content).
    y : list of str
        好瓜 (good) or 坏瓜 (bad).

    Examples
    --------
    >>> from fastnb.datasets import load_watermelon
    >>> X, y = load_watermelon()
    >>> X["密度"][0], y[0], len(y)
    (0.697, '好瓜', 17)
    """
    *columns, labels = map(list, zip(*_WATERMELON_ROWS, strict=True))
    return dict(zip(_WATERMELON_COLUMNS, columns, strict=True)), labels
