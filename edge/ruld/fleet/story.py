"""An engine's lives, with their readings and with what was published of them at the time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from msgspec import Raw

from ruld.alerts.state import Alert
from ruld.domain.estimates import Estimate
from ruld.domain.readings import Reading
from ruld.fleet.log import EngineLog
from ruld.lives import DerivedLife


class PublishedSource(Protocol):
    def packed_estimates(self, name: str) -> list[tuple[int, Raw]]: ...

    def unpack_estimate(self, packed: Raw) -> Estimate: ...

    def alerts(self, name: str) -> list[tuple[int, Alert]]: ...


class _Published:
    """Read once for all lives, and only if it is asked for."""

    def __init__(self, log: EngineLog, source: PublishedSource) -> None:
        self.log, self.source = log, source

    @cached_property
    def known(self) -> set[int]:
        return set(self.log.serials.tolist())

    @cached_property
    def estimates(self) -> tuple[dict[int, Raw], dict[tuple[int, int], Estimate]]:
        """By serial, still packed; and by life and cycle, where a later sample has replaced the reading."""
        names, oldest = dict.fromkeys(self.log.names), int(self.log.serials[0])
        found = [each for name in names for each in self.source.packed_estimates(name)][::-1]
        gone = (packed for serial, packed in found if serial > oldest and serial not in self.known)
        return dict(found), {(e.life, e.cycle): e for e in map(self.source.unpack_estimate, gone)}

    @cached_property
    def alerts(self) -> list[tuple[int, Alert]]:
        found = [each for name in dict.fromkeys(self.log.names) for each in self.source.alerts(name)]
        return [each for each in found if each[0] >= self.log.serials[0]]


@dataclass
class LifeHistory(DerivedLife):
    published: _Published | None = None

    @property
    def _log(self) -> EngineLog:
        assert self.published
        return self.published.log

    @cached_property
    def times(self) -> np.ndarray:
        """As stated, or else of arrival."""
        keys = self._log.keys[self.rows]
        return np.where(np.isnan(keys["time"]), keys["received"], keys["time"])

    @cached_property
    def readings(self) -> list[Reading]:
        return self._log.readings(self.rows)

    def readings_at(self, rows: np.ndarray) -> list[Reading]:
        return self._log.readings(self.rows[rows])

    @cached_property
    def estimates(self) -> list[Estimate | None]:
        return self.estimates_at(np.arange(len(self.rows)))

    def estimates_at(self, chosen: np.ndarray) -> list[Estimate | None]:
        """As first published. Imported history has none."""
        assert self.published
        by_serial, replaced = self.published.estimates
        rows = zip(self._log.serials[self.rows[chosen]].tolist(), self.counters[chosen].tolist(), strict=True)
        unpack = self.published.source.unpack_estimate
        return [
            replaced.get((self.number, counter))
            or (unpack(by_serial[serial]) if serial in by_serial else None)
            for serial, counter in rows
        ]

    @cached_property
    def alerts(self) -> list[tuple[int, Alert]]:
        """As published, each with the row that was the newest. One that an ending caused is at the last."""
        assert self.published
        rows = {serial: row for row, serial in enumerate(self._log.serials[self.rows].tolist())}
        found = []
        for serial, alert in self.published.alerts:
            if serial in rows:
                found.append((rows[serial], alert))
            elif serial not in self.published.known and alert.life == self.number and rows:
                found.append((min(int(np.searchsorted(self.counters, alert.cycle)), len(rows) - 1), alert))
        return found


@dataclass(frozen=True)
class History:
    engine: str
    lives: list[LifeHistory]  # oldest first; some may have no readings
    log: EngineLog


def tell(log: EngineLog, source: PublishedSource) -> History:
    published = _Published(log, source)
    lives = [LifeHistory(**vars(life), published=published) for life in log.derivation.lives]
    return History(log.name, lives, log)
