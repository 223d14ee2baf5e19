"""Numba-compiled naive Bayes: a fast drop-in for scikit-learn that takes real tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastnb.conversion import from_sklearn as from_sklearn
    from fastnb.estimators.discrete import BernoulliNB as BernoulliNB
    from fastnb.estimators.discrete import CategoricalNB as CategoricalNB
    from fastnb.estimators.discrete import ComplementNB as ComplementNB
    from fastnb.estimators.discrete import MultinomialNB as MultinomialNB
    from fastnb.estimators.gaussian import GaussianNB as GaussianNB
    from fastnb.estimators.mixed import MixedNB as MixedNB
    from fastnb.estimators.text import TextNB as TextNB
    from fastnb.estimators.weighted import WeightedNB as WeightedNB
    from fastnb.export.onnx import to_onnx as to_onnx
    from fastnb.export.sql import to_sql as to_sql
    from fastnb.merging import merge as merge
    from fastnb.predictor import Predictor as Predictor
    from fastnb.search import NaiveBayesCV as NaiveBayesCV
    from fastnb.storage import load as load
    from fastnb.storage import save as save

__version__ = "0.2.0"

# Names load on first use, so that `--help` needs no NumPy and a predictor no scikit-learn.
_HOMES = {
    "BernoulliNB": "estimators.discrete",
    "CategoricalNB": "estimators.discrete",
    "ComplementNB": "estimators.discrete",
    "GaussianNB": "estimators.gaussian",
    "MixedNB": "estimators.mixed",
    "MultinomialNB": "estimators.discrete",
    "NaiveBayesCV": "search",
    "Predictor": "predictor",
    "WeightedNB": "estimators.weighted",
    "TextNB": "estimators.text",
    "from_sklearn": "conversion",
    "load": "storage",
    "merge": "merging",
    "save": "storage",
    "to_onnx": "export.onnx",
    "to_sql": "export.sql",
}
_SUBMODULES = ("dask", "datasets", "naive_bayes", "plot", "text", "warmup")
# A star import must not need an extra.
__all__ = [name for name, module in _HOMES.items() if not module.startswith("export.")]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"fastnb.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'fastnb' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"fastnb.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
