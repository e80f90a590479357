"""Learns engines' models from their first readings in a journal. The daemon runs this as a program.

It reads a `Request` on standard input, and writes one `Answer` a line.
"""

import logging
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
import polars as pl

from ruld.domain.channels import ChannelIndex
from ruld.errors import UserError
from ruld.model.catalog import LEARNT, learnt_folder, write_members
from ruld.store.journal import JournalReader
from ruld.tables import History, Layout, read_history
from ruld.tables.exporting import export_tables
from ruld.training import health
from ruld.watching.history import HOUR
from ruld.watching.learn import learn_bundle
from ruld.watching.requests import Answer, Request, Wanted

LONGEST_STEP = 0.1  # of the time to learn from; a clock that leaps, or a long stop, counts for no more
NICENESS = 15


def learn_engine(state_dir: Path, wanted: Wanted) -> Answer:
    """Where the first stretch has too few healthy readings, one twice as long is tried, and so on."""
    with JournalReader(state_dir) as journal:
        table = pl.concat(export_tables(journal, [wanted.engine]))
    history = read_history(table, Layout(none_failed=True))
    times = np.concatenate([life.times for life in history.lives if life.times is not None])
    longest = max(LONGEST_STEP * wanted.after, HOUR)
    elapsed = np.nan_to_num(np.diff(times, prepend=times[0])).clip(0, longest).cumsum()
    span, problem = wanted.after, None
    while span <= elapsed[-1]:
        try:
            return _learn(state_dir / LEARNT, wanted, history, int(elapsed.searchsorted(span)))
        except UserError as error:
            span, problem = 2 * span, str(error)
    return Answer(wanted.engine, wait=float(span - elapsed[-1]), problem=problem)


def _learn(models: Path, wanted: Wanted, history: History, count: int) -> Answer:
    """From the first `count` readings. The folder appears whole, or not at all."""
    [lives] = health.machines(history, health.run_ups(history)).values()
    starts = np.cumsum([0, *(len(life.cycles) for life in lives)])
    lives = [life.head(count - start) for life, start in zip(lives, starts, strict=False) if start < count]
    index = ChannelIndex(history.channels)
    settings = [history.channels[at] for at in sorted(index.found(wanted.settings))]
    models.mkdir(exist_ok=True)
    with TemporaryDirectory(prefix=".new-", dir=models) as temporary:
        folder = Path(temporary, "model")
        learnt = learn_bundle(folder, history.channels, {wanted.engine: lives}, settings)
        write_members(folder, [wanted.engine], history.channels)
        folder.rename(models / learnt_folder(wanted.engine))
    return Answer(wanted.engine, report=[f"{heading} {text}".strip() for heading, text in learnt.lines()])


def main() -> None:
    os.nice(NICENESS)
    logging.disable(logging.WARNING)  # the daemon has said what is wrong with these readings
    request = msgspec.json.decode(sys.stdin.buffer.read(), type=Request)
    for wanted in request.engines:
        try:
            answer = learn_engine(Path(request.state_dir), wanted)
        except (UserError, OSError) as error:
            answer = Answer(wanted.engine, wait=LONGEST_STEP * wanted.after, problem=str(error))
        print(msgspec.json.encode(answer).decode(), flush=True)


if __name__ == "__main__":
    main()
