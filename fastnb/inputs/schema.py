"""The columns that a model was trained on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Schema(NamedTuple):
    """The number of columns and, if known, their names and kinds."""

    width: int
    names: tuple[Any, ...] | None = None
    kinds: tuple[str | None, ...] | None = None  # `MixedNB` only; None until a value is seen
    discarded: frozenset[int] = frozenset()  # identifier columns whose statistics were deleted
    free_text: frozenset[int] = frozenset()  # inferred text columns that are counted as tokens
    infers_text: bool = False  # whether columns can join `free_text`

    def get_label(self, column: int) -> Any:
        """The name of `column`, or its index if there are no names."""
        return int(column) if self.names is None else self.names[column]

    def check_width(self, width: int, estimator_name: str) -> None:
        """Reject a `width` other than this schema's."""
        if width != self.width:
            raise ValueError(
                f"X has {width} features, but {estimator_name} is expecting {self.width} "
                "features as input."
            )


def get_feature_names(labels: Sequence[Any] | None) -> tuple[str, ...] | None:
    """`labels` as scikit-learn's feature names, or None if they are not strings."""
    if labels is None:
        return None
    strings = {issubclass(kind, str) for kind in set(map(type, labels))}
    if len(strings) > 1:
        raise TypeError(
            "Feature names are only supported if all input features have string names. "
            "Convert them with X.columns = X.columns.astype(str)."
        )
    return tuple(labels) if True in strings else None


class KindConflictError(ValueError):
    """A column holds different kinds of value in two batches or models."""


def _merge_kinds(
    schema: Schema, other: Sequence[str | None], discarded: frozenset[int]
) -> tuple[str | None, ...]:
    assert schema.kinds is not None
    for column, (one, another) in enumerate(zip(schema.kinds, other, strict=True)):
        if one and another and one != another and column not in discarded:
            raise KindConflictError(
                f"Column {schema.get_label(column)!r} holds {one} in some rows and {another} in "
                "others. Give it one type in all of them; a categorical counts as text."
            )
    return tuple(one or another for one, another in zip(schema.kinds, other, strict=True))


def merge_schemas(schema: Schema, other: Schema) -> tuple[Schema, np.ndarray | None]:
    """The merged schema, and the index in it of each column of `other` (None if unchanged)."""
    if schema == other:
        return schema, None
    if schema.width != other.width:
        raise ValueError(f"The columns differ: {schema.width} features against {other.width}.")
    indices, kinds = None, other.kinds
    if schema.names != other.names:
        if schema.names is None or other.names is None:
            raise ValueError("The columns differ: only some of the models have column names.")
        if unshared := sorted(map(repr, set(schema.names) ^ set(other.names))):
            raise ValueError(f"The columns differ: {', '.join(unshared[:10])} not in every model.")
        if kinds is None:
            raise ValueError("The columns differ: the same names are in another order.")
        index_by_name = {name: column for column, name in enumerate(schema.names)}
        indices = np.array([index_by_name[name] for name in other.names])
        kinds = tuple(kinds[column] for column in indices.argsort())
    discarded, free_text = (
        own.union(added if indices is None else indices[list(added)].tolist())
        for own, added in ((schema.discarded, other.discarded), (schema.free_text, other.free_text))
    )
    kinds = kinds and _merge_kinds(schema, kinds, discarded)
    infers_text = schema.infers_text or other.infers_text
    return Schema(schema.width, schema.names, kinds, discarded, free_text, infers_text), indices
