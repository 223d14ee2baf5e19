"""Pearson's statistic between the neighbouring keys of a histogram."""

from collections.abc import Callable

from fastnb.kernels.decorators import kernel
from fastnb.runtime.memory import Floats


@kernel
def sum_dispersion() -> Callable[..., None]:
    """Sum over the pairs of adjacent keys in `counts`, which is by [key, class].

    `out` gets Pearson's statistic, the same with each pair's divided by its weight, the degrees of
    freedom, and the total weight of the keys.
    """

    def sum_dispersion(counts: Floats, n_keys: int, n_classes: int, out: Floats) -> None:
        pearson = association = total = previous_weight = 0.0
        freedom = 0
        for i in range(n_keys):
            current, previous = counts + i * n_classes, counts + max(i - 1, 0) * n_classes
            weight = 0.0
            for c in range(n_classes):
                weight += current[c]
            total += weight
            # Pearson's statistic is the pair's weight x (the sum of O^2 / (row x column) - 1).
            current_sum = previous_sum = 0.0
            for c in range(n_classes if i else 0):
                pooled = current[c] + previous[c]
                fraction = current[c] / max(pooled, 5e-324)
                current_sum += current[c] * fraction
                previous_sum += previous[c] * (1.0 - fraction)
                freedom += pooled > 0.0
            if i:
                ratio = current_sum / weight + previous_sum / previous_weight - 1.0
                pearson += ratio * (weight + previous_weight)
                association += ratio
                freedom -= 1
            previous_weight = weight
        out[0], out[1], out[2], out[3] = pearson, association, freedom, total

    return sum_dispersion
