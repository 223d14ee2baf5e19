"""A projected quasi-Newton method for the strictly convex `Objective`."""

import numpy as np

from fastnb.weighting.linear_algebra import SymmetricMatrix
from fastnb.weighting.objective import Evaluation, Objective

TOLERANCE = 1e-8  # the predicted decrease, relative to the objective, at which to stop
_REFRESH_DECREASE = 0.01  # a larger relative decrease outdates the Hessian
_SUFFICIENT_DECREASE = 1e-4
_MIN_STEP_SIZE = 1e-10
_MAX_ITERATIONS = 200
_MAX_PIVOTS = 50


def solve_bounded_quadratic(
    hessian: SymmetricMatrix, gradient: np.ndarray, lower_bounds: np.ndarray
) -> np.ndarray:
    """Minimize ``step @ (hessian @ step / 2 + gradient)`` with ``step >= lower_bounds``.

    This is a primal active-set method that fixes and frees variables in blocks. Every iterate is
    feasible and no worse than the last, so the result is a descent direction even if it stops
    early.
    """
    step = np.zeros(len(gradient))
    slope = gradient
    for _ in range(_MAX_PIVOTS):
        is_free = (step > lower_bounds) | (slope < 0)
        direction = np.zeros(len(step))
        direction[is_free] = hessian.solve_subsystem(np.flatnonzero(is_free), -slope[is_free])
        step_size = 1.0
        while True:
            candidate = np.maximum(step + step_size * direction, lower_bounds)
            change = candidate - step
            slope_change = hessian.multiply_vector(change)
            if change @ (slope + slope_change / 2) <= 0:
                break
            step_size /= 2
            if step_size < _MIN_STEP_SIZE:
                return step
        is_unclipped = step_size == 1 and (step + direction >= lower_bounds).all()
        step, slope = candidate, slope + slope_change
        if is_unclipped and (slope[~is_free] >= 0).all():
            break
    return step


def minimize_objective(objective: Objective, initial: np.ndarray) -> Evaluation:
    """Find the best parameters with non-negative weights, starting from `initial`.

    A sampled Hessian gives the scale and the correlations of the parameters; BFGS updates remove
    its sampling error. Gradients are exact, so the sampling affects only the iteration count.
    """
    is_weight = np.arange(len(initial)) < objective.n_tables
    current = objective.evaluate(initial)
    hessian = objective.estimate_hessian(current.proba)
    for _ in range(_MAX_ITERATIONS):
        lower_bounds = np.where(is_weight, -current.parameters, -np.inf)
        step = solve_bounded_quadratic(hessian, current.gradient, lower_bounds)
        slope, step_size = current.gradient @ step, 1.0
        if -slope <= TOLERANCE * max(current.value, 1):
            break
        while True:
            trial = objective.evaluate(current.parameters + step_size * step)
            decrease = current.value - trial.value
            if decrease >= -_SUFFICIENT_DECREASE * step_size * slope:
                break
            # The minimum of the parabola through both values and the slope.
            step_size *= np.clip(step_size * slope / (2 * (decrease + step_size * slope)), 0.1, 0.5)
            if not step_size >= _MIN_STEP_SIZE:
                return current
        if decrease > _REFRESH_DECREASE * trial.value:
            hessian = objective.estimate_hessian(trial.proba)
        else:
            step, change = step_size * step, trial.gradient - current.gradient
            predicted = hessian.multiply_vector(step)
            if min(change @ step, predicted @ step) > 0:
                added, subtracted = (own[None] / np.sqrt(own @ step) for own in (change, predicted))
                hessian.add_outer_products(added, subtracted)
        current = trial
    return current
