"""Text beside scikit-learn and polars: python -m benchmarks.text [--data DIRECTORY]

The directory holds 20news-bydate-*.jsonl.xz and SMSSpamCollection. The Cyrillic and Chinese corpora
are 20 Newsgroups with other characters substituted, so they measure speed and nothing else.
"""

import argparse
import json
import lzma
import os
import string
import time
import timeit
from functools import partial
from pathlib import Path

import polars as pl
from sklearn.feature_extraction import text as sklearn_text
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from benchmarks.markdown import format_duration, format_ratio, print_table
from benchmarks.timing import measure_best_time
from fastnb import TextNB
from fastnb.text import CountVectorizer

CYRILLIC = "абцдефгхийклмнопярстувшжызАБЦДЕФГХИЙКЛМНОПЯРСТУВШЖЫЗ"
# The parameters, and the stride through the documents that keeps scikit-learn to a few seconds.
VECTORIZERS = [
    ({}, 1),
    ({"ngram_range": (1, 2)}, 2),
    ({"analyzer": "char_wb", "ngram_range": (2, 4)}, 8),
]


def read_newsgroups(directory, split):
    paths = sorted(directory.glob(f"20news-*-{split}*.jsonl.xz"))
    lines = b"".join(lzma.decompress(path.read_bytes()) for path in paths).splitlines()
    rows = list(map(json.loads, lines))
    return [row["text"] for row in rows], [row["label"] for row in rows]


def read_sms(directory):
    lines = (directory / "SMSSpamCollection").read_bytes().splitlines()
    labels, texts = zip(*(line.decode().split("\t", 1) for line in lines), strict=True)
    return list(texts), list(labels)


def convert_to_chinese(texts):
    """One ideograph for each distinct word, modulo 5,000, with no spaces."""
    characters = {}
    return [
        "".join(
            characters.setdefault(word, chr(0x4E00 + len(characters) % 5000)) + "。" * ("." in word)
            for word in text.split()
        )
        for text in texts
    ]


def measure_baseline(call):
    """The time of one call if it is slow, and otherwise the best of several."""
    start = time.perf_counter()
    call()
    seconds = time.perf_counter() - start
    return seconds if seconds > 0.5 else measure_best_time(call, 0.3)


def count_with_polars(texts):
    """Each document's token counts, which is less work than fitting."""
    tokens = pl.col("text").str.to_lowercase().str.extract_all(r"\w\w+")
    frame = pl.LazyFrame({"text": texts}).select(tokens).with_row_index()
    return frame.explode("text", empty_as_null=False).group_by("index", "text").len().collect()


def compare_calls(name, texts, ours, theirs, polars=None):
    ours()
    seconds, baseline = measure_best_time(ours, 0.6), measure_baseline(theirs)
    throughput = sum(len(text.encode()) for text in texts) / seconds / 1e6
    polars_ratio = format_ratio(polars and measure_baseline(polars) / seconds)
    ratios = format_ratio(baseline / seconds), polars_ratio
    return [name, format_duration(seconds), f"{throughput:,.0f}", *ratios]


def compare_classifiers(name, texts, labels, test_texts):
    model, pipeline = TextNB(), make_pipeline(sklearn_text.CountVectorizer(), MultinomialNB())
    fits = (partial(estimator.fit, texts, labels) for estimator in (model, pipeline))
    yield compare_calls(f"TextNB.fit, {name}", texts, *fits, partial(count_with_polars, texts))
    calls = (partial(estimator.predict, test_texts) for estimator in (model, pipeline))
    yield compare_calls(f"TextNB.predict, {name}", test_texts, *calls)


def compare_vectorizers(parameters, texts, test_texts):
    pair = CountVectorizer(**parameters), sklearn_text.CountVectorizer(**parameters)
    name = f"CountVectorizer({', '.join(f'{k}={v!r}' for k, v in parameters.items())})"
    for method, documents in (("fit_transform", texts), ("transform", test_texts)):
        calls = (partial(getattr(vectorizer, method), documents) for vectorizer in pair)
        yield compare_calls(f"{name}.{method}", documents, *calls)


def compare_latency(texts, labels):
    predictor = TextNB().fit(texts, labels).compile()
    pipeline = make_pipeline(sklearn_text.CountVectorizer(), MultinomialNB()).fit(texts, labels)
    seconds, baseline = (
        min(timeit.repeat(lambda f=f: list(map(f, texts[:300])), number=1, repeat=5)) / 300
        for f in (predictor.predict_one, lambda text: pipeline.predict([text]))
    )
    ratio = format_ratio(baseline / seconds)
    return ["Predictor.predict_one, one SMS", format_duration(seconds), "", ratio, ""]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(os.environ.get("FASTNB_TEST_DATA", "."), "data")
    parser.add_argument("--data", type=Path, default=default, help="default: %(default)s")
    directory = parser.parse_args().data
    if not (directory / "SMSSpamCollection").exists():
        parser.error(f"{directory} has no SMSSpamCollection; pass --data")
    (texts, labels), (test_texts, _) = (read_newsgroups(directory, s) for s in ("train", "test"))
    sms_texts, sms_labels = read_sms(directory)
    table = str.maketrans(string.ascii_letters, CYRILLIC)
    rows = [
        *compare_classifiers("20 Newsgroups", texts, labels, test_texts),
        *compare_classifiers("SMS", sms_texts, sms_labels, sms_texts),
    ]
    for name, convert in (
        ("Cyrillic", lambda documents: [document.translate(table) for document in documents]),
        ("Chinese", convert_to_chinese),
    ):
        converted = convert(texts[::2])
        rows += compare_classifiers(name, converted, labels[::2], converted)
    for parameters, stride in VECTORIZERS:
        rows += compare_vectorizers(parameters, texts[::stride], test_texts[::stride])
    rows.append(compare_latency(sms_texts, sms_labels))
    print_table("Text", ["Call", "Time", "MB/s", "vs scikit-learn", "vs polars"], rows)


if __name__ == "__main__":
    main()
