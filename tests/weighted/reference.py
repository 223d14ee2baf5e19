"""Weighted naive Bayes with a dense design matrix and SciPy's optimizer, for small frames."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax

PENALTIES = {"level": (5, 0), "raw": (5, 3), "smooth": (5, 0), "gaussian": (30, 0), "pair": (5, 4)}


def assign_bins(counts, bin_count):
    if len(counts) <= bin_count:
        return np.arange(len(counts))
    mass = np.minimum(counts, counts.sum() / bin_count)
    quantiles = (mass.cumsum() - mass / 2) / mass.sum() + 1e-9
    return np.unique(np.floor(quantiles * bin_count), return_inverse=True)[1]


class ColumnEncoder:
    """Codes are the bins or levels (at most 16 levels), then missing, then unseen."""

    def __init__(self, column):
        self.is_numeric = column.dtype.kind in "if"
        self.levels, counts = np.unique(column.dropna().to_numpy(), return_counts=True)
        coarse = np.arange(len(counts))
        if self.is_numeric:
            bins = assign_bins(counts, 64)
            self.cuts = ((self.levels[1:] + self.levels[:-1]) / 2)[np.diff(bins) > 0]
            totals = np.bincount(bins, counts)
            means = np.bincount(bins, counts * self.levels) / totals
            means -= np.average(means, weights=totals)
            self.means = means / np.sqrt(np.average(means**2, weights=totals))
            coarse = assign_bins(totals, 16)
        self.coarse = np.r_[coarse, coarse[-1] + 1, coarse[-1] + 2]

    def encode_column(self, column):
        size = len(self.coarse)
        if self.is_numeric:
            codes = np.searchsorted(self.cuts, column.to_numpy(float))
        else:
            codes = pd.Index(self.levels).get_indexer(column) % size
        return np.where(column.isna(), size - 2, codes)

    def build_smoother(self, size, bandwidth):
        smoother, positions = np.eye(size), np.arange(size - 2) / (size - 2)
        if self.is_numeric:
            smoother[:-2, :-2] = np.exp(-0.5 * ((positions[:, None] - positions) / bandwidth) ** 2)
        return smoother


# Each of these returns [row, class] scores after subtracting `excluded` [row, class] from counts.
def compute_count_scores(counts, totals, codes, excluded):
    return np.log((counts[codes] - excluded) * totals.sum() / (totals - excluded + 1e-6) + 1)


def compute_gaussian_scores(means, counts, codes, excluded):
    x = np.r_[means, 0, 0][codes, None]

    def compute_log_density(excluded):
        count, total, squares = (means**p @ counts[:-2] - x**p * excluded for p in range(3))
        mean = total / (count + 1e-6)
        variance = (np.maximum(squares - total * mean, 0) + 1) / (np.maximum(count, 0) + 1)
        return -0.5 * (np.log(variance) + (x - mean) ** 2 / variance)

    normalizer = logsumexp(compute_log_density(0), axis=1, keepdims=True)
    posterior = np.exp(np.minimum(compute_log_density(excluded) - normalizer, 0))
    return np.where(codes[:, None] < len(means), np.log(posterior + 1e-3), 0)


def compute_pair_scores(joint, first, second, totals, codes, excluded):
    i, j = np.divmod(codes, len(second))
    remaining = totals - excluded + 1e-6
    alpha = 4 * remaining / totals.sum()
    expected = (first[i] - excluded) * (second[j] - excluded) / remaining
    return np.log((joint[i, j] - excluded + alpha) / (expected + alpha))


def fit_weights(entries, targets, log_prior):
    """Return the criterion, the weighted tables, the intercepts and the rows' probabilities."""
    keys, families, tables, terms = zip(*entries, strict=True)
    design = np.stack([term - term.mean(axis=1, keepdims=True) for term in terms], axis=2)
    same_family, count = np.equal.outer(families, families), len(terms)
    shrinkage, l1 = np.array([PENALTIES[family] for family in families]).T
    penalty = shrinkage * (np.eye(count) - same_family / same_family.sum(axis=1))

    def compute_loss(parameters):
        weights, offsets = np.split(parameters, [count])
        log_proba = log_softmax(design @ weights + offsets + log_prior, axis=1)
        residual = np.exp(log_proba) * targets.sum(axis=1, keepdims=True) - targets
        loss = weights @ (penalty @ weights / 2 + l1) - (targets * log_proba).sum()
        slopes = np.tensordot(residual, design, 2) + penalty @ weights + l1
        return loss + parameters @ parameters / 4, np.r_[slopes, residual.sum(0)] + parameters / 2

    bounds = [(0, None)] * count + [(None, None)] * len(log_prior)
    options = {"ftol": 1e-14, "gtol": 1e-8}
    result = minimize(compute_loss, np.zeros(len(bounds)), jac=True, bounds=bounds, options=options)
    weights, offsets = np.split(result.x, [count])
    proba = softmax(design @ weights + offsets + log_prior, axis=1)
    weighted = [(key, w * table) for key, w, table in zip(keys, weights, tables, strict=True)]
    return result.fun + np.count_nonzero(weights) / 2, weighted, offsets + log_prior, proba


class SlowWeightedNB:
    def __init__(self, max_pairs=64):
        self.max_pairs = max_pairs

    def encode_cells(self, codes, key):
        if len(key) == 1:
            return codes[key[0]]
        first, second = (self.encoders[j].coarse[codes[j]] for j in key)
        return first * (self.encoders[key[1]].coarse[-1] + 1) + second

    def encode_frame(self, X):
        return [encoder.encode_column(X[n]) for encoder, n in zip(self.encoders, X, strict=True)]

    def fit(self, X, y):
        self.encoders = encoders = [ColumnEncoder(X[name]) for name in X]
        groups = X.assign(label=y).groupby([*X, "label"], dropna=False).size().reset_index()
        copies, labels = groups[0].to_numpy(), groups["label"].to_numpy()
        codes, one_hot = self.encode_frame(groups[list(X)]), np.eye(y.max() + 1)[labels]

        def count_cells(key, size, targets):
            return np.eye(size)[self.encode_cells(codes, key)].T @ targets

        sizes = [len(encoder.coarse) for encoder in encoders]
        targets = one_hot * copies[:, None]
        totals, expected = targets.sum(axis=0), targets.sum(axis=0)[labels]
        for j, size in enumerate(sizes):
            expected = expected * (count_cells((j,), size, targets) / totals)[codes[j], labels]
        is_copied = expected < 0.01
        targets = targets / (np.median(copies[is_copied]) if is_copied.any() else 1)
        totals, row_weights = targets.sum(axis=0), targets.sum(axis=1)
        excluded = np.where(is_copied[:, None], targets, np.minimum(targets, 1))
        level_excluded = np.minimum(targets, row_weights[is_copied].min(initial=1))
        repeated = np.flatnonzero(is_copied & (row_weights > level_excluded.sum(axis=1)))
        if len(repeated):
            cells, labels_by_cell = list(zip(*codes, strict=True)), {}
            for cell, label in zip(cells, labels, strict=True):
                labels_by_cell.setdefault(cell, set()).add(label)
            is_mixed = [len(labels_by_cell[cells[i]]) > 1 for i in repeated]
            own_counts = [
                count_cells((j,), size, targets)[codes[j], labels] for j, size in enumerate(sizes)
            ]
            is_whole = np.isclose(own_counts, row_weights)[:, repeated]
            if np.mean(is_mixed) <= 0.05 and is_whole.mean(axis=1).max() <= 0.9:
                level_excluded = excluded
        log_prior = np.log(totals / totals.sum())

        def build_entry(key, family, size, function, *counts):
            removed = level_excluded if family == "level" else excluded
            term = function(*counts, self.encode_cells(codes, key), removed)
            return key, family, function(*counts, np.arange(size), 0), term

        entries = []
        for j, (encoder, size) in enumerate(zip(encoders, sizes, strict=True)):
            counts = count_cells((j,), size, targets)
            family = "raw" if encoder.is_numeric else "level"
            entries.append(build_entry((j,), family, size, compute_count_scores, counts, totals))
            if encoder.is_numeric:
                smooth = encoder.build_smoother(size, 0.1) @ counts
                entries += [
                    build_entry((j,), "smooth", size, compute_count_scores, smooth, totals),
                    build_entry(
                        (j,), "gaussian", size, compute_gaussian_scores, encoder.means, counts
                    ),
                ]
        parametric = [entry for entry in entries if entry[1] in ("level", "gaussian")]
        fits = [fit_weights(subset, targets, log_prior) for subset in (parametric, entries)]

        proba, bandwidth, candidates = fits[1][3], 0.35 * len(labels) ** (-1 / 6), []
        for key in combinations(range(len(encoders)), 2):
            first, second = (
                encoders[j].build_smoother(encoders[j].coarse[-1] + 1, bandwidth) for j in key
            )
            size = len(first) * len(second)
            joint = count_cells(key, size, targets).reshape(len(first), len(second), -1)
            smooth = np.einsum("ai,bj,ijc->abc", first, second, joint, optimize=True)
            counts = smooth, first @ joint.sum(axis=1), second @ joint.sum(axis=0), totals
            entry = build_entry(key, "pair", size, compute_pair_scores, *counts)
            term = entry[3] - (proba * entry[3]).sum(axis=1, keepdims=True)
            gain = (targets * term).sum() / np.sqrt(row_weights @ (proba * term**2).sum(1) + 5)
            if gain > 2.5:
                candidates.append((gain, entry))
        candidates.sort(key=lambda candidate: -candidate[0])
        if pairs := [entry for _, entry in candidates[: self.max_pairs]]:
            fits.append(fit_weights(entries + pairs, targets, log_prior))
        _, self.tables, self.intercepts, _ = min(fits, key=lambda fit: fit[0])
        return self

    def predict_proba(self, X):
        codes = self.encode_frame(X)
        scores = sum(table[self.encode_cells(codes, key)] for key, table in self.tables)
        return softmax(scores + self.intercepts, axis=1)
