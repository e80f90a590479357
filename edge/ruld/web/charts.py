"""One life's charts. They share an axis, so an alert lines up with the sensors that caused it."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from operator import attrgetter

import numpy as np

from ruld.alerts.track import levels_by_row
from ruld.domain.estimates import Estimate
from ruld.domain.levels import LEVELS
from ruld.fleet.story import LifeHistory
from ruld.web import wording
from ruld.web.history import entries
from ruld.web.plots import Axis, Buckets, Plot, Tick
from ruld.web.trends import Trend

HEADROOM = 1.06
SMOOTHING = 15  # the bold line of a sensor is a mean over this part of the life


class LifeCharts:
    def __init__(self, life: LifeHistory) -> None:
        """The life has readings."""
        self._life, self._buckets = life, Buckets(len(life.cycles))
        self._cycles = life.cycles.astype(float)
        first, last = self._cycles[0], max(self._cycles[-1], life.failure_cycle or 0)
        self._x = Axis(first - 1, last + 0.015 * (last - first))

    def remaining(self) -> Plot | None:
        rul, low, high = (self._column(name) for name in ("rul", "rul_low", "rul_high"))
        if np.isnan(rul).all():
            return None
        plot, buckets = self._published(rul, float(np.nanmax(high))), self._buckets
        plot.band("interval", self._cycles[buckets.last_known(rul)], buckets.least(low), buckets.most(high))
        if (failure := self._life.failure_cycle) is not None:
            ends = np.array((max(self._cycles[0], failure - plot.y.start), failure), float)
            plot.line("truth", ends, failure - ends)
        plot.paths["estimate"] = plot.paths.pop("estimate")  # in front
        return plot

    def anomaly(self) -> Plot | None:
        anomaly = self._column("anomaly")
        if np.isnan(anomaly).all():
            return None
        plot = self._published(anomaly, max(float(np.nanmax(anomaly)), 1.5), ticks=4)
        plot.line("truth", np.array((self._x.start, self._x.end)), np.ones(2))
        return plot

    def sensor(self, trend: Trend) -> Plot:
        values, width = trend.values, trend.high - trend.low
        lowest, highest = np.nanquantile(values, (0.005, 0.995), method="nearest")  # not a spike's height
        bottom, top = min(lowest, trend.low, trend.recent), max(highest, trend.high, trend.recent)
        margin = 0.08 * (top - bottom) or 0.01 * abs(top) or 1
        plot = self._plot(Axis(top + margin, bottom - margin), 5, 4, dated=False)
        plot.band(
            "healthy", np.array((self._x.start, self._x.end)), np.full(2, trend.low), np.full(2, trend.high)
        )
        rows = self._buckets.last_known(values)
        cycles, shown = self._cycles[rows], values[rows]
        plot.line("readings", cycles, shown)
        plot.line("estimate", cycles, _smoothed(values.clip(bottom, top), rows))
        texts = [
            f"Cycle {counter:,}: {wording.measured(value, width) if value == value else 'no value'}"
            for counter, value in zip(self._life.counters[rows].tolist(), shown.tolist(), strict=True)
        ]
        plot.tell(cycles, shown, texts)
        return plot

    def _published(self, values: np.ndarray, top: float, ticks: int = 7) -> Plot:
        """A figure as it was published, with the alerts, events and changes of model."""
        life, plot = self._life, self._plot(Axis(HEADROOM * top or 1, 0), 11, ticks, dated=True)
        rows = self._buckets.last_known(values)
        cycles, estimates = self._cycles[rows], [life.estimates[row] for row in rows.tolist()]
        plot.line("estimate", cycles, values[rows])
        plot.tell(
            cycles,
            values[rows],
            list(map(_readout, life.counters[rows].tolist(), life.times[rows].tolist(), estimates)),
        )
        levels = levels_by_row(len(values), life.alerts)[rows]
        for level in LEVELS[1:]:
            plot.shade(level, cycles, levels == LEVELS.index(level))
        plot.shade(
            "unknown", cycles, np.array([each is not None and each.health == "unknown" for each in estimates])
        )
        published = [(cycle, each.model) for cycle, each in zip(cycles, estimates, strict=True) if each]
        for (_, old), (cycle, new) in pairwise(published):
            if new != old:
                plot.mark(cycle, "model", f"The model changed to {new}")
        for entry in entries(life):
            if entry.is_turn:
                plot.mark(self._cycles[entry.row], entry.kind, entry.text)
        return plot

    def _plot(self, y: Axis, x_ticks: int, y_ticks: int, dated: bool) -> Plot:
        along = [
            Tick(float(self._x.at(cycle)), *self._labels(cycle)[: 1 + dated])
            for cycle, _ in self._x.round_values(x_ticks, least_step=1)
        ]
        return Plot(
            self._x, y, along, [Tick(float(y.at(value)), text) for value, text in y.round_values(y_ticks)]
        )

    def _labels(self, cycle: float) -> tuple[str, str]:
        """The counter as the engine sent it, and the date."""
        life, row = self._life, min(int(np.searchsorted(self._cycles, cycle)), len(self._cycles) - 1)
        counter = cycle + (life.counters[row] - life.cycles[row] if life.counters[row] >= 0 else 0)
        return f"{counter:,.0f}", wording.date(life.times[row], self._date_form)

    @cached_property
    def _date_form(self) -> str:
        days = (self._life.times[-1] - self._life.times[0]) / 86400
        return "%b %Y" if days > 365 else "%-d %b" if days > 3 else "%H:%M"

    def _column(self, name: str) -> np.ndarray:
        figure = attrgetter(name)
        return np.array([each and figure(each) for each in self._life.estimates], float)


def _readout(counter: int, time: float, estimate: Estimate | None) -> str:
    where = f"Cycle {counter:,}, {wording.date(time)} UTC"
    if estimate is None:
        return f"{where}\nNothing was published"
    figures = wording.outlook(estimate)
    if estimate.rul is not None:
        figures.insert(
            0, f"{wording.cycles_left(estimate)} cycles left ({wording.cycles_interval(estimate)})"
        )
    head, *rest = figures or ["No estimate"]
    lines: Sequence[str] = (
        where,
        head,
        ", ".join(rest),
        ", ".join([estimate.model, *wording.grouped(estimate.flags)]),
    )
    return "\n".join(filter(None, lines))


def _smoothed(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """At each of `rows`, the mean of the known values around it."""
    known = ~np.isnan(values)
    reach = max(len(values) // (4 * SMOOTHING), 2)
    starts, stops = np.maximum(rows - reach, 0), np.minimum(rows + reach + 1, len(values))
    sums, counts = np.append(0, np.nancumsum(values)), np.append(0, np.cumsum(known))
    means = (sums[stops] - sums[starts]) / np.maximum(counts[stops] - counts[starts], 1)
    return np.where(known[rows], means, np.nan)
