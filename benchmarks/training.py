"""How much of a default training is spent inside torch."""

import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from ruld.errors import UserError
from ruld.training.settings import TrainingSettings
from ruld_trainer import pipeline


def torch_share(cmapss: Path | None) -> float:
    """Of the time from reading FD004 to its bundle: the optimiser's steps, without making their batches."""
    if cmapss is None:
        raise UserError("the training row needs NASA's data")
    in_steps = 0.0

    def timed(stream: Iterable[object], stage: str, steps: int) -> Iterator[object]:
        nonlocal in_steps
        for batch in stream:
            handed = time.perf_counter()
            yield batch
            in_steps += (time.perf_counter() - handed) * ("network" in stage)

    settings, start = TrainingSettings(), time.perf_counter()
    with tempfile.TemporaryDirectory() as out:
        pipeline.train(pipeline.plan([cmapss / "train_FD004.txt"], settings), settings, Path(out), timed)
    return in_steps / (time.perf_counter() - start)
