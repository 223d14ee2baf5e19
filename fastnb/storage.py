"""Save and load estimators."""

from typing import Any

from fastnb.estimators import ESTIMATORS
from fastnb.estimators.base import BaseNB
from fastnb.model.model import Model
from fastnb.model_file import Contents, File, read_model, write_model
from fastnb.predictor import Predictor

__all__ = ["load", "load_with_notes", "save"]


def _extract_model(estimator: Any) -> Model:
    estimator_type = type(estimator)
    if estimator_type in ESTIMATORS.values():
        return estimator._get_model()
    if isinstance(estimator, BaseNB):
        advice = "A file holds no code, so it cannot hold a subclass."
    elif hasattr(estimator, "best_estimator_"):
        advice = "Save its `best_estimator_`."
    elif isinstance(estimator, Predictor):
        advice = "It holds no statistics: save the estimator, and open that with `Predictor.load`."
    else:
        advice = "`fastnb.from_sklearn` converts scikit-learn's naive Bayes."
    name = f"{estimator_type.__module__}.{estimator_type.__name__}"
    raise ValueError(f"Only fastnb's own estimators can be saved, not {name}. {advice}")


def save(model: Any, path: File, notes: dict[str, Any] | None = None) -> None:
    """Write a fitted estimator to a file. If that fails, an existing path is unchanged.

    Parameters
    ----------
    model : estimator
        The file keeps the parameters that it was fitted with.
    path : str, path or binary file object
        A file object is used from its current position, and is left open.
    notes : dict, optional
        Any JSON to keep in the file, for `fastnb.storage.load_with_notes`.

    Raises
    ------
    ValueError
        If the model is not fitted, or has a label, level or name of a type that files do not hold.
    """
    contents = Contents(_extract_model(model), model.n_jobs, {} if notes is None else notes)
    write_model(contents, path)


def load(path: File) -> Any:
    """Read an estimator that `save` wrote. Nothing in the file is run.

    Parameters
    ----------
    path : str, path or binary file object
        A file object is used from its current position, and is left open.

    Returns
    -------
    estimator
        It predicts bit for bit as the saved one did, and supports `partial_fit` and `merge`.

    Raises
    ------
    ValueError
        If the file is not a model file, or is truncated, damaged, inconsistent or newer.
    """
    return load_with_notes(path)[0]


def load_with_notes(path: File) -> tuple[Any, dict[str, Any]]:
    """As `load`, with the file's notes.

    Parameters
    ----------
    path : str, path or binary file object
        A file object is used from its current position, and is left open.

    Returns
    -------
    estimator
    notes : dict
        Empty if none were saved.
    """
    model, n_jobs, notes = read_model(path)
    estimator = ESTIMATORS[model.spec.name](**model.spec.export_params(), n_jobs=n_jobs)
    estimator._model = model
    return estimator, notes
