"""A mixed table, and the probabilities that the Python call gives for it."""

import csv
import datetime as dt
import io
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastnb import MixedNB


def make_table(n_rows=60, seed=0):
    random = np.random.default_rng(seed)
    class_index = np.arange(n_rows) % 2
    cities = np.array(["Zürich", "São Paulo", "New York", "Paris"])
    days = random.integers(0, 300 + 200 * class_index).tolist()
    return {
        "city": cities[random.integers(3, size=n_rows) + class_index].tolist(),
        "amount": random.normal(1500 + 900 * class_index, 1200).round(2).tolist(),
        "visits": random.integers(0, 3000 + 3000 * class_index).tolist(),
        "joined": [dt.date(2023, 1, 1) + dt.timedelta(day) for day in days],
        "member": (random.random(n_rows) < 0.3 + 0.4 * class_index).tolist(),
        "label": np.array(["yes", "no"])[class_index].tolist(),
    }


def format_csv(table, formatters=None, **dialect):
    """The table as text. `formatters` maps columns to functions that write their cells."""
    cells = [map((formatters or {}).get(name, lambda v: v), table[name]) for name in table]
    text = io.StringIO()
    writer = csv.writer(text, **{"lineterminator": "\n", **dialect})
    writer.writerows([list(table), *zip(*cells, strict=True)])
    return text.getvalue()


def fit_table(table, weights=None, **parameters):
    features = {name: cells for name, cells in table.items() if name != "label"}
    return MixedNB(**parameters).fit(features, table["label"], weights)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9)


def encode_parquet(table, **options):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(table), sink, **options)
    return sink.getvalue().to_pybytes()


def make_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def start_python(*arguments, **options):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    return subprocess.Popen([sys.executable, *arguments], env=environment, text=True, **options)


TABLE, NEW = make_table(), make_table(80, seed=1)
CLEAN = format_csv(TABLE)
