"""What the watcher remembers of one machine, and the events that change it.

Each function changes the chosen records of an array in place. A record's size does not grow with history.
"""

import numpy as np

from ruld.model.watcher.tables import ALONE, Profile, View, WatchTables

RECENT, SEASON, FIXED = range(3)  # the baselines
MOST_REPLACEMENTS = 8  # in one life; earlier ones are passed over

NEAR = 0.7  # of its bound: a sensor's baselines stand still, and its episode goes on
CATCH_UP_FROM, CATCH_UP = 0.5, 0.15  # a part that cools: of the bound; of the distance, each period
OVER = 0.5  # of a departure that passed its bound: the rest is only the means' lag
COOL = 0.7  # of the bound, below the learnt normal
RECOVERY = 4  # periods
SPIKE_PERIODS, FEWEST_SPIKES, SPIKE_MARGIN = 8, 3, 3  # that spikes are counted over; spikes; times training's
NOISE_SHARE = 0.035  # by which a period moves the roughness: a half-life of 20
QUIETEST, NOISIEST = 0.8, 4.0  # times the roughness in training

OF_A_PERIOD = ("sums", "heard", "roughness", "peaks", "spikes")
OF_AN_EPISODE = (*OF_A_PERIOD, "past_spikes", "episode", "first_out", "last_sudden")


def record(tables: WatchTables) -> np.dtype:
    sensors, settings = len(tables.harmless_falls), len(tables.fleet.centres)
    return np.dtype(
        [
            ("machine", np.int64),  # its place among the tables' machines, from 1; 0 for the fleet's profile
            ("readings", np.int64),
            ("last_cycle", np.int64),  # of this life
            ("last_time", np.float64),
            ("replacements", np.int64, (MOST_REPLACEMENTS, 2)),  # cycle and sensor
            ("last_settings", np.float64, (settings,)),
            ("lagged", np.float64, (len(tables.scale.lags), settings)),
            ("last_values", np.float64, (settings + sensors,)),
            ("last_sudden", np.float64, (sensors,)),
            ("means", np.float64, (2, sensors)),
            ("baselines", np.float64, (3, sensors)),
            ("level", np.float64, (sensors,)),  # the fast mean as the period began
            ("noise", np.float64, (2, sensors)),  # the roughness, over that in training
            ("past_spikes", np.float64, (sensors,)),  # a fading count
            # Of the period so far:
            ("sums", np.float64, (sensors,)),
            ("roughness", np.float64, (2, sensors)),
            ("peaks", np.float64, (2, sensors)),  # the largest rise and fall, in bounds
            ("heard", np.int32, (sensors,)),
            ("spikes", np.int32, (sensors,)),
            ("repeats", np.int32, (settings + sensors,)),
            ("settled", np.int32, (sensors,)),  # readings in the fixed baseline; below 0 in a start-up
            ("recovering", np.int8, (sensors,)),  # periods left in which a move back to normal is no fault
            ("episode", np.int8, (sensors,)),  # periods left in it, if no sign comes
            ("first_out", bool, (sensors,)),  # its episode began before any other's
            ("learnt", bool),  # the end of training has passed
            ("trusted", bool),  # an event says that it is healthy, however far it lies from the fleet
        ],
        align=True,
    )


def accept(memory: np.ndarray, at: np.ndarray | int, sensors: np.ndarray | slice = slice(None)) -> None:
    """The next readings of these sensors become their normal."""
    for name in ("settled", "recovering", *OF_AN_EPISODE):
        memory[name][at, ..., sensors] = 0
    memory["trusted"][at] = True


def restart(memory: np.ndarray, at: np.ndarray | int) -> None:
    """Forget the present departure but not the baselines, so that a repair is judged by the state before."""
    recent = memory["baselines"][at, RECENT]
    memory["means"][at], memory["level"][at] = recent[..., None, :], recent
    for name in OF_AN_EPISODE:
        memory[name][at] = 0
    memory["recovering"][at] = RECOVERY


def towards_normal(baselines: np.ndarray, level: np.ndarray) -> np.ndarray:
    """The baselines (..., 3, S), moved as near to the level as they get on their way to the fixed one."""
    fixed = baselines[..., FIXED:, :]
    return np.clip(level[..., None, :], np.minimum(baselines, fixed), np.maximum(baselines, fixed))


def keeps_spiking(tables: WatchTables, memory: np.ndarray, profile: Profile) -> np.ndarray:
    """A fault that comes and goes looks like a glitch each time."""
    usual = profile.spikes * SPIKE_PERIODS * tables.scale.period
    return memory["past_spikes"] > FEWEST_SPIKES + SPIKE_MARGIN * usual


def end_period(tables: WatchTables, memory: np.ndarray, profile: Profile) -> None:
    """Move the baselines of all these records. One whose sensor is near its bound stays where it is."""
    scale, harmless = tables.scale, tables.harmless_falls > 0
    rise, fall = memory["peaks"][:, 0], memory["peaks"][:, 1]
    heard, baselines, settled = memory["heard"], memory["baselines"], memory["settled"]
    peak = np.maximum(rise, tables.fall_weights * fall)
    level = memory["sums"] / np.maximum(heard, 1)
    # The means would take long to forget a large departure that is plainly over.
    bounds = profile.bounds[:, View.FAST].min(axis=1) * memory["noise"][:, ALONE]
    now, before = (np.abs(each - baselines[:, RECENT]) for each in (level, memory["means"][:, 1]))
    over = (heard > 1) & (before > bounds) & (now < OVER * before)
    memory["means"] = np.where(over[:, None], level[:, None], memory["means"])
    lasting = (memory["episode"] > 0) & ((peak > NEAR) | (heard == 0))
    left = np.where(((peak >= 1) | lasting) & ~over, scale.hold + 1, np.maximum(memory["episode"] - 1, 0))
    episode = left > 0
    free = np.where(harmless, rise, peak) <= NEAR

    recovering = memory["recovering"][:, None] > 0
    baselines[:] = np.where(recovering, towards_normal(baselines, memory["means"][:, 0]), baselines)
    steps = level[:, None] - baselines
    shares = 1 - 0.5 ** (heard[:, None] / np.append(scale.baselines, np.inf)[:, None])
    cooled = (harmless & (fall > CATCH_UP_FROM) & (heard > 0))[:, None] & (steps < 0)
    cooled[:, FIXED] = False
    shares = np.where(cooled, CATCH_UP, shares) * free[:, None]

    settling = (settled < scale.settling) & ~episode
    first = settling & (settled <= 0) & (heard > 0)
    settled += heard * settling
    shares = np.where(settling[:, None], (heard / np.maximum(settled, 1))[:, None], shares)
    baselines += np.where(first[:, None], 1, shares) * steps
    memory["means"] = np.where(first[:, None], baselines[:, FIXED:], memory["means"])
    # A machine that begins unlike any healthy one may be worn already, so its normal stays within theirs.
    doubted = (settling & ~memory["trusted"][:, None])[:, None]
    baselines[:] = np.where(doubted, baselines.clip(*tables.usual_offsets), baselines)

    noise, calm = memory["noise"], ~episode.any(axis=1, keepdims=True) & ~first
    rough = memory["roughness"] / np.maximum(heard, 1)[:, None] / profile.roughness
    share = np.where(settling, heard / (settled.clip(0) + scale.slow), heard / scale.period * NOISE_SHARE)
    noise += (share * calm)[:, None] * (np.minimum(rough, 3 * noise) - noise)
    noise.clip(QUIETEST, NOISIEST, out=noise)

    # A part that has run cool may warm to its normal again.
    cool = harmless & (
        baselines[:, FIXED] - baselines[:, RECENT] > COOL * profile.bounds[:, View.SLOW, ALONE]
    )
    memory["recovering"] = np.where(
        episode | cool, RECOVERY, np.maximum(memory["recovering"] - (heard > 0), 0)
    )
    memory["past_spikes"] = memory["past_spikes"] * (1 - 1 / SPIKE_PERIODS) + memory["spikes"]
    was_calm = ~memory["episode"].any(axis=1, keepdims=True)
    memory["first_out"] = episode & (memory["first_out"] | was_calm)
    memory["episode"], memory["level"] = left, memory["means"][:, 0]
    for name in OF_A_PERIOD:
        memory[name] = 0
