"""Logistic regression by Newton's method."""

import numpy as np

from sameone.arrays import Flags, Floats


def fit_logistic(features: Floats, labels: Flags, weights: Floats, ridge: Floats, offset: float = 0.0) -> Floats:
    """The w that minimises sum(weights ln(1 + e^-(sign (features w + offset)))) + sum(ridge w^2) / 2."""
    signs, w = np.where(labels, 1.0, -1.0), np.zeros(features.shape[1])

    def objective(candidate: Floats) -> tuple[float, Floats]:
        margins = signs * (features @ candidate + offset)
        losses = np.maximum(-margins, 0) + np.log1p(np.exp(-np.abs(margins)))
        return weights @ losses + ridge @ candidate**2 / 2, -np.expm1(-losses)

    value, wrong = objective(w)
    for _ in range(100):
        gradient = ridge * w - (weights * signs * wrong) @ features
        rooted = features * np.sqrt(weights * wrong * (1 - wrong))[:, None]
        step = np.linalg.solve(rooted.T @ rooted + np.diag(ridge + 1e-12), gradient)
        if gradient @ step < 1e-10 * weights.sum():
            break
        for _ in range(30):
            lower, wrong = objective(w - step)
            if lower <= value:
                break
            step /= 2
        w, value = w - step, lower
    return w
