"""`ModelSpec`: validated parameters, and the steps from rows to statistics to a scorer."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fastnb.inputs.encoders import ArrayEncoder
from fastnb.inputs.matrices import get_column_names, is_instance, read_matrix
from fastnb.inputs.schema import Schema, get_feature_names
from fastnb.inputs.tables import InvalidValueError
from fastnb.inputs.target import Target, read_target
from fastnb.likelihoods import DROP_IN_LIKELIHOODS
from fastnb.likelihoods.base import ColumnBlock, Likelihood, check_boolean, check_priors
from fastnb.model.class_weight import compute_class_factors, read_class_weight, scale_classes
from fastnb.scoring.scorer import Scorer
from fastnb.scoring.term import TermBlock
from fastnb.statistics.base import Batch, ColumnError
from fastnb.statistics.model import ModelStatistics, StatisticsBlock

BLOCK = "all"  # the name of a drop-in's only statistics block
MIN_ALPHA = 1e-10  # the lower bound on alpha with force_alpha=False
_PACKAGE_DIRECTORY = str(Path(__file__).parents[1])


class BlockLayout(NamedTuple):
    """A likelihood, its columns (None for all), and the block name of each of its statistics."""

    likelihood: Likelihood
    columns: np.ndarray | None
    names: Sequence[str]


class EncodedRows(NamedTuple):
    """Labelled rows whose columns are validated, but whose values are not yet."""

    schema: Schema
    target: Target
    batches: list[tuple[BlockLayout, Batch, Sequence[Any]]]  # with each column's levels


class ModelSpec:
    """The parameters of a model in which all columns share one likelihood.

    Parameters
    ----------
    name : str
        The estimator's name.
    params : mapping
        The estimator's parameters, without `n_jobs`. The attribute holds validated copies.
    options : mapping, optional
        Keyword arguments of the likelihood that are not parameters of the estimator.
    """

    params: dict[str, Any]
    prior: np.ndarray | None  # the class probabilities, if a parameter gives them
    accumulation_params: tuple[str, ...]  # the parameters that change the statistics
    keeps_float32 = can_defer = False
    merge_error: str | None = None  # why fitted models do not merge, if they do not

    def __init__(
        self, name: str, params: Mapping[str, Any], options: Mapping[str, Any] | None = None
    ) -> None:
        likelihood: Any = DROP_IN_LIKELIHOODS[name].from_params(params, **options or {})
        self.name, self.options, self.likelihood = name, options, likelihood
        self.params = {key: getattr(likelihood, key) for key in likelihood.__match_args__}
        prior_name = "priors"
        if "alpha" in self.params:
            prior_name = "class_prior"
            for key in ("force_alpha", "fit_prior"):
                self.params[key] = check_boolean(key, params[key])
            if not self.params["force_alpha"]:
                likelihood.alpha = np.maximum(likelihood.alpha, MIN_ALPHA)
        prior = params[prior_name]
        self.prior = None if prior is None else check_priors(prior_name, prior)
        self.params[prior_name] = self.prior
        self.params["class_weight"] = params.get("class_weight")
        if self.params["class_weight"] is not None:
            self.params["class_weight"] = read_class_weight(params)
        is_series = prior is not None and is_instance(prior, "pandas", "Series")
        if is_series and not prior.index.is_monotonic_increasing:
            warnings.warn(
                f"{prior_name} is matched to the sorted classes by position, as in scikit-learn, "
                f"but its index is not sorted. Pass {prior_name}.sort_index().",
                skip_file_prefixes=(_PACKAGE_DIRECTORY,),
            )
        self.accumulation_params = likelihood.accumulation_params
        self.keeps_float32, self.can_defer = likelihood.keeps_float32, likelihood.can_defer

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.params, self.options)

    def export_params(self) -> dict[str, Any]:
        """Return a copy of `params` with lists in place of arrays."""
        return {
            name: value.tolist() if isinstance(value, np.ndarray) else copy(value)
            for name, value in self.params.items()
        }

    def list_blocks(self, schema: Schema) -> list[BlockLayout]:
        """Assign the columns of `schema` to likelihoods."""
        return [BlockLayout(self.likelihood, None, (BLOCK,))]

    def check_shape(self, n_classes: int, schema: Schema) -> None:
        """Raise a ValueError if the parameters do not match a model of this shape."""
        if self.prior is not None and len(self.prior) != n_classes:
            raise ValueError("Number of priors must match number of classes.")
        for likelihood, columns, _ in self.list_blocks(schema):
            likelihood.check_shape(n_classes, schema.width if columns is None else len(columns))

    def check_classes(self, classes: np.ndarray) -> None:
        """Raise a ValueError if a parameter that is indexed by label does not match `classes`."""

    def iter_warnings(self, statistics: ModelStatistics, is_complete: bool) -> Iterator[str]:
        """Yield the warnings about a fit; `is_complete` is False if more batches may follow."""
        if self.prior is not None and len(self.prior) > 1 and not self.likelihood.uses_prior:
            yield f"class_prior has no effect in {self.name}, as in scikit-learn."

    def emit_warnings(self, statistics: ModelStatistics, is_complete: bool) -> None:
        """Issue `iter_warnings` at the caller's line."""
        for message in self.iter_warnings(statistics, is_complete):
            warnings.warn(message, UserWarning, skip_file_prefixes=(_PACKAGE_DIRECTORY,))

    def prepare_export(self, statistics: ModelStatistics) -> ModelStatistics:
        """Return the statistics that a file or a pickle may hold."""
        return statistics

    def check_compatibility(self, previous: ModelSpec) -> None:
        """Raise a ValueError if statistics accumulated with `previous` cannot be extended."""

    def read_rows(
        self, X: Any, y: Any, weights: Any, schema: Schema | None, n_jobs: int | None
    ) -> EncodedRows:
        """Encode labelled rows, whose columns must match `schema` if it is given."""
        if schema is None:
            names = None if type(X) is np.ndarray else get_feature_names(get_column_names(X))
            table = read_matrix(X, self.name, names)
            schema = Schema(table.shape[1], names)
        else:
            reader = ArrayEncoder(schema, self.name)
            reader.check_names(X)
            table = reader.encode_table(X, n_jobs)
        target = read_target(y, weights, table.shape[0], self.name, n_jobs)
        (layout,) = self.list_blocks(schema)
        return EncodedRows(schema, target, [(layout, Batch(table, target, n_jobs), ())])

    def raise_invalid_values(self, schema: Schema, batch: Batch, value_flags: int) -> NoReturn:
        """Raise the error for the value of `batch` that a kernel rejected."""
        ArrayEncoder(schema, self.name).check_table(batch.table, value_flags)
        raise ValueError("Input X contains values so large that their statistics overflow float64.")

    def accumulate_statistics(
        self, X: Any, y: Any, weights: Any, schema: Schema | None, n_jobs: int | None
    ) -> ModelStatistics:
        """Compute the statistics of labelled rows, which must match `schema` if it is given."""
        return self.accumulate_rows(self.read_rows(X, y, weights, schema, n_jobs))

    def accumulate_rows(self, rows: EncodedRows) -> ModelStatistics:
        """Compute the statistics of encoded rows."""
        schema, target, batches = rows
        class_counts, blocks = None, {}
        for (likelihood, columns, names), batch, levels in batches:
            try:
                result = likelihood.accumulate_statistics(batch, levels)
            except ColumnError as error:
                raise error.add_column_name(schema, columns) from None
            except InvalidValueError:
                result = None  # raise outside the handler, so that the errors are not chained
            if result is None:
                self.raise_invalid_values(schema, batch, likelihood.value_flags)
            for name, statistics in zip(names, result.statistics, strict=True):
                blocks[name] = StatisticsBlock(statistics, columns)
            class_counts = result.class_counts if columns is None else None
        if class_counts is None:
            class_counts = target.class_counts()
        return ModelStatistics(schema, target.classes, class_counts, blocks)

    def complete_statistics(
        self, statistics: ModelStatistics, n_jobs: int | None
    ) -> ModelStatistics:
        """Return what a model keeps, given the statistics of all its rows."""
        return statistics

    def apply_class_weight(self, statistics: ModelStatistics) -> ModelStatistics:
        """Return the statistics that the scorer is built from, given a `class_weight`."""
        factors = compute_class_factors(self.params["class_weight"], statistics)
        return scale_classes(self.prepare_export(statistics), factors)

    def compute_prior(self, class_counts: np.ndarray) -> np.ndarray:
        """Compute the prior probability of each class."""
        if self.prior is not None:
            return self.prior
        if self.params.get("fit_prior", True) and (total := class_counts.sum()):
            return class_counts / total
        return np.full(len(class_counts), 1 / len(class_counts))

    def compute_log_prior(self, class_counts: np.ndarray) -> np.ndarray:
        """Compute the log of `compute_prior`."""
        with np.errstate(divide="ignore"):
            return np.log(self.compute_prior(class_counts))

    def build_terms(self, statistics: ModelStatistics, n_jobs: int | None) -> list[TermBlock]:
        """Smooth the statistics into terms, whose columns are indices into the whole table."""
        block = ColumnBlock([statistics.blocks[BLOCK].statistics], n_jobs=n_jobs)
        return self.likelihood.build_terms(block, statistics.class_counts)

    def build_encoder(self, schema: Schema, blocks: Sequence[TermBlock]) -> ArrayEncoder:
        """Build the encoder that converts X to the table that `blocks` score."""
        return ArrayEncoder(schema, self.name)

    def build_scorer(self, statistics: ModelStatistics, n_jobs: int | None) -> Scorer:
        """Apply the smoothing and the prior."""
        schema, classes, class_counts, _ = statistics
        blocks = self.build_terms(statistics, n_jobs)
        intercept = log_prior = self.compute_log_prior(class_counts)
        for block in blocks:
            intercept = block.likelihood.compute_intercept(intercept, class_counts)
        encoder = self.build_encoder(schema, blocks)
        return Scorer(classes, log_prior, intercept, blocks, encoder, self.keeps_float32)
