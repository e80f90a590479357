"""Joins the histories of several files."""

import logging
from dataclasses import replace

import numpy as np

from ruld.domain.channels import ChannelIndex
from ruld.tables.history import History, Life
from ruld.tables.table import listed

log = logging.getLogger(__name__)


def merged(files: list[History]) -> History:
    """One history over the channels of all files. A channel that a file lacks is missing in its lives."""
    channels = list(files[0].channels)
    places = []
    for history in files:
        index = ChannelIndex(channels)
        own: list[int] = []
        for name in history.channels:
            place = index.find(name)
            if (
                place is None
                or place in own
                or (channels[place] != name and channels[place] in history.channels)
            ):
                place = len(channels)
                channels.append(name)
            own.append(place)
        places.append(own)

    lives, lacking = [], []
    for history, own in zip(files, places, strict=True):
        absent = [name for at, name in enumerate(channels) if at not in own and name not in history.ignored]
        lacking += [(life.source, absent) for life in history.lives[:1] if absent]
        sources = [own.index(at) if at in own else -1 for at in range(len(channels))]
        lives += (
            history.lives
            if sources == list(range(len(own)))
            else [_with(life, sources) for life in history.lives]
        )
    for source, absent in lacking[:3]:
        log.warning("%s lacks %s, which another file has", source, listed(absent))
    return replace(
        files[0],
        channels=tuple(channels),
        lives=lives,
        ignored={name: why for each in files for name, why in each.ignored.items() if name not in channels},
        attributes=tuple(name for name in channels if any(name in each.attributes for each in files)),
        texts={code: text for each in files for code, text in each.texts.items()},
        cycle_rule=next((each.cycle_rule for each in files if each.cycle_rule), None),
    )


def without(history: History, reasons: dict[str, str]) -> History:
    """Less these channels."""
    kept = [at for at, name in enumerate(history.channels) if name not in reasons]
    if len(kept) == len(history.channels):
        return history
    channels, lives = (
        tuple(history.channels[at] for at in kept),
        [_with(life, kept) for life in history.lives],
    )
    return replace(history, channels=channels, lives=lives, ignored=history.ignored | reasons)


def _with(life: Life, columns: list[int]) -> Life:
    """With those of its columns, where -1 is one that it lacks."""
    has = np.array(columns) >= 0
    held = None if life.held is None else life.held[:, columns] & has
    return replace(life, values=np.where(has, life.values[:, columns], np.nan), held=held)
