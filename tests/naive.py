"""Naive Bayes in plain loops: the reference implementation and the slow baseline.

It shares no code with fastnb, checks no input, and uses NumPy only to take and return arrays.
"""

from math import exp, fsum, inf, log, pi

import numpy as np


def compute_log_ratio(numerator, denominator):
    return log(numerator / denominator) if numerator > 0 else -inf


def compute_weighted_moments(values, weights):
    total = fsum(weights)
    mean = fsum(w * x for x, w in zip(values, weights, strict=True)) / total
    squares = fsum(w * (x - mean) ** 2 for x, w in zip(values, weights, strict=True))
    return mean, squares / total


def broadcast_to_features(value, n_features):
    return list(value) if np.ndim(value) else [value] * n_features


class BaseNB:
    """Subclasses define `compute_prior`, `fit_likelihood` and `compute_log_likelihood`."""

    def fit(self, X, y, sample_weight=None):
        rows, labels = np.asarray(X, dtype=float).tolist(), list(y)
        weights = [1.0] * len(rows) if sample_weight is None else list(map(float, sample_weight))
        self.classes_ = np.array(sorted(set(labels)))
        self.n_features_in_ = len(rows[0])
        class_rows = {label: [] for label in self.classes_.tolist()}
        for i, label in enumerate(labels):
            if weights[i] > 0:
                class_rows[label].append(i)
        class_rows = list(class_rows.values())
        self.class_count_ = [fsum(weights[i] for i in group) for group in class_rows]
        self.class_prior_ = self.compute_prior()
        self.class_log_prior_ = [compute_log_ratio(fraction, 1) for fraction in self.class_prior_]
        self.fit_likelihood(rows, weights, class_rows)
        return self

    def compute_class_fractions(self):
        return [count / fsum(self.class_count_) for count in self.class_count_]

    def compute_joint(self, row, c):
        return self.class_log_prior_[c] + self.compute_log_likelihood(row, c)

    def predict_joint_log_proba(self, X):
        rows = np.asarray(X, dtype=float).tolist()
        return np.array(
            [[self.compute_joint(row, c) for c in range(len(self.classes_))] for row in rows]
        )

    def predict(self, X):
        joints = self.predict_joint_log_proba(X).tolist()
        return self.classes_[[joint.index(max(joint)) for joint in joints]]

    def predict_log_proba(self, X):
        result = []
        for joint in self.predict_joint_log_proba(X).tolist():
            maximum = max(joint)
            log_total = log(fsum(exp(value - maximum) for value in joint))
            result.append([value - maximum - log_total for value in joint])
        return np.array(result)

    def predict_proba(self, X):
        return np.array([[exp(value) for value in row] for row in self.predict_log_proba(X)])


class GaussianNB(BaseNB):
    def __init__(self, priors=None, var_smoothing=1e-9):
        self.priors, self.var_smoothing = priors, var_smoothing

    def compute_prior(self):
        return self.compute_class_fractions() if self.priors is None else list(self.priors)

    def fit_likelihood(self, rows, weights, class_rows):
        def compute_moments(group):
            group_weights = [weights[i] for i in group]
            columns = ([rows[i][j] for i in group] for j in range(self.n_features_in_))
            return [compute_weighted_moments(column, group_weights) for column in columns]

        self.epsilon_ = self.var_smoothing * max(
            var for _, var in compute_moments(range(len(rows)))
        )
        by_class = [compute_moments(group) for group in class_rows]
        self.theta_ = [[mean for mean, _ in pairs] for pairs in by_class]
        self.var_ = [[var + self.epsilon_ for _, var in pairs] for pairs in by_class]

    def compute_log_likelihood(self, row, c):
        total = 0.0
        for x, mean, var in zip(row, self.theta_[c], self.var_[c], strict=True):
            total -= 0.5 * (log(2 * pi * var) + (x - mean) ** 2 / var)
        return total


class DiscreteNB(BaseNB):
    def __init__(self, alpha=1.0, fit_prior=True, class_prior=None):
        self.alpha, self.fit_prior, self.class_prior = alpha, fit_prior, class_prior

    def compute_prior(self):
        if self.class_prior is not None:
            return list(self.class_prior)
        if self.fit_prior:
            return self.compute_class_fractions()
        return [1 / len(self.classes_)] * len(self.classes_)

    def sum_by_class(self, rows, weights, class_rows):
        features = range(self.n_features_in_)
        return [
            [fsum(weights[i] * rows[i][j] for i in group) for j in features] for group in class_rows
        ]

    def compute_smoothed_log_ratios(self, counts):
        alphas = broadcast_to_features(self.alpha, len(counts))
        smoothed = [count + alpha for count, alpha in zip(counts, alphas, strict=True)]
        total = fsum(smoothed)
        return [compute_log_ratio(count, total) for count in smoothed]


class MultinomialNB(DiscreteNB):
    def fit_likelihood(self, rows, weights, class_rows):
        self.feature_count_ = self.sum_by_class(rows, weights, class_rows)
        self.feature_log_prob_ = [
            self.compute_smoothed_log_ratios(row) for row in self.feature_count_
        ]

    def compute_log_likelihood(self, row, c):
        total = 0.0
        for x, log_prob in zip(row, self.feature_log_prob_[c], strict=True):
            if x != 0:  # 0 * log(0) is 0
                total += x * log_prob
        return total


class ComplementNB(MultinomialNB):
    def __init__(self, norm=False, **parameters):
        super().__init__(**parameters)
        self.norm = norm

    def fit_likelihood(self, rows, weights, class_rows):
        self.feature_count_ = self.sum_by_class(rows, weights, class_rows)
        columns = list(zip(*self.feature_count_, strict=True))
        self.feature_all_ = [fsum(column) for column in columns]
        self.feature_log_prob_ = []
        for c in range(len(class_rows)):
            logs = self.compute_smoothed_log_ratios(
                [fsum(col[:c] + col[c + 1 :]) for col in columns]
            )
            divisor = fsum(logs) if self.norm else -1
            self.feature_log_prob_.append([value / divisor for value in logs])

    def compute_joint(self, row, c):
        return self.compute_log_likelihood(row, c)


class BernoulliNB(DiscreteNB):
    def __init__(self, binarize=0.0, **parameters):
        super().__init__(**parameters)
        self.threshold = binarize or 0.0

    def fit_likelihood(self, rows, weights, class_rows):
        present = [[x > self.threshold for x in row] for row in rows]
        absent = [[not flag for flag in row] for row in present]
        alphas = broadcast_to_features(self.alpha, self.n_features_in_)

        def compute_log_rates(table):
            return [
                [
                    compute_log_ratio(n + a, total + 2 * a)
                    for n, a in zip(counts, alphas, strict=True)
                ]
                for counts, total in zip(table, self.class_count_, strict=True)
            ]

        self.feature_count_ = self.sum_by_class(present, weights, class_rows)
        self.feature_log_prob_ = compute_log_rates(self.feature_count_)
        self.absent_log_prob = compute_log_rates(self.sum_by_class(absent, weights, class_rows))

    def compute_log_likelihood(self, row, c):
        total = 0.0
        for j, x in enumerate(row):
            total += (self.feature_log_prob_ if x > self.threshold else self.absent_log_prob)[c][j]
        return total


class CategoricalNB(DiscreteNB):
    def __init__(self, min_categories=None, **parameters):
        super().__init__(**parameters)
        self.min_categories = 1 if min_categories is None else min_categories

    def fit_likelihood(self, rows, weights, class_rows):
        self.n_categories_, self.category_count_, self.feature_log_prob_ = [], [], []
        for j, minimum in enumerate(
            broadcast_to_features(self.min_categories, self.n_features_in_)
        ):
            size = max(minimum, 1 + max(int(rows[i][j]) for group in class_rows for i in group))
            table = [[0.0] * size for _ in class_rows]
            for c, group in enumerate(class_rows):
                for i in group:
                    table[c][int(rows[i][j])] += weights[i]
            self.n_categories_.append(size)
            self.category_count_.append(table)
            self.feature_log_prob_.append([self.compute_smoothed_log_ratios(row) for row in table])

    def compute_log_likelihood(self, row, c):
        total = 0.0
        for j, x in enumerate(row):
            if int(x) < self.n_categories_[j]:  # an unseen level is no evidence
                total += self.feature_log_prob_[j][c][int(x)]
        return total
