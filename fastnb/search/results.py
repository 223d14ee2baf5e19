"""Convert trials to `GridSearchCV`'s `cv_results_`."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import FitFailedWarning

from fastnb.search.trials import Trial


def report_failures(trials: Sequence[Sequence[Trial]]) -> None:
    """Warn of trials that failed, or raise if none gave a score."""
    errors = [trial.error for row in trials for trial in row if trial.error is not None]
    causes = "; ".join(f"{n} x {cause}" for cause, n in Counter(map(repr, errors)).most_common(3))
    total = sum(map(len, trials))
    if len(errors) == total and not any(trial.scores for row in trials for trial in row):
        message = f"All the {total} fits failed, or their scoring did: {causes}"
        raise ValueError(message) from errors[0]
    if errors:
        message = (
            f"{len(errors)} of {total} fits failed, or their scoring did, and score NaN: {causes}"
        )
        warnings.warn(message, FitFailedWarning, stacklevel=3)


def _build_param_column(param_sets: Sequence[dict[str, Any]], name: str) -> np.ma.MaskedArray:
    values = {i: param_set[name] for i, param_set in enumerate(param_sets) if name in param_set}
    numeric = all(isinstance(value, int | float | np.number) for value in values.values())
    dtype = np.array([*values.values()]).dtype if numeric else object
    column = np.ma.masked_all(len(param_sets), dtype)
    for i, value in values.items():
        column[i] = value
    return column


def tabulate_results(
    param_sets: Sequence[dict[str, Any]], trials: Sequence[Sequence[Trial]], metrics: Sequence[str]
) -> dict[str, Any]:
    """Build `cv_results_` from `trials[candidate][split]`, with at least the given `metrics`."""
    results: dict[str, Any] = {}
    for name in ("fit_time", "score_time"):
        seconds = np.array([[getattr(trial, name) for trial in row] for row in trials])
        results[f"mean_{name}"], results[f"std_{name}"] = seconds.mean(axis=1), seconds.std(axis=1)
    for name in dict.fromkeys(name for param_set in param_sets for name in param_set):
        results[f"param_{name}"] = _build_param_column(param_sets, name)
    results["params"] = list(param_sets)
    scored = (name for row in trials for trial in row for name in trial.scores)
    for name in dict.fromkeys([*metrics, *scored]):
        scores = np.array([[trial.scores.get(name, np.nan) for trial in row] for row in trials])
        results |= {f"split{i}_test_{name}": column for i, column in enumerate(scores.T)}
        with np.errstate(invalid="ignore"):
            means, stds = scores.mean(axis=1), scores.std(axis=1)
        results |= {f"mean_test_{name}": means, f"std_test_{name}": stds}
        ranks = rankdata(np.where(np.isnan(means), np.inf, -means), "min")  # failures rank last
        results[f"rank_test_{name}"] = ranks.astype(np.int32)
    return results
