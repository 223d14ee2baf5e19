"""The default text model, stated slowly with regular expressions and dense arrays."""

import re
import unicodedata
from collections import Counter
from itertools import groupby

import numpy as np
from scipy.special import softmax

UNSPACED_RANGES = [
    *((0x0E00, 0x0EFF), (0x1000, 0x109F), (0x1780, 0x17FF), (0x3005, 0x3007), (0x3040, 0x30FF)),
    *((0x31F0, 0x31FF), (0xFF66, 0xFF9F), (0x3400, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x3FFFF)),
]


def classify_character(character):
    if not (re.match(r"\w", character) or unicodedata.category(character).startswith("M")):
        return "separator"
    is_unspaced = any(first <= ord(character) <= last for first, last in UNSPACED_RANGES)
    return "unspaced" if is_unspaced else "spaced"


def tokenize_text(text):
    tokens = []
    for character_class, characters in groupby((text or "").lower(), classify_character):
        run = "".join(characters)
        if character_class == "unspaced":
            tokens += [run[start : start + 2] for start in range(max(len(run) - 1, 1))]
        elif character_class == "spaced" and len(run) > 1:
            tokens.append(run)
    return tokens


def count_tokens(texts, vocabulary):
    counters = [Counter(tokenize_text(text)) for text in texts]
    return np.array([[counter[token] for token in vocabulary] for counter in counters], float)


def compute_values(texts, vocabulary):
    values = np.log1p(count_tokens(texts, vocabulary))
    norms = np.linalg.norm(values, axis=1, keepdims=True)
    return values / np.where(norms > 0, norms, 1)


def list_tokens(texts):
    return sorted({token for text in texts for token in tokenize_text(text)})


def compute_log_likelihood(texts, labels, test_texts):
    vocabulary, classes = list_tokens(texts), np.unique(labels)
    values = compute_values(texts, vocabulary)
    sums = values.T @ (np.asarray(labels)[:, None] == classes)
    smoothed = sums + values.any(axis=1).sum() / (len(classes) * sums.sum())
    return compute_values(test_texts, vocabulary) @ np.log(smoothed / smoothed.sum(axis=0))


def predict_proba(texts, labels, test_texts):
    log_prior = np.log(np.unique(labels, return_counts=True)[1])
    return softmax(compute_log_likelihood(texts, labels, test_texts) + log_prior, axis=1)
