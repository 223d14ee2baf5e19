"""Exported queries on DuckDB, SQLite and PostgreSQL."""

import datetime as dt
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import psycopg
import pyarrow as pa
import pytest
import sqlglot

from fastnb import BernoulliNB, CategoricalNB, GaussianNB, MixedNB, WeightedNB, to_sql
from tests.export.cases import (
    SPECIAL_STRINGS,
    assert_matches_model,
    build_case,
    each_case,
    each_public_table,
    each_table_estimator,
    read_public_table,
)

SQL_TYPES = {
    str: "TEXT",
    bool: "BOOLEAN",
    int: "NUMERIC",
    float: "DOUBLE PRECISION",
    dt.date: "DATE",
    dt.datetime: "TIMESTAMP",
    dt.timedelta: "INTERVAL",
}


def quote_name(name):
    return '"' + name.replace('"', '""') + '"'


def convert_for_sqlite(value):
    if isinstance(value, dt.date):
        return value.isoformat()
    return value.total_seconds() if isinstance(value, dt.timedelta) else value


def create_table(connection, name, X):
    """Create a table of the columns of X and a key "id"."""
    if isinstance(X, np.ndarray):
        X = {f"x{j}": column.tolist() for j, column in enumerate(X.T)}
    name, rows = (
        quote_name(name),
        [(i, *row) for i, row in enumerate(zip(*X.values(), strict=True))],
    )
    if isinstance(connection, duckdb.DuckDBPyConnection):
        connection.register("source", pa.table({"id": range(len(rows)), **X}))
        connection.execute(f"CREATE TABLE {name} AS FROM source")
        return
    types = {key: type(next(v for v in values if v is not None)) for key, values in X.items()}
    columns = ", ".join(f"{quote_name(key)} {SQL_TYPES[kind]}" for key, kind in types.items())
    connection.execute(f"CREATE TABLE {name} (id BIGINT, {columns})")
    if isinstance(connection, sqlite3.Connection):
        statement = f"INSERT INTO {name} VALUES (?{', ?' * len(X)})"
        connection.executemany(statement, [list(map(convert_for_sqlite, row)) for row in rows])
    else:
        with connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)


def run_query(connection, dialect, model, X, table="rows"):
    create_table(connection, table, X)
    cursor = connection.execute(to_sql(model, table, dialect, keep=["id"]))
    names = [column[0] for column in cursor.description]
    assert names == ["id", "prediction", *(f"proba_{label}" for label in model.classes_.tolist())]
    return [row[1:] for row in sorted(cursor.fetchall())]


def assert_query_matches(connection, dialect, model, X, table="rows"):
    rows = run_query(connection, dialect, model, X, table)
    probabilities = np.array([row[1:] for row in rows], float)
    assert_matches_model(model, X, [row[0] for row in rows], probabilities, tolerance=1e-9)


@each_case
def test_query_matches_predict(connection, dialect, case):
    model, X = build_case(case)
    assert_query_matches(connection, dialect, model, X)


@each_table_estimator
@each_public_table
def test_public_tables_with_missing_cells(connection, dialect, test_data, name, estimator):
    X, y = read_public_table(test_data, name)
    assert_query_matches(connection, dialect, estimator().fit(X, y), X)


@pytest.mark.parametrize("table", SPECIAL_STRINGS[:4])
def test_table_names_are_quoted(connection, dialect, table):
    assert_query_matches(connection, dialect, *build_case("tie"), table)


def test_qualified_table_names():
    model, _ = build_case("tie")
    assert 'FROM "sales"."rows"' in to_sql(model, "sales.rows")
    assert 'FROM "sales"."v1.2"' in to_sql(model, ("sales", "v1.2"))


def test_nan_is_missing(connection, dialect):
    model = MixedNB({"b": "categorical"}).fit(
        {"a": [1, 2, 4, 6.0], "b": [1, 1, 1, 2.0]}, [0, 0, 1, 1]
    )
    assert_query_matches(connection, dialect, model, {"a": [np.nan, 3.0], "b": [2.0, np.nan]})


@pytest.mark.filterwarnings("ignore:Every column is ignored")
def test_a_model_without_columns_gives_the_prior(connection, dialect):
    model = MixedNB({"a": "ignore"}).fit({"a": [1, 2, 3]}, [0, 1, 1])
    assert_query_matches(connection, dialect, model, {"a": [1, 2]})


@pytest.mark.parametrize(
    ("model", "invalid"),
    [
        (GaussianNB(), [None, np.nan, np.inf, -np.inf]),
        (CategoricalNB(), [None, -1.0]),
        (BernoulliNB(binarize=None), [None, 2.0]),
        (MixedNB({"x0": "poisson"}), [-0.5, np.inf]),
    ],
    ids=repr,
)
def test_rows_that_predict_rejects_give_null(connection, dialect, model, invalid):
    model.fit({"x0": [0, 1, 1]} if isinstance(model, MixedNB) else [[0], [1], [1]], [0, 1, 1])
    valid, *rows = run_query(connection, dialect, model, {"x0": [1.0, *invalid]})
    assert valid[0] == 1
    assert rows == [(None, None, None)] * len(invalid)


def test_sqlite_text_is_parsed_or_gives_null():
    X = {"size": [1.0, 2, 5, 6], "day": [dt.date(2024, 1, n) for n in (1, 2, 5, 6)]}
    model = MixedNB().fit(X, [0, 0, 1, 1])
    text = {"size": ["5.5", "", "5.5"], "day": ["2024-01-05", "2024-01-05", "5 Jan"]}
    with closing(sqlite3.connect(":memory:")) as connection:
        assert [row[0] for row in run_query(connection, "sqlite", model, text)] == [1, None, None]


@pytest.mark.parametrize("estimator", [MixedNB, WeightedNB])
def test_a_text_column_is_refused_by_name(estimator):
    model = estimator(columns={"note": "tokens"}).fit(
        {"a": [1, 2] * 20, "note": ["to be", "or not"] * 20}, [0, 1] * 20
    )
    with pytest.raises(ValueError, match=r"'note'.*free text"):
        to_sql(model, "rows")


def test_an_absent_column_is_an_error(connection, dialect):
    model = MixedNB().fit({"sky": ["sun", "rain"]}, [0, 1])
    with pytest.raises((sqlite3.Error, duckdb.Error, psycopg.Error), match="sky"):
        run_query(connection, dialect, model, {"other": ["sun"]})


@pytest.mark.parametrize("dialect", ["bigquery", "mysql", "snowflake", "spark", "tsql"])
def test_strings_round_trip_through_other_dialects(dialect):
    (query,) = sqlglot.parse(to_sql(build_case("special-strings")[0], "rows", dialect), dialect)
    assert {node.this for node in query.find_all(sqlglot.exp.Literal)} >= set(SPECIAL_STRINGS)


@pytest.mark.parametrize(
    ("X", "y", "arguments", "message"),
    [
        ({"a": [1, 2], "A": [1, 2]}, [0, 1], ("t", "duckdb"), "'a' and 'A' are the same"),
        ({"a": [1, 2]}, ["x" * 60, "x" * 61], ("t", "postgres"), "are the same output name"),
        ({"": [1, 2]}, [0, 1], ("t",), "'' is not a valid column name"),
        ({"a": [1, 2]}, [0, 1], ("a..b",), "table must be"),
        ({"a": [1, 2]}, [0, 1], ("t", "postgre"), "Unknown dialect"),
    ],
)
def test_invalid_names_raise(X, y, arguments, message):
    with pytest.raises(ValueError, match=message):
        to_sql(MixedNB().fit(X, y), *arguments)
