"""Made-up wind turbines and transformers, for the demo and for tests. They are no benchmark."""

from dataclasses import dataclass

import numpy as np

DAY = 24  # readings
WEATHER_READINGS = 12  # over which the load changes
NOISE = 0.4  # °C


@dataclass(frozen=True, eq=False)
class MadeUpKind:
    """Each sensor is a temperature: the air's, plus a rise that follows the load."""

    name: str
    prefix: str  # of its engines' ids
    load: str
    full_load: float
    rises: dict[str, float]  # °C at full load

    @property
    def settings(self) -> tuple[str, ...]:
        return self.load, "ambient"

    @property
    def channels(self) -> tuple[str, ...]:
        return *self.settings, *self.rises

    def readings(self, machine: int, count: int, seed: int = 0) -> np.ndarray:
        """Healthy ones, an hour apart, in the order of `channels`. Each machine runs a little differently."""
        random = np.random.default_rng([machine, seed])
        gusts = random.standard_normal(count + WEATHER_READINGS - 1)
        load = 0.55 + 0.4 * np.tanh(np.convolve(gusts, np.ones(WEATHER_READINGS), "valid") / 4)
        ambient = 12 + 6 * np.sin(2 * np.pi * np.arange(count) / DAY) + random.standard_normal(count)
        rises = np.random.default_rng(machine).uniform(0.9, 1.1, len(self.rises)) * list(self.rises.values())
        heat = ambient[:, None] + load[:, None] * rises + NOISE * random.standard_normal((count, len(rises)))
        return np.column_stack((self.full_load * load, ambient, heat)).round(2)


TURBINE = MadeUpKind(
    "turbine", "WT", "power", 2000, {"generator_temp": 70, "gearbox_oil_temp": 40, "bearing_temp": 30}
)
TRANSFORMER = MadeUpKind("transformer", "TX", "current", 900, {"oil_temp": 45, "winding_temp": 65})
