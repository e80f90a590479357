"""Simulated machines: one that runs all year under changing load and weather, and a filter that clogs."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

START = datetime(2025, 1, 1)
SETTINGS, SENSORS = ("load", "ambient"), ("bearing_temp", "winding_temp", "oil_temp", "vibration")
DAY = (pl.col("time") - START).dt.total_hours() / 24


def wandering(random, count, half_life):
    """Of one deviation."""
    weights = 0.5 ** (np.arange(10 * half_life) / half_life)
    noise = random.standard_normal(count + len(weights) - 1)
    return np.convolve(noise, weights / np.linalg.norm(weights), "valid")


def machine(engine="M1", days=730, seed=0, warmer=0.0):
    random, hours = np.random.default_rng(seed), np.arange(24 * days)
    count = len(hours)
    load = (60 + 15 * np.sin(hours * np.pi / 12) + 12 * wandering(random, count, 12)).clip(10, 100)
    ambient = 12 - 9 * np.cos(hours * np.pi / 4383) + 3 * wandering(random, count, 48)
    heat = np.convolve(np.r_[[load[0]] * 11, load], 0.7 ** np.arange(12) * 0.3, "valid")  # it lags the load
    draught = wandering(random, count, 24)  # which nobody measures

    def own(size):
        return size * (random.standard_normal(count) + 0.3 * wandering(random, count, 48))

    columns = {
        "engine": engine,
        "cycle": hours + 1,
        "time": [START + timedelta(hours=hour) for hour in hours.tolist()],
        "load": load,
        "ambient": ambient,
        "bearing_temp": 20 + warmer + ambient + 0.4 * heat + draught + own(0.6),
        "winding_temp": 25 + ambient + 0.006 * heat**2 + draught + own(0.8),
        "oil_temp": 30 + 0.5 * ambient + 0.2 * heat + 0.7 * draught + own(0.4),
        "vibration": 1 + load / 50 + own(0.05),
    }
    return pl.DataFrame(columns).with_columns(pl.col(pl.Float64).round(3))


def with_fault(table, size, start, days=0.01, sensors=("bearing_temp",)):
    """The sensors rise by `size` over so many days, and stay there."""
    return table.with_columns(pl.col(*sensors) + size * ((DAY - start) / days).clip(0, 1))


def with_event(table, kind, day):
    return table.with_columns(event=pl.when(DAY.eq(day)).then(pl.lit(kind)))


def clogging(engine, length, power=2.0, seed=0, flow=False):
    """A filter whose drop reaches 600 in its last cycle; with `flow`, only at the highest flow."""
    random, cycles = np.random.default_rng(seed), np.arange(length) + 1
    drop = 100 + 500 * (cycles / length) ** power + random.normal(0, 4, length)
    table = pl.DataFrame({"engine": str(engine), "cycle": cycles, "drop": drop})
    flows = random.choice((50.0, 80.0, 100.0), length)
    return table.with_columns(flow=flows, drop=drop + 3 * (flows - 100)) if flow else table
