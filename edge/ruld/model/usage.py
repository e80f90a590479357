"""An engine's own pace: the days that a cycle takes, and the cycles between its readings.

Days and cycles are summed with weights that fade twice over. That follows a change of rate within about two
weeks, and moves little as the weekends come and go. Only the readings' own times count, so neither
a backlog nor the time of asking changes anything.
"""

from math import log

import numpy as np

from ruld.domain.readings import DAY
from ruld.model.packing import Packing

FADING_DAYS = 4
QUICKEST_FADING = 1 / 8  # a reading; an engine that is seldom used is judged on its last 16 or so
LONGEST_WEEKEND = 8  # days; an engine may run only once a week
LAY_UP = 6  # times the usual wait
FEWEST_STEPS = 3
FADES = np.array((1, 1, 0), np.float32)  # days and cycles do, and the count of steps does not
LONGER = 1.5  # times the usual step: cycles are missing
USUAL_STEPS = 4  # the usual step is the shortest of so many

MEMORY_FIELDS: list[tuple[str, type, tuple[int, ...]]] = [
    ("last_timed", np.float64, (2,)),  # the time and the cycle, or zeros
    ("waits", np.float32, (2,)),
    ("laid_up", np.bool_, ()),
    ("use", np.float32, (3,)),
    ("recent_use", np.float32, (2,)),
    ("skipped", np.int64, (USUAL_STEPS,)),
]


def days_per_cycle(packing: Packing, memory: np.ndarray, cycles: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For packed rows, whose `times` are NaN where they are not known. NaN until there is a rate."""
    untimed = ~(times > 0)[:, None]
    now = np.empty((len(times), 2))
    now[:, 0], now[:, 1] = times, cycles
    now[untimed[:, 0]] = 0
    before = packing.scan(memory["last_timed"], untimed, now)[0][packing.previous]
    days, steps = (now[:, 0] - before[:, 0]) / DAY, np.maximum(now[:, 1] - before[:, 1], 1)
    counted = (before[:, 0] > 0) & (days >= 0)

    # The usual wait is a geometric mean, which a lay-up hardly moves.
    wait, add = np.log(np.maximum(days / steps, 1 / DAY)), np.empty((len(times), 3), np.float32)
    add[:, 0], add[:, 1] = wait * counted, counted
    trace, _ = packing.scan(memory["waits"], 1 - QUICKEST_FADING * add[:, 1:2], add[:, :2])
    logs, weight = trace[packing.previous].T
    laid_up = counted & (days > LONGEST_WEEKEND) & ((wait - log(LAY_UP)) * weight >= logs)
    # What seemed a lay-up may have been an outage, whose untimed backlog then falls into the next step.
    resuming = packing.scan(memory["laid_up"], untimed[:, 0], laid_up)[0][packing.previous]
    counted &= ~(laid_up | resuming)

    add[:, 0], add[:, 1], add[:, 2] = days * counted, steps * counted, counted
    share = np.minimum(add[:, :1] / FADING_DAYS, QUICKEST_FADING)
    use = packing.scan(memory["use"], 1 - share * FADES, add)[1]
    recent = packing.scan(memory["recent_use"], 1 - share, share * use[:, :2])[1]
    known = (use[:, 2] >= FEWEST_STEPS) & (recent[:, 1] > 0)
    return np.divide(recent[:, 0], recent[:, 1], out=np.full(len(times), np.nan), where=known)


def days_left(cycles_left: np.ndarray, days_per_cycle: np.ndarray) -> np.ndarray:
    return (cycles_left * days_per_cycle[:, None]).round(2)


def after_gap(packing: Packing, memory: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Whether each row, `steps` cycles after the one before, came later than its life's last few did."""
    skipped = least = steps - 1
    if not skipped.any() and not memory["skipped"][packing.slots].any():
        return np.zeros(len(steps), bool)
    for back in range(USUAL_STEPS):
        skipped = packing.shift(memory["skipped"][:, back], skipped)
        least = np.minimum(least, skipped)
    return steps > LONGER * (least + 1)
