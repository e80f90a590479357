"""Quantiles of values, some of which are only lower bounds."""

import numpy as np


def censored_quantile(values: np.ndarray, exact: np.ndarray, weights: np.ndarray, share: float) -> float:
    """By Kaplan and Meier. Where too few exact values reach that far, it is the largest value."""
    order = np.lexsort((~exact, values))
    at_risk = weights[order][::-1].cumsum()[::-1]
    surviving = np.cumprod(1 - (weights * exact)[order] / at_risk)
    return float(values[order][min(int(np.searchsorted(-surviving, share - 1 - 1e-9)), len(values) - 1)])
