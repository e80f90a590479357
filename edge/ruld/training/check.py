"""Replays the history through what was learnt from it: how often it warns, and how early of each failure."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ruld.model.bundle import Bundle
from ruld.model.estimates import UNKNOWN
from ruld.model.estimator import Estimator
from ruld.tables import Life, estimate_lives
from ruld.tables.estimating import in_groups
from ruld.training.health import has_failed
from ruld.watching.report import some


def check(bundle: Bundle, lives: Sequence[Life]) -> Iterator[tuple[str, str]]:
    """`lives` have the values of the bundle's channels."""
    warned, raised_now, leads = {}, {}, []
    for life, raised in _warnings(bundle, lives):
        if has_failed(life):
            assert life.failure_cycle is not None
            left = life.failure_cycle - life.cycles
            ahead = left[raised & (left >= 0)]
            leads.append(f"{life.engine} {f'{ahead.max()} cycles ahead' if len(ahead) else 'never'}")
        else:
            warned[life] = raised.any()
        raised_now[life.engine] = raised[-1] and life.outcome == "running"
    policy, figure = bundle.spec.alerts, "a RUL of" if bundle.spec.limit else "anomaly"
    yield "Alerts", f"warning at {figure} {policy.warning:g}, critical at {policy.critical:g}"
    if warned:
        engines = list(dict.fromkeys(life.engine for life, raised in warned.items() if raised))
        which = f": {some(engines)}" if engines else ""
        yield "Warned", f"{sum(warned.values())} of the {len(warned)} lives that have not failed{which}"
    if ailing := [engine for engine, raised in raised_now.items() if raised]:
        yield "Now", f"{some(ailing)}: in warning at the end of this history"
    if leads:
        yield "Check", f"failures were warned of: {some(leads)}. Their run-up was not learnt from"
    else:
        yield "Check", "none. Until something fails, nobody knows how early a warning comes"


def _warnings(bundle: Bundle, lives: Sequence[Life]) -> Iterator[tuple[Life, np.ndarray]]:
    def no_graph(inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        raise AssertionError("a bundle that only watches asks no graph")

    for group in in_groups(lives):
        health = estimate_lives(group, Estimator(bundle.spec, no_graph)).health
        raised = (health > 0) & (health != UNKNOWN)
        yield from zip(group, np.split(raised, np.cumsum([len(life.cycles) for life in group])), strict=False)
