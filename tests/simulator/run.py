"""One seed, from its scenario to its verdict."""

import logging
import tempfile
import traceback
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tests.simulator import checks, track_record
from tests.simulator.gateway import Gateway
from tests.simulator.scenario import make_scenario

MEMORY = Path("/dev/shm")  # a disk's sync would take most of the time


@dataclass
class Verdict:
    seed: int
    feed: str
    problems: list[str] = field(default_factory=list)
    endings: list[tuple[bool, str]] = field(default_factory=list)  # whether it is failing, and its last level
    story: list[str] = field(default_factory=list)


def run_seed(seed, lives):
    scenario = make_scenario(seed, lives)
    verdict = Verdict(seed, scenario.feed)
    with tempfile.TemporaryDirectory(dir=MEMORY if MEMORY.is_dir() else None) as folder:
        gateway = Gateway(scenario, Path(folder))
        try:
            with _errors_logged(verdict.problems):
                _judge(gateway, verdict)
        except Exception:
            verdict.problems.append(f"exception: {traceback.format_exc(limit=-3)}")
        finally:
            gateway.stream.journal.close()
    return verdict


def shares(verdicts):
    """Of failing engines that end `critical`, and of healthy ones that end `ok`."""
    counts = Counter(ending for verdict in verdicts for ending in verdict.endings)
    failing, healthy = (
        sum(n for (fails, _), n in counts.items() if fails is wanted) for wanted in (True, False)
    )
    return counts[True, "critical"] / max(failing, 1), counts[False, "ok"] / max(healthy, 1)


def _judge(gateway, verdict):
    scenario, problems, story = gateway.scenario, verdict.problems, verdict.story
    story.append(f"{scenario.feed} every {scenario.period} s, {'live' if scenario.is_live else 'replayed'}")
    for _ in gateway.batches():
        problems += [found for engine in scenario.engines for found in checks.safe(gateway, engine)]
    gateway.settle()
    for engine in scenario.engines:
        lives, alert = checks.stored_lives(gateway, engine), gateway.retained("alert", engine.name)
        verdict.endings.append((engine.is_failing, alert["level"] if alert else "unlisted"))
        problems += checks.safe(gateway, engine)
        problems += checks.nothing_lost(gateway, engine, lives)
        problems += checks.true_lives(gateway, engine, lives)
        problems += track_record.is_true(gateway, engine)
        story += _story_of(gateway, engine, lives, alert)
    story += gateway.story
    problems += checks.survives_a_restart(gateway)
    problems += checks.silence_is_seen(gateway)
    problems += checks.well_formed(gateway)


def _story_of(gateway, engine, lives, alert):
    own = {id(cycle) for cycle in engine.cycles}
    arrived = [each.cycle for each in gateway.arrived if id(each.cycle) in own and each.is_whole]
    arrived = [each for at, each in enumerate(arrived) if not at or each is not arrived[at - 1]]
    yield f"engine {engine.name} is {'failing' if engine.is_failing else 'healthy'}; " + "; ".join(
        engine.story
    )
    yield f"  marks as they came: {checks.spans(each.mark for each in arrived)}"
    if gateway.scenario.feed == "readings":
        yield f"  their counters: {checks.spans(each.counter for each in arrived)}"
    yield f"  journal: {checks.told((life.outcome, marks) for life, marks in lives)}"
    yield f"  alert: {alert and (alert['level'], alert['life'], alert['reason'])}"


@contextmanager
def _errors_logged(problems):
    handler, logger = logging.Handler(logging.ERROR), logging.getLogger("ruld")
    handler.emit = lambda record: problems.append(f"logged: {handler.format(record)[-600:]}")
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
