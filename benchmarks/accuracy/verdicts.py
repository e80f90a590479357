"""Whether `train`'s verdict holds: it is given a few machines, and then scored on others beside age alone."""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.accuracy import datasets, equipment, rivals
from benchmarks.accuracy.measured import Scores, trained_scores
from benchmarks.accuracy.workshop import Workshop

NOISE_SENSORS = 12
OTHERS = 60  # machines, at most


def small_draw(data: Path, name: str, count: int, seed: int, workshop: Workshop) -> Scores:
    whole = equipment.split(data, name, 0)
    failed = equipment.plain_table(data, name).filter(outcome="failed")
    return _judged(name, failed, whole.cap, count, seed, workshop)


def pure_noise(count: int, seed: int, workshop: Workshop) -> Scores:
    """Half of the sensors are white noise. The others wander, which is easier to mistake for wear."""
    random, lives = np.random.default_rng(seed), []
    for engine, length in enumerate(np.ceil(100 * random.weibull(3, count + OTHERS)).astype(int) + 5):
        noise = random.standard_normal((NOISE_SENSORS, length))
        noise[::2] = noise[::2].cumsum(axis=1)
        keys = {"engine": str(engine), "cycle": np.arange(length) + 1, "outcome": "failed"}
        lives.append(pl.DataFrame(keys | {f"noise_{at}": each for at, each in enumerate(noise)}))
    return _judged("noise", pl.concat(lives), 55, count, seed, workshop)


def _judged(name: str, table: pl.DataFrame, cap: int, count: int, seed: int, workshop: Workshop) -> Scores:
    train = datasets.drawn(table, count, seed)
    others = datasets.drawn(table.join(train, "engine", "anti", maintain_order="left"), OTHERS, seed)
    split = equipment.Split(f"{name}-from-{count}-{seed}", train, others, cap, (round(cap / 2),))
    return trained_scores(split, workshop) | {"drawn_from": name, "by_age": rivals.rmse("age", split)}
