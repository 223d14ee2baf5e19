"""`MixedNB` in plain loops, from the formulas. It shares no code with fastnb.

A table is a dict of lists of Python numbers, strings and booleans, with None for a missing cell.
Each likelihood takes one column's (value, class, weight) triples, and returns its name and a
function for log P(value | class).
"""

import struct
from bisect import bisect_left
from collections import Counter
from itertools import pairwise
from math import exp, fsum, inf, lgamma, log, log2, pi, prod, sqrt
from statistics import median

import numpy as np

from tests.naive import compute_log_ratio, compute_weighted_moments

MAX_KEYS = 1024


def sum_class_weights(cells, k):
    sums = [0.0] * k
    for _, c, weight in cells:
        sums[c] += weight
    return sums


def fit_frequencies(cells, slots, get_slot, k, alpha):
    counts, present = {slot: [0.0] * k for slot in slots}, sum_class_weights(cells, k)
    for x, c, weight in cells:
        counts[get_slot(x)][c] += weight

    def evaluate_term(x, c):
        if get_slot(x) not in counts:
            return 0.0
        total = present[c] + alpha * len(counts)
        return (
            compute_log_ratio(counts[get_slot(x)][c] + alpha, total) if total else -log(len(counts))
        )

    return evaluate_term


def fit_categorical(cells, k, model):
    levels = {x for x, _, _ in cells}
    return "categorical", fit_frequencies(cells, levels, lambda x: x, k, model.alpha)


def fit_bernoulli(cells, k, model):
    return "bernoulli", fit_frequencies(cells, (False, True), lambda x: x > 0, k, model.alpha)


def fit_poisson(cells, k, model):
    rates = []
    for c in range(k):
        own = [cell for cell in cells if cell[1] == c] or cells
        rates.append((fsum(x * w for x, _, w in own) + model.alpha) / fsum(w for *_, w in own))
    return (
        "poisson",
        lambda x, c: (x and x * compute_log_ratio(rates[c], 1)) - rates[c] - lgamma(x + 1),
    )


def fit_gaussian(cells, k, model):
    def compute_moments(subset):
        values, _, weights = zip(*subset, strict=True)
        return (
            (values[0], 0.0) if len(set(values)) == 1 else compute_weighted_moments(values, weights)
        )

    weights, (total_mean, total_variance) = sum_class_weights(cells, k), compute_moments(cells)
    own = {
        c: compute_moments([cell for cell in cells if cell[1] == c]) for c in range(k) if weights[c]
    }
    pooled_classes = [
        c for c in own if weights[c] > model.observation_weight * (1 + 1e-9) or own[c][1] > 0
    ]
    pooled_variance = fsum(weights[c] * own[c][1] for c in pooled_classes) / (
        fsum(weights[c] for c in pooled_classes) or 1
    )
    fitted = []
    for c in range(k):
        mean, variance = own.get(c, (total_mean, total_variance))
        if c in own and c not in pooled_classes:
            variance = pooled_variance or total_variance
        elif c in own and weights[c] > model.ddof:
            variance *= weights[c] / (weights[c] - model.ddof)
        fitted.append(
            (mean, variance + model.var_smoothing * total_variance or 1e-9 * (total_variance or 1))
        )

    def evaluate_term(x, c):
        mean, variance = fitted[c]
        return -0.5 * (log(2 * pi * variance) + (x - mean) ** 2 / variance)

    return "gaussian", evaluate_term


def convert_to_rank(x):
    """An integer that rises by one from each float64 to the next."""
    (bits,) = struct.unpack("<q", struct.pack("<d", abs(x)))
    return bits if x >= 0 else -bits - 1


def convert_from_rank(rank):
    (size,) = struct.unpack("<d", struct.pack("<q", rank if rank >= 0 else -rank - 1))
    return size if rank >= 0 else -size


def build_histogram(cells, k):
    """The least value, greatest value and class weights of each key, in rising order."""
    ranks = [convert_to_rank(x) for x, _, _ in cells]
    size = next(2**s for s in range(64) if len({rank // 2**s for rank in ranks}) <= MAX_KEYS)
    counts = {}
    for rank, (_, c, weight) in zip(ranks, cells, strict=True):
        counts.setdefault(rank // size * size, [0.0] * k)[c] += weight
    return [
        (convert_from_rank(key), convert_from_rank(key + size - 1), counts[key])
        for key in sorted(counts)
    ]


def compute_entropy(counts):
    return -fsum(n / sum(counts) * log2(n / sum(counts)) for n in counts if n > 0)


def compute_prefix_sums(rows):
    sums = [rows[0]]
    for row in rows[1:]:
        sums.append([a + b for a, b in zip(sums[-1], row, strict=True)])
    return sums


def mdl_cuts(keys):
    """Fayyad and Irani (1993), with entropies in bits.

    The cut that minimizes the class entropy is accepted if and only if
    gain > (log2(N - 1) + log2(3^k - 2) - (k Ent(S) - k1 Ent(S1) - k2 Ent(S2))) / N,
    where k, k1 and k2 count the classes that occur in S and in its parts S1 and S2.
    """
    rows = [counts for _, _, counts in keys]
    prefixes, suffixes = compute_prefix_sums(rows), compute_prefix_sums(rows[::-1])[::-1]
    total, n = prefixes[-1], sum(prefixes[-1])
    splits = list(zip(prefixes[:-1], suffixes[1:], strict=True))
    costs = [
        (sum(low) * compute_entropy(low) + sum(high) * compute_entropy(high)) / n
        for low, high in splits
    ]
    if not costs:
        return []
    threshold = min(costs) + 1e-10
    i = next(i for i, cost in enumerate(costs) if cost <= threshold)

    def count_classes(counts):
        return sum(count > 0 for count in counts)

    delta = log2(3 ** count_classes(total) - 2) - count_classes(total) * compute_entropy(total)
    delta += sum(count_classes(part) * compute_entropy(part) for part in splits[i])
    # Fractional weights can make N less than 2.
    if compute_entropy(total) - costs[i] <= (log2(max(n - 1, 1)) + delta) / n + 1e-10:
        return []
    below, above = keys[i][1], keys[i + 1][0]
    cut = below / 2 + above / 2
    if cut == above:  # adjacent floats have no midpoint
        cut = below
    return [*mdl_cuts(keys[: i + 1]), cut, *mdl_cuts(keys[i + 1 :])]


def find_effective_cuts(keys, model):
    scale = model.observation_weight
    return mdl_cuts([(low, high, [n / scale for n in counts]) for low, high, counts in keys])


def measure_dispersion(keys, min_keys=33, min_freedom=8):
    """The weight of one observation by Pearson's statistic of adjacent keys, and its error."""
    pearson = association = freedom = 0
    for (_, _, first), (_, _, second) in pairwise(keys):
        pooled = [a + b for a, b in zip(first, second, strict=True)]
        for row in first, second:
            for observed, n in zip(row, pooled, strict=True):
                if expected := sum(row) * n / sum(pooled):
                    pearson += (observed - expected) ** 2 / expected
                    association += (observed - expected) ** 2 / expected / sum(pooled)
        freedom += sum(n > 0 for n in pooled) - 1
    if len(keys) < min_keys or freedom < min_freedom:
        return None
    return pearson / (freedom + association), sqrt(2 / freedom), keys


def is_continuous(keys):
    n_single_class = sum(sum(n > 0 for n in counts) == 1 for _, _, counts in keys)
    has_fractions = any(low % 1 for low, _, _ in keys)
    return keys[0][0] != keys[0][1] or (has_fractions and n_single_class >= 0.9 * len(keys))


def estimate_observation_weight(kish_weight, histograms):
    minimum = min(kish_weight, 1)
    columns = [column for column in map(measure_dispersion, histograms) if column]
    if not columns:
        columns = [column for keys in histograms if (column := measure_dispersion(keys, 1, 1))]
        if kish_weight < 10 or not columns:
            return minimum
        n_rows = max(sum(sum(key[2]) for key in keys) for keys in histograms) / kish_weight
        weight = median(column[0] for column in columns)
        is_survey = prod(len(keys) for *_, keys in columns) >= 100 * n_rows
        return min(weight, kish_weight) if is_survey and weight >= kish_weight / 4 else minimum
    weight, error, keys = min(columns, key=lambda column: column[0] * (1 + 4 * column[1]))
    if weight < minimum * max(1.5, 1 + 4 * error):
        return minimum
    is_resolved = sum(sum(counts) for _, _, counts in keys) <= 64 * weight * len(keys)
    if is_resolved and (len(columns) >= 3 or any(is_continuous(keys) for *_, keys in columns)):
        return weight
    return min(weight, kish_weight) if weight >= kish_weight / 4 else minimum


def has_identifiers(values):
    counts, n = list(Counter(values).values()), len(values)
    rare = [count for count in counts if count < max(3, n / 100)]
    return len(counts) >= max(10, 0.9 * n) or len(rare) >= max(
        10, 0.9 * sum(rare), min(100, n / 10), (n - max(counts)) / 2
    )


def fit_bins(cuts, cells, k, alpha):
    return fit_frequencies(cells, range(len(cuts) + 1), lambda x: bisect_left(cuts, x), k, alpha)


def fit_binned(cells, k, model):
    return "binned", fit_bins(
        find_effective_cuts(build_histogram(cells, k), model), cells, k, model.alpha
    )


def fit_auto(cells, k, model):
    keys, weights = build_histogram(cells, k), sum_class_weights(cells, k)

    def compute_label_log_likelihood(evaluate_term):
        total = 0.0
        for least, greatest, counts in keys:
            joint = [
                compute_log_ratio(weights[c], 1) + evaluate_term((least + greatest) / 2, c)
                for c in range(k)
            ]
            evidence = max(joint) + log(fsum(exp(value - max(joint)) for value in joint))
            total += fsum(n * (joint[c] - evidence) for c, n in enumerate(counts) if n)
        return total

    cuts, scale = find_effective_cuts(keys, model), model.observation_weight
    bins, (_, normal) = fit_bins(cuts, cells, k, model.alpha), fit_gaussian(cells, k, model)
    penalty = len(cuts) * sum(weight > 0 for weight in weights)
    if compute_label_log_likelihood(
        fit_bins(cuts, cells, k, model.alpha * max(scale, 1))
    ) - penalty * scale > compute_label_log_likelihood(normal) + 1e-9 * sum(weights):
        return "binned", bins
    return "gaussian", normal


def fit_multinomial(cells, k, model):
    def count_events(column, c):
        return fsum(x * weight for x, label, weight in column if label == c) + model.alpha

    block = [model.cells[name] for name, choice in model.columns.items() if choice == "multinomial"]
    logs = [
        compute_log_ratio(count_events(cells, c), fsum(count_events(one, c) for one in block))
        for c in range(k)
    ]
    return "multinomial", lambda x, c: x and x * logs[c]


LIKELIHOODS = {
    fit.__name__.removeprefix("fit_"): fit
    for fit in (
        fit_auto,
        fit_bernoulli,
        fit_binned,
        fit_categorical,
        fit_gaussian,
        fit_multinomial,
        fit_poisson,
    )
}


class MixedNB:
    def __init__(
        self, columns=None, numeric="auto", alpha=1.0, var_smoothing=1e-9, ddof=0, priors=None
    ):
        self.columns, self.numeric, self.priors = columns or {}, numeric, priors
        self.row_parameters, self.var_smoothing = (alpha, ddof), var_smoothing

    def choose_likelihood(self, name):
        values = [x for x, _, _ in self.cells[name]]
        if not values and self.columns.get(name) != "multinomial":
            return "ignore"
        if name in self.columns:
            return self.columns[name]
        if isinstance(values[0], str) and has_identifiers(values):
            return "ignore"
        return "categorical" if isinstance(values[0], str | bool) else self.numeric

    def fit(self, X, y, sample_weight=None):
        labels = np.asarray(y).tolist()
        weights = [1.0] * len(labels) if sample_weight is None else list(map(float, sample_weight))
        self.classes_ = sorted(set(labels))
        k, codes = len(self.classes_), [self.classes_.index(label) for label in labels]
        self.class_count_ = sum_class_weights(zip(labels, codes, weights, strict=True), k)
        self.class_prior_ = self.priors or [n / fsum(weights) for n in self.class_count_]
        self.cells = {}
        for name, values in X.items():
            triples = zip(values, codes, weights, strict=True)
            self.cells[name] = [(x, c, w) for x, c, w in triples if x is not None and w > 0]
        kish_weight = fsum(w * w for w in weights) / fsum(weights)
        self.alpha, self.ddof = (value * min(kish_weight, 1) for value in self.row_parameters)
        binned_names = [name for name in X if self.choose_likelihood(name) in ("auto", "binned")]
        histograms = [build_histogram(self.cells[name], k) for name in binned_names]
        self.observation_weight = estimate_observation_weight(kish_weight, histograms)
        self.likelihoods_, self.terms = dict.fromkeys(X, "ignore"), {}
        for name in X:
            if (choice := self.choose_likelihood(name)) != "ignore":
                fitted = LIKELIHOODS[choice](self.cells[name], k, self)
                self.likelihoods_[name], self.terms[name] = fitted
        return self

    def predict_joint_log_proba(self, X):
        result = []
        for values in zip(*X.values(), strict=True):
            row = dict(zip(X, values, strict=True))
            used = [
                (evaluate_term, row[name])
                for name, evaluate_term in self.terms.items()
                if row[name] is not None
            ]
            result.append(
                [
                    (log(prior) if prior else -inf)
                    + sum(evaluate_term(x, c) for evaluate_term, x in used)
                    for c, prior in enumerate(self.class_prior_)
                ]
            )
        return np.array(result)
