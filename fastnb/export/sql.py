"""Build the SQL query of a model.

The query nests one projection per step: read the columns, find their slots, sum the scores, and
normalize. Names and values enter only as sqlglot nodes, so the dialect's generator escapes them.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import batched
from typing import Any

import numpy as np
from sqlglot import Dialect, exp

from fastnb.export.formula import (
    Formula,
    InputColumn,
    LinearBlock,
    LookupBlock,
    QuadraticBlock,
    is_portable_string,
)
from fastnb.inputs.columns import BOOLEANS, DATES, DURATIONS
from fastnb.runtime import abi

type Node = Any  # a sqlglot expression. Each has one parent, so none is used twice.

_INFINITY = 1e300  # few dialects have a literal for infinity
_MIN_EXPONENT = -700.0  # PostgreSQL raises an error on underflow
_MAX_FUNCTION_ARGUMENTS = 100
_DIALECTS_WITHOUT_NAN = {"sqlite", "mysql", "tsql"}
_MAX_POSTGRES_NAME_BYTES = 63


def _make_float(value: float) -> Node:
    """Return a literal with an exponent, without which most dialects read a decimal."""
    value = math.copysign(_INFINITY, value) if math.isinf(value) else value
    return exp.Literal(this=np.format_float_scientific(value, trim="-"), is_string=False)


def _make_literal(value: Any) -> Node:
    return _make_float(value) if isinstance(value, float) else exp.convert(value)


def _make_column(name: str) -> Node:
    # Qualified, because SQLite reads an unknown quoted name on its own as a string.
    return exp.Column(this=exp.to_identifier(name, quoted=True), table=exp.to_identifier("t"))


def _make_case(branches: Iterable[tuple[Node, Node]], default: Node, operand: Node = None) -> Node:
    ifs = [exp.If(this=condition, true=result) for condition, result in branches]
    return exp.Case(this=operand, ifs=ifs, default=default)


def _make_operation(operator: type, left: Node, right: Node) -> Node:
    return exp.Paren(this=operator(this=left, expression=right))


def _is_null(node: Node) -> Node:
    return _make_operation(exp.Is, node, exp.Null())


def _cast_to_double(node: Node) -> Node:
    return exp.Cast(this=node, to=exp.DataType(this=exp.DataType.Type.DOUBLE))


def _combine_nodes(operator: type, nodes: Sequence[Node]) -> Node:
    """Join `nodes` in a balanced tree, because databases limit an expression's depth."""
    if len(nodes) == 1:
        return nodes[0]
    middle = len(nodes) // 2
    return _make_operation(
        operator, _combine_nodes(operator, nodes[:middle]), _combine_nodes(operator, nodes[middle:])
    )


def _make_maximum(nodes: Sequence[Node]) -> Node:
    if len(nodes) == 1:
        return nodes[0]
    groups = batched(nodes, _MAX_FUNCTION_ARGUMENTS, strict=False)
    return _make_maximum(
        [exp.func("GREATEST", *group, copy=False) if group[1:] else group[0] for group in groups]
    )


def _make_search(name: str, cuts: Sequence[Any], results: Sequence[Any]) -> Node:
    """Return ``results[number of cuts below the column]`` as a binary search."""
    if len(set(results)) == 1:
        return _make_literal(results[0])
    middle = len(cuts) // 2
    is_below = exp.LTE(this=_make_column(name), expression=_make_literal(cuts[middle]))
    below = _make_search(name, cuts[:middle], results[: middle + 1])
    return _make_case(
        [(is_below, below)], _make_search(name, cuts[middle + 1 :], results[middle + 1 :])
    )


def _index_array(name: str, values: np.ndarray) -> Node:
    return _make_search(name, range(len(values) - 1), values.tolist())


class _QueryBuilder:
    """Wraps the query in one projection after another, carrying the kept columns along."""

    def __init__(self, table: Node, keep: Sequence[str], dialect: str) -> None:
        self.dialect, self._source = dialect, table
        self._kept = list(keep)

    def build_select(self, columns: dict[str, Node], kept_names: Sequence[str]) -> Node:
        kept = dict(zip(kept_names, map(_make_column, self._kept), strict=True))
        aliases = [
            exp.Alias(this=node, alias=exp.to_identifier(name, quoted=True))
            for name, node in (kept | columns).items()
        ]
        self._source.set("alias", exp.TableAlias(this=exp.to_identifier("t")))
        return exp.Select(expressions=aliases).from_(self._source, copy=False)

    def add_step(self, columns: dict[str, Node], carried: Iterable[str] = ()) -> None:
        kept_names = [f"keep{i}" for i in range(len(self._kept))]
        columns = {name: _make_column(name) for name in carried} | columns
        select = self.build_select(columns, kept_names)
        if self.dialect in ("postgres", "sqlite"):
            # Otherwise they inline each expression at every use, which is cubic in the classes.
            select = select.offset(0, copy=False)
            select = select.limit(-1, copy=False) if self.dialect == "sqlite" else select
        self._source, self._kept = exp.Subquery(this=select), kept_names


def _read_number(column: InputColumn, dialect: str) -> Node:
    """Return a column as a double, in seconds if it holds dates or durations."""
    value = _make_column(column.name)
    if column.kind == BOOLEANS and dialect != "sqlite":
        value = exp.cast(value, "INT")
    elif column.kind in (DATES, DURATIONS) and dialect == "postgres":
        value = exp.Extract(this=exp.var("EPOCH"), expression=value)
    elif column.kind in (DATES, DURATIONS) and dialect != "sqlite":
        value = exp.TimeToUnix(this=value)
    elif dialect == "sqlite":
        # Any column may hold text. What does not parse must be invalid, and not 0 or missing.
        parsed: Node = _cast_to_double(value.copy())
        is_parsed = exp.or_(exp.func("TYPEOF", value).neq("text"), value.eq(parsed))
        if column.kind == DATES:
            parsed = exp.Anonymous(
                this="UNIXEPOCH", expressions=[value.copy(), exp.convert("subsec")]
            )
            is_parsed = exp.or_(_is_null(value), exp.not_(_is_null(parsed.copy())))
        return _make_case([(is_parsed, parsed)], _make_float(-math.inf))
    value = _cast_to_double(value)
    if dialect in _DIALECTS_WITHOUT_NAN:
        return value
    is_nan = exp.or_(value.neq(value), value.eq(_cast_to_double(exp.convert("NaN"))))
    return _make_case([(is_nan, exp.Null())], value)


def _read_column(column: InputColumn, dialect: str) -> Node:
    """Return a column's number or level index, or NULL if it is missing."""
    if column.levels is None:
        return _read_number(column, dialect)
    levels: list[Any] = list(column.levels)
    if column.has_string_levels:
        value = exp.cast(_make_column(column.name), "TEXT")
    elif column.has_large_integer_levels:
        value = _make_column(column.name)
    else:
        value, levels = _read_number(column, dialect), list(map(float, levels))
    unseen = _make_case([(_is_null(value.copy()), exp.Null())], exp.convert(len(levels)))
    branches = ((_make_literal(level), exp.convert(code)) for code, level in enumerate(levels))
    return _make_case(branches, unseen, value)


def _check_value(name: str, value_flags: int) -> Node:
    """Return whether `predict` accepts the value."""
    x = _make_column(name)
    if value_flags & abi.BINARY:
        is_valid = x.isin(0, 1)
    elif value_flags & abi.NON_NEGATIVE:
        is_valid = exp.and_(x >= 0, x < _make_float(math.inf))
    else:
        lower_bound = -1.0 if value_flags & abi.CODE else -math.inf
        is_valid = exp.and_(x > _make_float(lower_bound), x < _make_float(math.inf))
    return exp.paren(exp.or_(_is_null(x), is_valid) if value_flags & abi.MISSING else is_valid)


def _find_slot(name: str, cuts: np.ndarray | None, n_slots: int) -> Node:
    x, unseen = _make_column(name), n_slots - 2
    branches = [(_is_null(x.copy()), exp.convert(unseen + 1))]
    if cuts is not None:
        return _make_case(branches, _make_search(name, cuts.tolist(), range(unseen)))
    branches += [(x < 1, exp.convert(0)), (x >= unseen, exp.convert(unseen))]
    return _make_case(branches, exp.Floor(this=x))


def _score_linear(block: LinearBlock, score: int, dialect: str) -> Iterable[Node]:
    for j, weight, offset in zip(
        block.columns, block.weights[score], block.offsets[score], strict=True
    ):
        if not (weight or offset):
            continue
        x = _make_column(f"x{j}")
        if block.threshold is not None:
            yield _cast_to_double(
                _make_search(f"x{j}", [block.threshold], [offset, offset + weight])
            )
            continue
        term = _make_operation(exp.Mul, x, _make_float(weight))
        yield _skip_null(_make_operation(exp.Add, term, _make_float(offset)) if offset else term)


def _score_quadratic(block: QuadraticBlock, score: int, dialect: str) -> Iterable[Node]:
    parameters = block.means[score], block.scales[score], block.offsets[score]
    for j, mean, scale, offset in zip(block.columns, *parameters, strict=True):
        if scale:
            z = _make_operation(exp.Sub, _make_column(f"x{j}"), _make_float(mean))
            z = _make_operation(exp.Mul, z, _make_float(scale))
            if dialect == "postgres":  # so that the square cannot underflow
                z = _make_operation(exp.Add, z, _make_float(1e-150))
            square = exp.Pow(this=z, expression=exp.convert(2))
            yield _skip_null(_make_operation(exp.Sub, _make_float(offset), square))


def _score_lookup(block: LookupBlock, score: int, dialect: str) -> Iterable[Node]:
    tables = {f"x{j}": table for j, table in zip(block.columns, block.tables, strict=True)}
    for pair in block.pairs:
        tables[_get_pair_name(block, pair.indices)] = pair.table.reshape(-1, pair.table.shape[2])
    for name, table in tables.items():
        if table[:, score].any():
            yield _cast_to_double(_index_array(name, table[:, score]))


def _skip_null(term: Node) -> Node:
    return exp.Coalesce(this=term, expressions=[exp.convert(0)])


def _get_pair_name(block: LookupBlock, indices: tuple[int, int]) -> str:
    return "_".join(f"x{block.columns[i]}" for i in indices)


_SCORERS: dict[type, Any] = {
    LinearBlock: _score_linear,
    QuadraticBlock: _score_quadratic,
    LookupBlock: _score_lookup,
}


def _add_input_steps(query: _QueryBuilder, formula: Formula) -> None:
    """Project the flag "valid", and each column's number or slot as x0, x1 and so on."""
    inputs = {f"x{j}": column for j, column in formula.inputs.items()}
    query.add_step(
        {name: _read_column(column, query.dialect) for name, column in inputs.items()}
        or {"unused": exp.convert(0)}
    )
    checks = [_check_value(name, column.value_flags) for name, column in inputs.items()]
    is_valid = _combine_nodes(exp.And, checks or [exp.true()])
    columns = {"valid": _make_case([(is_valid, exp.convert(1))], exp.convert(0))}
    cells = {}
    for block in formula.blocks:
        if isinstance(block, LookupBlock):
            for j, cuts, table in zip(block.columns, block.cuts, block.tables, strict=True):
                columns[f"x{j}"] = _find_slot(f"x{j}", cuts, len(table))
            for (first, second), (rows, offsets), table in block.pairs:
                cells[_get_pair_name(block, (first, second))] = _make_operation(
                    exp.Add,
                    _index_array(f"x{block.columns[first]}", rows * table.shape[1]),
                    _index_array(f"x{block.columns[second]}", offsets),
                )
    query.add_step(columns, inputs)
    if cells:
        query.add_step(cells, ["valid", *inputs])


def _add_score_steps(query: _QueryBuilder, formula: Formula, names: list[str]) -> None:
    """Project each class's score, which is NULL for an invalid row, and their maximum "top"."""

    def sum_terms(score: int, start: float) -> Node:
        terms = [_cast_to_double(_make_float(start))]
        for block in formula.blocks:
            if score < block.n_scores:
                terms += _SCORERS[type(block)](block, score, query.dialect)
        return _combine_nodes(exp.Add, terms)

    def add_maximum_step() -> None:
        query.add_step({"top": _make_maximum(list(map(_make_column, names)))}, names)

    scores = {}
    for c, name in enumerate(names):
        score = sum_terms(c, formula.intercept[c])
        if formula.has_infinities:
            sign = exp.Sign(this=sum_terms(len(names) + c, 0.0))
            limits = [(exp.convert(s), _make_float(s * math.inf)) for s in (-1, 1)]
            score = _make_case(limits, score, sign)
        scores[name] = _make_case([(_make_column("valid").eq(1), score)], None)
    query.add_step(scores)
    add_maximum_step()
    if formula.has_infinities:
        is_excluded = _make_column("top") <= _make_float(-math.inf)
        query.add_step(
            {
                name: _make_case([(is_excluded.copy(), _make_float(prior))], _make_column(name))
                for name, prior in zip(names, formula.log_prior, strict=True)
            }
        )
        add_maximum_step()


def _build_outputs(query: _QueryBuilder, labels: list[Any], names: list[str]) -> list[Node]:
    """Add the softmax, and return the expressions of the prediction and the probabilities."""
    branches = zip(map(_make_column, names), map(_make_literal, labels), strict=True)
    columns = {"prediction": _make_case(branches, None, _make_column("top"))}
    for name in names:
        exponent = _make_column(name) - _make_column("top")
        is_negligible = exponent < _make_float(_MIN_EXPONENT)
        columns[name] = _make_case([(is_negligible, exp.convert(0))], exp.Exp(this=exponent))
    query.add_step(columns)
    query.add_step({"total": _combine_nodes(exp.Add, list(map(_make_column, names)))}, columns)
    quotients = [exp.Div(this=_make_column(n), expression=_make_column("total")) for n in names]
    return [_make_column("prediction"), *quotients]


def _check_names(names: Sequence[str], dialect: str, description: str) -> None:
    """Raise ValueError for names that the dialect cannot represent or distinguish."""
    seen: dict[str, str] = {}
    for name in names:
        if not name or not is_portable_string(name):
            raise ValueError(f"{name!r} is not a valid {description} in SQL.")
        key = (
            name.lower()
            if dialect in ("duckdb", "sqlite") and description == "column name"
            else name
        )
        if dialect == "postgres":
            key = key.encode()[:_MAX_POSTGRES_NAME_BYTES].decode(errors="ignore")
        if key in seen:
            raise ValueError(f"{seen[key]!r} and {name!r} are the same {description} in {dialect}.")
        seen[key] = name


def to_sql(
    model: Any, table: str | Sequence[str], dialect: str = "duckdb", *, keep: Sequence[str] = ()
) -> str:
    """Export a fitted estimator as one SELECT that scores the rows of a table.

    Parameters
    ----------
    model : fitted fastnb estimator
        Its columns are read by name; columns without names are x0, x1 and so on.
    table : str or tuple of str
        A table or view. A string is split at dots, as in ``"schema.table"``; a tuple gives the
        parts. Each part is quoted.
    dialect : str, default="duckdb"
        The name of a sqlglot dialect. "duckdb", "postgres" and "sqlite" are tested.
    keep : sequence of str, default=()
        Columns of the table to copy to the result, such as its key.

    Returns
    -------
    str
        A query with the columns in `keep`, ``prediction``, and ``proba_CLASS`` for each class.
        The last two are NULL for a row that `predict` would reject.

    Raises
    ------
    ValueError
        If a column cannot be exported, such as one of free text.

    Examples
    --------
    >>> import sqlite3
    >>> import fastnb
    >>> model = fastnb.MixedNB().fit({"sky": ["sun", "rain"]}, ["dry", "wet"])
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE days AS SELECT 'rain' AS sky")
    >>> database.execute(fastnb.to_sql(model, "days", "sqlite")).fetchone()[0]
    'wet'
    >>> database.close()
    """
    formula = Formula(model)
    generator = Dialect.get_or_raise(dialect)
    dialect = type(generator).__name__.lower()
    parts = table.split(".") if isinstance(table, str) else list(table)
    if not 1 <= len(parts) <= 3 or not all(part and is_portable_string(part) for part in parts):
        raise ValueError(f"table must be [[catalog.]schema.]name, not {table!r}.")
    keep = [keep] if isinstance(keep, str) else list(keep)
    classes = formula.classes
    labels = (classes.astype(str) if classes.dtype.kind in "mMS" else classes).tolist()
    outputs = ["prediction", *(f"proba_{label}" for label in labels)]
    _check_names([column.name for column in formula.inputs.values()], dialect, "column name")
    _check_names([*keep, *outputs], dialect, "output name")

    identifiers = [exp.to_identifier(part, quoted=True) for part in reversed(parts)]
    source = exp.Table(**dict(zip(("this", "db", "catalog"), identifiers, strict=False)))
    query, names = _QueryBuilder(source, keep, dialect), [f"s{c}" for c in range(len(labels))]
    _add_input_steps(query, formula)
    _add_score_steps(query, formula, names)
    columns = dict(zip(outputs, _build_outputs(query, labels, names), strict=True))
    return generator.generate(query.build_select(columns, keep), copy=False)
