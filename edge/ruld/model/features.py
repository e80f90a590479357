"""The feature step: raw readings in, the network's inputs and their flags out.

The daemon, `predict`, `evaluate` and training all call it. A life lives in a slot. Its results depend
only on its own rows so far, never on how rows are batched or on the other lives in a call.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from ruld.domain.lives import LATEST_START, Origin
from ruld.model import anomaly, attributes, constants, extrapolation, screening, usage
from ruld.model import context as history
from ruld.model.estimates import Evidence
from ruld.model.flags import LIFE_FLAGS
from ruld.model.packing import Packing
from ruld.model.regimes import NO_REGIME, Normalised, align, conditions, normalise
from ruld.model.replacement import Releveller
from ruld.model.screening import Fault
from ruld.model.spec import ModelSpec

LARGEST_VALUE = 1e30  # fits float32


@dataclass(frozen=True)
class Prepared:
    """One entry for each input row, but for `features`, which holds the usable ones."""

    features: history.Features | None
    place: np.ndarray  # in `features`, or -1 where no honest estimate exists
    regime: np.ndarray
    flag_codes: np.ndarray  # see ruld.model.flags
    evidence: np.ndarray
    new_condition: np.ndarray  # a channel that was constant in training has moved
    young: np.ndarray
    own_baseline: np.ndarray  # the life was seen new for long enough to be its own yardstick
    anomaly: np.ndarray  # NaN for a bundle with no tables for it
    departure: np.ndarray  # (n, S) what the anomaly is the length of
    days_per_cycle: np.ndarray  # NaN where it is not known


def counter_is_age(latest_join: int, first_cycle: np.ndarray, renewed: np.ndarray) -> np.ndarray:
    """Where it is not, age counts from the life's first reading. A counter may run on after an overhaul."""
    return (first_cycle <= LATEST_START) | (~renewed & (first_cycle <= latest_join))


class FeatureStep:
    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        own = [("last_cycle", np.int64), ("begun", bool), ("from_new", bool), ("restarted", bool)]
        own += [("birth", np.int64), ("age_known", bool)]
        fields = [*screening.memory_fields(len(spec.sensors)), *history.memory_fields(spec), *own]
        fields += [*attributes.memory_fields(spec), *anomaly.memory_fields(len(spec.sensors))]
        fields += [*usage.MEMORY_FIELDS, *constants.memory_fields(spec)]
        fields += extrapolation.MEMORY_FIELDS if spec.limit else []
        self._memory = np.zeros(0, np.dtype(fields, align=True))
        self._blank = np.zeros((), self._memory.dtype)
        self._free: list[int] = []
        self._relevellers: dict[int, Releveller] = {}

    def open(self, origin: Origin = Origin.FIRST_SEEN, replacements: Sequence[tuple[str, int]] = ()) -> int:
        """A slot for a life with no readings yet. `replacements` are pairs of sensor and cycle."""
        if not self._free:
            size = len(self._memory)
            grown = np.zeros(max(64, 2 * size), self._memory.dtype)
            grown[:size] = self._memory
            self._memory = grown
            self._free.extend(range(len(grown) - 1, size - 1, -1))
        slot = self._free.pop()
        self._memory[slot] = self._blank
        if origin is not Origin.FIRST_SEEN:
            self._memory["from_new" if origin is Origin.EVENT else "restarted"][slot] = True
        sensors = self.spec.sensors
        if replaced := [(sensors.index(name), cycle) for name, cycle in replacements if name in sensors]:
            self._relevellers[slot] = Releveller(self.spec, replaced)
        return slot

    def fork(self, slot: int) -> int:
        """A new slot that has seen what this one has."""
        twin = self.open()
        self._memory[twin] = self._memory[slot]
        if releveller := self._relevellers.get(slot):
            self._relevellers[twin] = deepcopy(releveller, {id(self.spec): self.spec})
        return twin

    def close(self, slot: int) -> None:
        self._relevellers.pop(slot, None)
        self._free.append(slot)

    def prepare(
        self,
        slots: np.ndarray,
        cycles: np.ndarray,
        values: np.ndarray,
        times: np.ndarray | None = None,
        held: np.ndarray | bool = False,
    ) -> Prepared:
        """Add rows of any lives, in any mix, with ascending cycles within each slot.

        `values` has a column for each of the spec's `inputs`, or only for its `channels`. `times` are in
        seconds since 1970, and NaN where a row has no credible one. `held` marks the values that a steady
        tag carried over from an earlier cycle; True says that any may be.
        """
        spec, memory, settings = self.spec, self._memory, len(self.spec.settings)
        packing = Packing(slots)
        slots, cycles = slots[packing.rows], cycles[packing.rows]
        values = values[packing.rows].clip(-LARGEST_VALUE, LARGEST_VALUE)
        values, facts, unused = np.split(values, [settings + len(spec.sensors), len(spec.channels)], axis=1)
        facts = attributes.held(packing, memory, facts)
        raw = values[:, settings:]
        gaps = self._count_cycles(packing, cycles)
        from_new, age_known = memory["from_new"][slots], memory["age_known"][slots]
        age = cycles - memory["birth"][slots]

        rows = normalise(spec.regimes, values)
        settling = self._relevel(slots, cycles, raw, rows)
        if isinstance(held, np.ndarray):
            held = held[packing.rows, settings : settings + len(spec.sensors)]
        screened = screening.screen(spec.screen, packing, memory, gaps, raw, rows.sensors, held)
        changed = constants.changed(spec, packing, memory, rows.regime, unused)
        shifted = constants.shifted(spec.screen, packing, memory, changed, screened.disagree, rows.sensors)
        if shifted.any():
            screened = screening.without(screened, shifted)
        moved = anomaly.follow(spec.anomaly, packing, memory, screened.measured, from_new)
        if moved.contradicted is not None:
            screened = screening.set_aside(spec.screen, screened, moved.contradicted)
        faults = screened.faults
        for row, sensors in settling:
            faults[row, sensors] = Fault.REPLACED
        unclassified = rows.regime == NO_REGIME
        faults[unclassified] = np.isnan(raw[unclassified]) * Fault.MISSING

        to_limit = values[:, :0]
        if spec.limit:
            stuck = faults[:, spec.limit.channel - settings] == Fault.STUCK
            to_limit = extrapolation.cycles_left(spec.limit, packing, memory, cycles, values, stuck)[:, :1]

        features = None
        place = np.full(len(slots), -1)
        seen = np.zeros(len(slots), np.int64)
        if len(used := np.flatnonzero(screened.usable)):
            if len(used) < len(slots):
                used_packing = Packing(slots[used])
                used = used[used_packing.rows]
            else:
                used_packing = packing
            aligned = align(spec.regimes.alignments, rows.regime, screened.sensors)
            channels = np.hstack((rows.settings, aligned))[used]
            filled_in = faults[used] != Fault.NONE
            circumstances = history.Circumstances(
                from_new[used],
                age[used],
                age_known[used],
                conditions(spec.regimes, rows)[used],
                attributes.encoded(spec.features.attributes, facts[used]),
                to_limit[used],
            )
            features = history.extend(
                spec, used_packing, memory, cycles[used], channels, filled_in, circumstances
            )
            place[used], seen[used] = np.arange(len(used)), features.seen

        warming_up = screened.usable & (seen < spec.features.window)
        raised = {
            "warming_up": warming_up,
            "joined_late": ~from_new,
            "gap": usage.after_gap(packing, memory, gaps),
            "counter_restart": memory["restarted"][slots] & (warming_up | ~screened.usable),
            "unknown_regime": unclassified | shifted,
            "out_of_distribution": screened.strange,
            "older_than_training": age > (spec.features.oldest_age or np.inf),
        }
        life_flags = np.stack([raised[flag] for flag in LIFE_FLAGS], axis=1)
        of_channels = (np.isnan(values[:, :settings]), faults, np.isnan(facts))
        codes = np.hstack((life_flags, *of_channels, changed * np.uint8(Fault.CHANGED)))
        evidence = np.where(codes[:, 1:].any(axis=1), Evidence.DAMAGED, Evidence.SOUND)  # but for warming up
        if spec.risk:  # an offset is never measured exactly; format 1 keeps the answers that it gave
            relevelled = [row for row, _ in settling if cycles[row] >= self._relevellers[slots[row]].since]
            evidence[relevelled] = Evidence.DAMAGED
        evidence[seen < spec.features.short_history] = Evidence.SHORT
        young = from_new & (seen > LATEST_START) & (seen <= spec.features.window)

        pace = np.full(len(slots), np.nan)
        if times is not None:
            pace = usage.days_per_cycle(packing, memory, cycles, times[packing.rows])

        unpack = np.empty_like(packing.rows)
        unpack[packing.rows] = np.arange(len(unpack))
        columns = (
            place,
            np.where(shifted, NO_REGIME, rows.regime),
            codes,
            evidence,
            changed.sum(axis=1) > 0,
            young,
            from_new & ~warming_up,
            moved.anomaly,
            moved.drift,
            pace,
        )
        return Prepared(features, *(column[unpack] for column in columns))

    def _count_cycles(self, packing: Packing, cycles: np.ndarray) -> np.ndarray:
        """Cycles since each row's predecessor. A life's first row also settles whether it is new."""
        memory = self._memory
        if len(first := np.flatnonzero(~memory["begun"][packing.slots])):
            slots, start = packing.slots[first], cycles[first]
            renewed = memory["from_new"][slots]
            believed = renewed | self.spec.features.counts_from_new
            counts_age = believed & counter_is_age(self.spec.features.latest_join, start, renewed)
            memory["begun"][slots] = True
            memory["from_new"][slots] |= believed & (start <= LATEST_START)
            memory["age_known"][slots] = counts_age | renewed
            memory["birth"][slots] = np.where(counts_age, 0, start - 1)
            memory["last_cycle"][slots] = start - 1
        return cycles - packing.shift(memory["last_cycle"], cycles)

    def _relevel(
        self, slots: np.ndarray, cycles: np.ndarray, raw: np.ndarray, rows: Normalised
    ) -> list[tuple[int, list[int]]]:
        if not self._relevellers:
            return []
        return [
            (row, releveller.correct(cycles[row], rows.regime[row], raw[row], rows.sensors[row]))
            for row, slot in enumerate(slots.tolist())
            if (releveller := self._relevellers.get(slot))
        ]
