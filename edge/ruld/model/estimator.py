"""Readings in, estimates out: the feature step, the network and the calibration."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ruld.domain.levels import ON_ANOMALY
from ruld.domain.lives import Origin
from ruld.model import usage
from ruld.model.anomaly import accept, in_deviations, unusualness
from ruld.model.bundle import Bundle
from ruld.model.checkpoints import dump_releveller, load_releveller
from ruld.model.context import baseline_and_drift
from ruld.model.estimates import (
    CRITICAL,
    NEAR_CAP,
    RISK_DIGITS,
    UNKNOWN,
    Estimates,
    blame,
    bounds,
    health_of,
    published,
)
from ruld.model.extrapolation import LimitTable, cycles_left
from ruld.model.features import LARGEST_VALUE, FeatureStep, Prepared
from ruld.model.flags import LIFE_FLAGS, FlagNames
from ruld.model.packing import Packing
from ruld.model.regimes import NO_REGIME
from ruld.model.risk import risk_within
from ruld.model.screening import Fault
from ruld.model.spec import ModelSpec
from ruld.model.watcher.estimates import beside_rul, watched_estimates, with_time_to_limit
from ruld.model.watcher.watcher import Rows, Watcher

Infer = Callable[[Mapping[str, np.ndarray]], np.ndarray]

CHUNK_ROWS = 2048  # bounds memory, and keeps a chunk's arrays in the processor's cache


def estimator_for(bundle: Bundle, infer: Infer, horizons: Sequence[int] = ()) -> "Estimator":
    return Estimator(bundle.spec, infer, horizons)


class Estimator(FeatureStep):
    """To change a life's past, open a new slot and feed it again, wanting only the rows to publish."""

    def __init__(self, spec: ModelSpec, infer: Infer, horizons: Sequence[int] = ()) -> None:
        """With no `horizons`, the bundle's are used."""
        super().__init__(spec)
        self.horizons = tuple(sorted(set(horizons or (spec.risk.horizons if spec.risk else ()))))
        self._infer = infer
        self._alerting_horizon = spec.alerts.horizon
        self._forecast_horizons = np.array((*self.horizons, *filter(None, [self._alerting_horizon])))
        self._flag_names = FlagNames(spec.inputs)
        self._watcher = Watcher(spec.watch) if spec.watch else None

    @property
    def spans_lives(self) -> bool:
        """Whether a life's estimates depend on the lives before it."""
        return self._watcher is not None

    def open(
        self,
        origin: Origin = Origin.FIRST_SEEN,
        replacements: Sequence[tuple[str, int]] = (),
        *,
        engine: str = "",
        after: int | None = None,
    ) -> int:
        """A slot for a new life of `engine`. `after` holds its previous life, and is left unchanged."""
        slot = super().open(origin, replacements)
        if self._watcher:
            sensors = self.spec.sensors
            replaced = [(cycle, sensors.index(name)) for name, cycle in replacements if name in sensors]
            self._watcher.open(slot, engine, after, replaced, origin is Origin.EVENT)
        return slot

    def fork(self, slot: int) -> int:
        return self.load(self.dump(slot))

    def accept(self, slot: int) -> None:
        """From the next row on, the machine's present state is its normal."""
        accept(self._memory, slot)
        if self._watcher:
            self._watcher.accept(slot)

    def dump(self, slot: int) -> bytes:
        """All that the slot knows, for `load` on an estimator of the same bundle."""
        releveller = self._relevellers.get(slot)
        records = b"".join(memory[slot].tobytes() for memory in self._memories())
        return records + (dump_releveller(releveller) if releveller else b"")

    def load(self, data: bytes) -> int:
        """A new slot. Raises ValueError if the bytes cannot be a slot of this bundle."""
        slot = self.open()
        try:
            for memory in self._memories():
                memory[slot], data = np.frombuffer(data, memory.dtype, 1)[0], data[memory.itemsize :]
            if data:
                self._relevellers[slot] = load_releveller(self.spec, data)
        except ValueError:
            self.close(slot)
            raise
        return slot

    def _memories(self) -> list[np.ndarray]:
        return [self._memory, self._watcher.memory] if self._watcher else [self._memory]

    def advance(
        self,
        slots: np.ndarray,
        cycles: np.ndarray,
        values: np.ndarray,
        wanted: np.ndarray | None = None,
        times: np.ndarray | None = None,
        held: np.ndarray | bool | None = None,
        expected: bool = False,
    ) -> Estimates:
        """Add rows as `prepare` does, and estimate the wanted ones, in input order.

        `expected` asks what every sensor should have read. If this raises, the slots in the call are spoilt:
        close them.
        """
        if wanted is None:
            wanted = np.ones(len(slots), bool)
        # The feature step is quickest on a few cycles of many lives, so lives that fill chunks take turns.
        turns = Packing(slots).rows if len(slots) > CHUNK_ROWS else np.arange(len(slots))
        parts = []
        for start in range(0, max(len(slots), 1), CHUNK_ROWS):
            at = turns[start : start + CHUNK_ROWS]
            rows = Rows(
                slots[at],
                cycles[at],
                values[at],
                None if times is None else times[at],
                held[at] if isinstance(held, np.ndarray) else bool(held),
            )
            parts.append(self._advance(rows, np.flatnonzero(wanted[at]), expected))
        return Estimates.join(parts).take(np.argsort(turns[wanted[turns]])) if parts[1:] else parts[0]

    def _advance(self, rows: Rows, wanted: np.ndarray, expected: bool) -> Estimates:
        spec = self.spec
        if self._watcher is None:
            return self._estimate(self.prepare(*rows), wanted, rows.values, expected)
        findings = self._watcher.follow(rows)
        watched = watched_estimates(
            spec, findings.take(wanted), rows.values[wanted], self._flag_names, self.horizons, expected
        )
        if spec.asks_graph:
            return beside_rul(self._estimate(self.prepare(*rows), wanted, rows.values, expected), watched)
        if spec.limit:
            stuck = findings.faults[:, spec.limit.channel] == Fault.STUCK
            left, pace = self._to_limit(spec.limit, rows, stuck)
            return with_time_to_limit(spec, watched, left[wanted], pace[wanted], self.horizons)
        return watched

    def _to_limit(self, limit: LimitTable, rows: Rows, stuck: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's cycles left, and the days that one takes. A stuck sensor would seem to wear no more."""
        packing, values = Packing(rows.slots), rows.values.clip(-LARGEST_VALUE, LARGEST_VALUE)
        at, left, pace = packing.rows, np.empty((len(stuck), 3)), np.full(len(stuck), np.nan)
        left[at] = cycles_left(limit, packing, self._memory, rows.cycles[at], values[at], stuck[at])
        left[stuck] = np.nan
        if rows.times is not None:
            pace[at] = usage.days_per_cycle(packing, self._memory, rows.cycles[at], rows.times[at])
        return left, pace

    def _estimate(
        self, prepared: Prepared, rows: np.ndarray, values: np.ndarray, expected: bool
    ) -> Estimates:
        spec = self.spec
        numbers = np.full((len(rows), 3), np.nan)
        risk = np.full((len(rows), len(self._forecast_horizons)), np.nan)
        drift = np.zeros((len(rows), len(spec.sensors)), np.float32)
        young_distance = np.full(len(rows), np.nan)
        known = prepared.place[rows] >= 0
        if prepared.features is not None and known.any():
            usable = rows[known]
            inputs = prepared.features.inputs(prepared.place[usable])
            if spec.gives_rul:
                numbers[known], risk[known] = self._forecast(inputs, prepared.evidence[usable])
            baseline, moved = baseline_and_drift(spec, inputs["context"])
            from_fleet = baseline - spec.screen.young_means
            # An engine that was first seen worn has moved from where new ones are.
            drift[known] = moved + from_fleet * ~prepared.own_baseline[usable, None]
            offsets = from_fleet[prepared.young[usable]] / spec.screen.young_deviations
            young_distance[prepared.young[rows]] = np.sqrt((offsets**2).mean(axis=1))
        rul, low, high = numbers.T
        health = health_of(spec, rul, risk[:, -1] if self._alerting_horizon else None)
        codes, regime = prepared.flag_codes[rows], prepared.regime[rows]
        if spec.gives_rul and (unproven := prepared.new_condition[rows] & (health < CRITICAL)).any():
            numbers[unproven], risk[unproven], health[unproven] = np.nan, np.nan, UNKNOWN
            codes[unproven, LIFE_FLAGS.index("unknown_regime")], regime[unproven] = True, NO_REGIME
            known &= ~unproven
            drift[unproven], young_distance[unproven] = 0, np.nan
        anomaly = np.where(known, prepared.anomaly[rows].astype(float).round(2), np.nan)
        if not spec.gives_rul:
            health = np.where(known, np.digitize(anomaly, (ON_ANOMALY.warning, ON_ANOMALY.critical)), UNKNOWN)
        if spec.anomaly:
            # This drift includes sensors that were set aside. A life seen worn is still told from new ones.
            unfamiliar = (anomaly >= ON_ANOMALY.warning) & (health == 0)
            news = known & (prepared.own_baseline[rows] | unfamiliar | (not spec.gives_rul))
            drift[news] = in_deviations(spec.anomaly, prepared.departure[rows[news]])
        readings = values[rows, len(spec.settings) : len(spec.settings + spec.sensors)]
        usual = readings - drift * spec.regimes.deviations[regime]
        usual[~known] = np.nan
        sizes = unusualness(spec.anomaly, drift) if spec.anomaly else drift
        return Estimates(
            rul=rul,
            low=low,
            high=high,
            capped=rul >= NEAR_CAP * spec.rul_cap,
            health=health,
            regime=regime,
            flags=self._flag_names(codes),
            drift=drift,
            young_distance=young_distance,
            risk=risk[:, : len(self.horizons)],
            days=usage.days_left(numbers, prepared.days_per_cycle[rows]),
            anomaly=anomaly,
            **blame(anomaly, sizes.argmax(axis=1), readings, usual),
            expected=usual if expected else usual[:, :0],
        )

    def _forecast(
        self, inputs: Mapping[str, np.ndarray], evidence: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """Rows of RUL and its bounds, and of risk."""
        spec, outputs = self.spec, self._infer(inputs)
        rul, low, high = bounds(spec, outputs, evidence)
        numbers = published(spec, rul, low, high)
        if spec.risk is None or outputs.shape[1] == numbers.shape[1]:
            return numbers, np.nan
        risk = risk_within(spec.risk.knots, outputs, low, high, self._forecast_horizons)
        return numbers, risk.round(RISK_DIGITS)
