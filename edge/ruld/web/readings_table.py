"""A stretch of a life as a table: each reading, with what was published of it."""

from typing import NamedTuple

import numpy as np

from ruld.domain.estimates import Estimate
from ruld.domain.levels import LEVELS
from ruld.domain.readings import ChannelMap
from ruld.views.story import Story
from ruld.views.track_record import levels_at
from ruld.web.zoom import Zoom

ROWS = 100


class Row(NamedTuple):
    cycle: int
    time: float
    level: str
    estimate: Estimate | None
    sensors: list[str]


class Table(NamedTuple):
    rows: list[Row]  # newest first
    sensors: list[str]
    offset: int
    total: int
    limit: int = ROWS


def readings_table(story: Story, zoom: Zoom, offset: int) -> Table:
    """The sensors are those that the charts show, with their values as they were sent."""
    life, offset = zoom.life, min(offset, (len(zoom) - 1) // ROWS * ROWS)
    rows = np.arange(max(zoom.stop - offset - ROWS, zoom.start), zoom.stop - offset)
    sensors = story.trends(life, rows[-1:]).sensors
    values = ChannelMap([each.sensor for each in sensors]).matrix(life.readings_at(rows)).tolist()
    found = map(
        Row,
        life.counters.at(rows).tolist(),
        life.times_at(rows).tolist(),
        [LEVELS[level] for level in levels_at(rows, life.alerts)],
        life.estimates_at(rows),
        [[f"{value:.6g}" if value == value else "" for value in row] for row in values],
    )
    return Table(list(found)[::-1], [each.label for each in sensors], offset, len(zoom))
