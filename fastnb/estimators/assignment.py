"""Build a model from assigned fitted attributes."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastnb.inputs.schema import Schema
from fastnb.inputs.target import encode_labels
from fastnb.model.edited import CLASS_ORDER, TABLES, EditedModel
from fastnb.model.model import Model
from fastnb.model.spec import BLOCK, ModelSpec
from fastnb.statistics.codes import CodeCounts, check_size
from fastnb.statistics.model import ModelStatistics, StatisticsBlock
from fastnb.statistics.moments import Moments
from fastnb.statistics.sums import Sums

COUNTS = "feature_count_", "category_count_"
_PRIORS = "class_prior_", "class_log_prior_"


class Assignments:
    """Attributes that were assigned on top of a model, or of none.

    Several may have to change together, so their shapes are compared only when the model is used.
    """

    def __init__(self, base: Model | None, values: Mapping[str, Any]) -> None:
        self.base, self.values = base, values
        self._model: Model | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Assignments, (self.base, self.values)

    @property
    def is_fitted(self) -> bool:
        """Whether there is more than the labels and the columns."""
        return self.base is not None or not self.values.keys().isdisjoint((*TABLES, *COUNTS))

    def get_model(self, build_spec: Callable[[], ModelSpec]) -> Model:
        """Return the model with these attributes. Raises a ValueError if they are inconsistent."""
        if self._model is None:
            spec = build_spec() if self.base is None else self.base.spec
            self._model = _ModelBuilder(self.base, self.values).build_model(spec)
        return self._model


def _check_shape(name: str, value: Any, shape: tuple[int, ...]) -> Any:
    if np.shape(value) != shape or 0 in shape:
        raise ValueError(f"{name} has shape {np.shape(value)}, not {shape}.")
    return value


def _check_counts(name: str, value: Any, shape: tuple[int, ...]) -> Any:
    if not 0 <= np.min(_check_shape(name, value, shape)) <= np.max(value) < 1e280:
        raise ValueError(f"{name} has negative, infinite or missing numbers.")
    return value


def _detach_names(model: Any) -> Model:
    """Return the model with no reference to its column names, except in its schema."""
    spec, statistics = model.spec, model.spec.prepare_export(model.statistics)
    columns = getattr(spec, "counting", spec).resolve_columns(model.schema)
    spec = type(spec)(spec.name, spec.params | {"columns": columns}, spec.options)
    detached = Model(spec, statistics, model.has_declared_classes)
    detached.classes = model.classes
    return detached


class _ModelBuilder:
    """Takes each attribute from `values`, or else from `base`."""

    def __init__(self, base: Model | None, values: Mapping[str, Any]) -> None:
        self.base, self.values = base, values
        inherited = {} if base is None else base.overrides
        self.overrides = {k: v for k, v in (dict(inherited) | dict(values)).items() if k in _PRIORS}
        self.overrides |= {k: v for k, v in inherited.items() if k in TABLES}
        self.overrides |= {k: v for k, v in values.items() if k in TABLES}
        self.statistics: Any = base and base.statistics.blocks.get(BLOCK, (None,))[0]

    def _get_required(self, name: str) -> Any:
        if name not in self.values:
            raise ValueError(f"{name} must be assigned too, because the model was not fitted.")
        return self.values[name]

    def _read_classes(self, name: str) -> np.ndarray:
        use_base = self.base is not None and "classes_" not in self.values
        labels = self.base.classes if self.base and use_base else self._get_required("classes_")
        classes, order = encode_labels(
            _check_shape("classes_", labels, (np.size(labels),)), name, 1
        )
        if len(classes) < len(order):
            raise ValueError("classes_ has repeated labels.")
        if (order != np.arange(len(order))).any():
            self.overrides[CLASS_ORDER] = order.astype(np.float64)
        return classes

    def _read_schema(self) -> Schema:
        if self.base is not None:
            schema = self.base.schema
        else:
            table = next(self.values[name] for name in (*TABLES, *COUNTS) if name in self.values)
            schema = Schema(len(table) if isinstance(table, tuple) else table.shape[-1])
        schema = schema._replace(width=self.values.get("n_features_in_", schema.width))
        names = self.values.get("feature_names_in_", schema.names)
        if names is None or not len(names):
            return schema._replace(names=None)
        if len(names) != schema.width:
            raise ValueError(f"feature_names_in_ has {len(names)} names, not {schema.width}.")
        if schema.kinds is not None and len(set(names)) < len(names):
            raise ValueError("feature_names_in_ has repeated names.")
        return schema._replace(names=tuple(names))

    def _build_moments(self, spec: ModelSpec, counts: np.ndarray, width: int) -> ModelSpec:
        """Replace the statistics, and return a spec with the epsilon that `var_` includes."""
        tables, epsilon, shape = self.overrides, 0.0, (len(counts), width)
        if self.base is not None:
            epsilon = spec.likelihood.compute_epsilon(self.statistics)
            tables.setdefault("theta_", self.statistics.mean)
            tables.setdefault("var_", self.statistics.compute_variance() + epsilon)
        mean, variance = (tables[k] if k in tables else self._get_required(k) for k in TABLES[:2])
        _check_shape("theta_", mean, shape)
        _check_counts("var_", variance, shape)
        epsilon = _check_counts("epsilon_", self.values.get("epsilon_", epsilon), ())
        # scikit-learn's partial_fit can leave a variance below its last epsilon.
        epsilon = float(variance[counts > 0].min(initial=epsilon))
        self.statistics = Moments.from_parameters(counts, mean, variance - epsilon)
        return ModelSpec(spec.name, spec.params, {"epsilon": epsilon})

    def _build_sums(self, shape: tuple[int, int]) -> Sums:
        totals = self.statistics.totals if self.base else np.zeros(shape)
        totals = _check_counts("feature_count_", self.values.get("feature_count_", totals), shape)
        if "feature_all_" in self.values:
            given = _check_shape("feature_all_", self.values["feature_all_"], shape[1:])
            if totals.any() and not np.allclose(given, totals.sum(axis=0)):
                raise ValueError("feature_all_ must be the sum of feature_count_ over the classes.")
        return Sums(totals)

    def _build_code_counts(self, spec: ModelSpec, n_classes: int, width: int) -> CodeCounts:
        tables = {k: self.values[k] for k in ("category_count_", TABLES[2]) if k in self.values}
        for name, parts in tables.items():
            if len(parts) != width:
                raise ValueError(f"{name} has {len(parts)} tables, not {width}.")
        if self.base is not None and "category_count_" not in tables:
            counts = self.statistics
            _check_shape("category_count_", counts.counts.T, (n_classes, len(counts.counts)))
            _check_shape("n_categories_", counts.sizes, (width,))
        else:
            parts = tables.get("category_count_") or list(map(np.zeros_like, tables[TABLES[2]]))
            for part in parts:
                _check_counts(next(iter(tables)), part, (n_classes, *part.shape[-1:]))
            sizes = np.array([part.shape[1] for part in parts], np.int64)
            check_size(sizes, n_classes)
            counts = CodeCounts(sizes, np.ascontiguousarray(np.hstack(parts).T))
        spec.likelihood.check_shape(n_classes, width)
        sizes = spec.likelihood.pad_counts(counts).sizes
        if TABLES[2] in tables:
            for part, size in zip(tables[TABLES[2]], sizes.tolist(), strict=True):
                _check_shape(TABLES[2], part, (n_classes, size))
            self.overrides[TABLES[2]] = np.hstack(tables[TABLES[2]])
        if not np.array_equal(self.values.get("n_categories_", sizes), sizes):
            raise ValueError("n_categories_ must equal the widths of the tables.")
        return counts

    def _read_class_counts(self, spec: ModelSpec, n_classes: int) -> np.ndarray:
        if self.base is not None:
            counts = self.values.get("class_count_", self.base.statistics.class_counts)
            return _check_counts("class_count_", counts, (n_classes,))
        has_prior = spec.prior is not None or self.overrides.keys() & _PRIORS
        has_table = self.overrides.keys() & TABLES
        needs_prior = spec.params.get("fit_prior", True) and spec.likelihood.is_probabilistic
        if "class_count_" not in self.values and has_table and (has_prior or not needs_prior):
            return np.zeros(n_classes)
        if "class_count_" not in self.values and has_table:
            raise ValueError("class_count_ or the class prior must be assigned too.")
        counts = _check_counts("class_count_", self._get_required("class_count_"), (n_classes,))
        if spec.name == "GaussianNB" or self.values.keys() & COUNTS:
            return counts
        # Without the feature counts, class counts can only give the prior.
        self.overrides.setdefault("class_log_prior_", spec.compute_log_prior(counts))
        return np.zeros(n_classes)

    def build_model(self, spec: ModelSpec) -> Model:
        """Validate the attributes, and build their model."""
        base = self.base
        if base is not None and "columns" in spec.params and "feature_names_in_" in self.values:
            base = self.base = _detach_names(base)
            spec = base.spec
        classes, schema = self._read_classes(spec.name), self._read_schema()
        if base and len(classes) != len(base.classes) and "class_count_" not in self.values:
            raise ValueError(f"classes_ has {len(classes)} labels, not {len(base.classes)}.")
        counts = self._read_class_counts(spec, len(classes))
        if base is not None and self.values.keys() <= {"classes_", "feature_names_in_", *_PRIORS}:
            blocks = base.statistics.blocks
        else:
            if spec.name == "GaussianNB":
                spec = self._build_moments(spec, counts, schema.width)
            elif spec.name == "CategoricalNB":
                self.statistics = self._build_code_counts(spec, len(classes), schema.width)
            else:
                self.statistics = self._build_sums((len(classes), schema.width))
                limits = counts[:, None] * (1 + 1e-6)
                if spec.name == "BernoulliNB" and (self.statistics.totals > limits).any():
                    raise ValueError("feature_count_ must be at most class_count_ in BernoulliNB.")
            blocks = {BLOCK: StatisticsBlock(self.statistics)}
        if "classes_" in self.values and isinstance(spec.params.get("priors"), dict):
            spec = type(spec)(spec.name, spec.params | {"priors": spec.prior}, spec.options)
        spec.check_shape(len(classes), schema)
        statistics = ModelStatistics(schema, classes, counts, blocks)
        is_declared = base is not None and base.has_declared_classes
        if self.overrides:
            return EditedModel(spec, statistics, is_declared, self.overrides)
        return Model(spec, statistics, is_declared)
