"""Learns engines' models from their first readings in a journal. The daemon runs this as a program.

It reads a `Request` on standard input, and writes one `Answer` a line.
"""

import logging
import os
import sys
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
import polars as pl

from ruld.domain.channels import ChannelIndex
from ruld.domain.levels import ON_ANOMALY
from ruld.errors import UserError
from ruld.model.backends.cpu import CpuBackend
from ruld.model.bundle import Bundle
from ruld.model.catalog import LEARNT, learnt_folder, read_kind, write_members
from ruld.model.estimator import Estimator
from ruld.store.journal import JournalReader
from ruld.tables import History, Layout, estimate_lives, read_history
from ruld.tables.exporting import export_tables
from ruld.training import health
from ruld.watching.columns import MOSTLY_MISSING
from ruld.watching.history import HOUR
from ruld.watching.learn import learn_bundle
from ruld.watching.requests import Answer, Request, Wanted

LONGEST_STEP = 0.1  # of the time to learn from; a clock that leaps, or a long stop, counts for no more
LATEST = 50  # readings, which show what an engine sends now
NICENESS = 15


def learn_engine(state_dir: Path, wanted: Wanted) -> Answer:
    """Where the first stretch has too few healthy readings, one twice as long is tried, and so on.

    An engine that has its model is learnt again only if it has begun to send another channel.
    """
    folder, soon = state_dir / LEARNT / learnt_folder(wanted.engine), LONGEST_STEP * wanted.after
    before = read_kind("", folder)
    with JournalReader(state_dir) as journal:
        new = _new_channels(journal, wanted.engine, before.channels) if before.parts else []
        if folder.exists() and not new:
            return Answer(wanted.engine, wait=soon)
        table = pl.concat(export_tables(journal, [wanted.engine]))
    history = read_history(table, Layout(none_failed=True))
    start = _quiet_since(table, history, before.parts[None], new) if new else 0
    times = np.concatenate([life.times for life in history.lives if life.times is not None])[start:]
    elapsed = np.nan_to_num(np.diff(times, prepend=times[0])).clip(0, max(soon, HOUR)).cumsum()
    span, problem = wanted.after, None
    while span <= elapsed[-1]:
        try:
            return _learn(folder, wanted, history, start, start + int(elapsed.searchsorted(span)))
        except UserError as error:
            span, problem = 2 * span, str(error)
    return Answer(wanted.engine, wait=float(span - elapsed[-1]), problem=problem)


def _new_channels(journal: JournalReader, engine: str, known: Sequence[str]) -> list[str]:
    """Those that most of its latest readings have, and that its model was not offered."""
    story, index = journal.story(engine), ChannelIndex(known)
    readings = story.lives[-1].readings_at(slice(-LATEST, None)) if story else []
    counts = Counter(name for reading in readings for name in reading.names)
    return [name for name, count in counts.items() if 2 * count > len(readings) and index.find(name) is None]


def _quiet_since(table: pl.DataFrame, history: History, model: Bundle, new: Sequence[str]) -> int:
    """The row from which the new channels come and the old model gives no warning. A fault is not learnt."""
    columns = sorted(ChannelIndex(history.channels).found(new))
    heard = np.concatenate([np.isfinite(life.values[:, columns]).any(axis=1) for life in history.lives])
    lives = read_history(table, Layout(), model.spec).lives
    warns = (
        estimate_lives(lives, Estimator(model.spec, CpuBackend(model).infer)).anomaly >= ON_ANOMALY.warning
    )
    return int(np.flatnonzero(warns).max(initial=heard.argmax() if heard.any() else len(heard) - 1))


def _learn(folder: Path, wanted: Wanted, history: History, start: int, stop: int) -> Answer:
    """From these rows. The folder appears whole, or not at all."""
    [lives] = health.machines(history, health.run_ups(history)).values()
    firsts = np.cumsum([0, *(len(life.cycles) for life in lives)])
    lives = [
        life.take(slice(max(start - first, 0), stop - first))
        for life, (first, end) in zip(lives, pairwise(firsts), strict=True)
        if first < stop and end > start
    ]
    index = ChannelIndex(history.channels)
    settings = [history.channels[at] for at in sorted(index.found(wanted.settings))]
    folder.parent.mkdir(exist_ok=True)
    with TemporaryDirectory(prefix=".new-", dir=folder.parent) as temporary:
        model = Path(temporary, "model")
        learnt = learn_bundle(model, history.channels, {wanted.engine: lives}, settings)
        offered = [name for name in history.channels if learnt.dropped.get(name) != MOSTLY_MISSING]
        write_members(model, [wanted.engine], offered)
        if folder.exists():
            folder.rename(Path(temporary, "replaced"))
        model.rename(folder)
    report = [f"{heading} {text}".strip() for heading, text in learnt.lines()]
    return Answer(wanted.engine, report, wait=LONGEST_STEP * wanted.after)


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
