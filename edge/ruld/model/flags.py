"""Why to trust an estimate less, from the feature step's codes to the published words.

A row of codes has one byte for each of LIFE_FLAGS, then one Fault for each channel.
"""

from functools import lru_cache

import numpy as np

from ruld.model.screening import Fault

LIFE_FLAGS = (
    "warming_up",
    "joined_late",
    "gap",
    "counter_restart",
    "unknown_regime",
    "out_of_distribution",
    "older_than_training",
)


class FlagNames:
    def __init__(self, channels: tuple[str, ...]) -> None:
        self._channels = channels
        self._cached = lru_cache(maxsize=1024)(self._name)

    def __call__(self, codes: np.ndarray) -> list[tuple[str, ...]]:
        rows = np.ascontiguousarray(codes).view(f"V{codes.shape[1]}").ravel().tolist()
        return list(map(self._cached, rows))

    def _name(self, codes: bytes) -> tuple[str, ...]:
        faults = zip(self._channels, codes[len(LIFE_FLAGS) :], strict=True)
        return (
            *(flag for flag, raised in zip(LIFE_FLAGS, codes, strict=False) if raised),
            *(f"{Fault(fault).name.lower()}:{channel}" for channel, fault in faults if fault),
        )
