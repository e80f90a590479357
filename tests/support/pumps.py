"""A simulated fleet that has nothing in common with C-MAPSS."""

import numpy as np
import polars as pl

LOADS = np.array((200.0, 450.0, 900.0))
NUMBER = pl.col("pump").str.slice(1).cast(int)
LAST = pl.col("cycle").max().over("pump")


def pump_fleet(count, seed=0):
    """Each pump fails at its last row. `load` sets the regime, `ambient` is noise and `voltage` is dead."""
    random, lives = np.random.default_rng(seed), []
    for pump in range(count):
        length = int(random.integers(60, 140))
        wear = np.exp(-np.arange(length)[::-1] / 25)
        load = random.choice(LOADS, length)
        noise = random.standard_normal((6, length))
        columns = {
            "pump": f"P{pump:03}",
            "cycle": np.arange(length) + 1,
            "load": load + noise[0],
            "ambient": 20 + noise[1],
            "vibration": load / 100 + 0.4 * wear + 0.03 * noise[2],
            "pressure": 1e5 + 900 * load - 9000 * wear + 800 * noise[3],
            "bearing": 40 + load / 20 + 5 * wear + 0.5 * noise[4],
            "current": load / 1e4 + 0.002 * wear + 0.0003 * noise[5],
            "voltage": 400.0,
        }
        lives.append(pl.DataFrame(columns))
    return pl.concat(lives)
