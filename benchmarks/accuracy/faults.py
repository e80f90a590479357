"""Damage done to test lives. It shares no code with the damage that training uses."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ruld.model.spec import ModelSpec
from ruld.tables import Life

Fault = Callable[[Life, np.random.Generator], Life]

RECENT = 25  # cycles
JOINED = 30
OTHER_UNITS = {
    "sensor_2": lambda rankine: (rankine - 491.67) / 1.8,
    "sensor_4": lambda rankine: rankine - 459.67,
    "sensor_7": lambda psi: psi * 6.894757,
}


def _changed(life: Life, rows: slice | np.ndarray, column: int, to: float | np.ndarray) -> Life:
    values = life.values.copy()
    values[rows, column] = to
    return replace(life, values=values)


def _kept(life: Life, rows: slice | np.ndarray) -> Life:
    return replace(life, cycles=life.cycles[rows], values=life.values[rows])


def _recounted(life: Life, first: int) -> Life:
    assert life.failure_cycle is not None
    shift = first - int(life.cycles[0])
    return replace(life, cycles=life.cycles + shift, failure_cycle=life.failure_cycle + shift)


def _of_one_sensor(spec: ModelSpec, name: str) -> dict[str, Fault]:
    column = spec.channels.index(name)
    deviation = spec.regimes.deviations[:, spec.sensors.index(name)].mean()
    recent = slice(-RECENT, None)

    def spiking(life: Life, random: np.random.Generator) -> Life:
        hit = random.random(len(life.cycles)) < 0.1
        spikes = life.values[hit, column] + random.uniform(-30, 30, hit.sum()) * deviation
        sentinels = random.choice((0, -999, 9999), hit.sum())
        return _changed(life, hit, column, np.where(random.random(hit.sum()) < 0.5, spikes, sentinels))

    def replaced(life: Life, random: np.random.Generator) -> Life:
        offset = life.values[recent, column] + random.choice((-3, 3)) * deviation
        cycle = int(life.cycles[recent][0])
        return replace(_changed(life, recent, column, offset), replacements=((name, cycle),))

    return {
        "one sensor dead throughout": lambda life, _: _changed(life, slice(None), column, np.nan),
        f"one sensor dead for {RECENT} cycles": lambda life, _: _changed(life, recent, column, np.nan),
        f"one sensor frozen for {RECENT} cycles": lambda life, _: _changed(
            life, recent, column, life.values[recent, column][0]
        ),
        "one sensor with spikes and sentinels in a tenth of its readings": spiking,
        f"one sensor replaced {RECENT} cycles ago, 3 deviations off": replaced,
    }


def cases(spec: ModelSpec) -> dict[str, tuple[float, list[Fault]]]:
    """Each case's highest acceptable RMSE, and its variants: one for each sensor, where it strikes one."""

    def gappy(life: Life, random: np.random.Generator) -> Life:
        return _kept(life, np.append(random.random(len(life.cycles) - 1) >= 0.2, True))

    def in_other_units(life: Life, _: np.random.Generator) -> Life:
        for name, convert in OTHER_UNITS.items():
            column = spec.channels.index(name)
            life = _changed(life, slice(None), column, convert(life.values[:, column]))
        return life

    late = slice(-JOINED, None)
    by_sensor = [_of_one_sensor(spec, name) for name in spec.sensors]
    return {
        **{case: (11, [faults[case] for faults in by_sensor]) for case in by_sensor[0]},
        "a fifth of the cycles missing": (12, [gappy]),
        "a counter that starts at 14,000": (13, [lambda life, _: _recounted(life, 14_000)]),
        "three sensors in the wrong unit": (13, [in_other_units]),
        f"first seen {JOINED} cycles ago": (16, [lambda life, _: _kept(life, late)]),
        "the same, with its counter starting at 1": (18, [lambda life, _: _recounted(_kept(life, late), 1)]),
    }
