"""`[learn]`: has another process learn a model for each engine that fits none, so the loop never waits."""

import logging
import queue
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Mapping

import msgspec

from ruld.config import Settings
from ruld.daemon.processor import Processor
from ruld.daemon.reload import Reloader
from ruld.domain.estimates import Estimate, Recorded
from ruld.model.catalog import NO_MODEL, Catalog
from ruld.watching.requests import Answer, Request, Wanted

log = logging.getLogger(__name__)

PROGRAM = (sys.executable, "-m", "ruld.training.first_readings")
CHECK_SECONDS, RETRY_SECONDS, MOST_SECONDS = 1.0, 600.0, 3600.0
MOST_AT_ONCE, MOST_MODELS = 32, 256  # engines


class Learning:
    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._answers: queue.SimpleQueue[list[Answer]] = queue.SimpleQueue()
        self._process: subprocess.Popen[bytes] | None = None
        self._asked: dict[str, tuple[Wanted, float]] = {}  # with the time of its newest reading then
        self._waits: dict[str, float] = {}  # seconds of readings, before it is asked for again
        self._listed: Collection[str] = ()
        self._next_check, self._is_full = 0.0, False

    def step(self, processor: Processor, reloader: Reloader) -> None:
        settings, catalog = reloader.model.settings, reloader.model.catalog
        if not self._answers.empty():
            if learnt := self._conclude(self._answers.get()):
                reloader.follow_learnt(processor, learnt)
        elif settings.is_learning and time.monotonic() >= self._next_check:
            self._next_check = time.monotonic() + CHECK_SECONDS
            if self._drop_forgotten(catalog, processor.versions()):
                reloader.follow_learnt(processor)
            elif self._process is None:
                self._ask(settings, catalog, processor)

    def close(self) -> None:
        if self._process:
            self._process.kill()

    def _drop_forgotten(self, catalog: Catalog, listed: Collection[str]) -> bool:
        """Another machine may take the id of one that was forgotten or renamed."""
        gone, self._listed = {engine for engine in self._listed if engine not in listed}, listed
        for engine in gone:
            self._waits.pop(engine, None)
            self._asked.pop(engine, None)
        folders = [kind.path for kind in catalog.kinds.values() if kind.is_learnt and kind.engines & gone]
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
        return bool(folders)

    def _ask(self, settings: Settings, catalog: Catalog, processor: Processor) -> None:
        """An engine that has a learnt model is asked for too, since it may have begun to send a channel."""
        learnt = [kind for kind in catalog.kinds.values() if kind.is_learnt]
        models = {bundle.name for kind in learnt for bundle in kind.parts.values()}
        newest = {
            view.engine: view.last_seen
            for view in processor.views()
            if view.last_seen
            and view.estimate
            and (view.estimate.model in models or _fits_none(view.estimate))
        }
        if wanted := self._wanted(settings, {engine for kind in learnt for engine in kind.engines}, newest):
            self._asked |= {each.engine: (each, newest[each.engine]) for each in wanted}
            self._start(Request(str(settings.state_dir), wanted))

    def _wanted(self, settings: Settings, learnt: set[str], engines: Mapping[str, float]) -> list[Wanted]:
        due = []
        for engine, newest in engines.items():
            if learn := settings.of_engine(engine).learn:
                wanted = Wanted(engine, learn.after, tuple(learn.settings or ()))
                before, then = self._asked.get(engine, (None, 0))
                if wanted != before or abs(newest - then) >= self._waits.get(engine, 0):
                    due.append(wanted)
        room, new = max(MOST_MODELS - len(learnt), 0), [each for each in due if each.engine not in learnt]
        if new and not room and not self._is_full:
            self._is_full = True
            log.warning(
                "[learn] has made its %d models: `ruld train` makes one for many engines", MOST_MODELS
            )
        return [*new[:room], *(each for each in due if each.engine in learnt)][:MOST_AT_ONCE]

    def _start(self, request: Request) -> None:
        def finish(process: subprocess.Popen[bytes]) -> None:
            try:
                output = process.communicate(msgspec.json.encode(request), MOST_SECONDS)[0]
            except subprocess.TimeoutExpired:
                process.kill()
                output = process.communicate()[0]
            lines = output.split(b"\n")[:-1]
            self._answers.put([msgspec.json.decode(line, type=Answer) for line in lines])
            self._wake()

        self._waits |= {each.engine: RETRY_SECONDS for each in request.engines}  # unless an answer comes
        try:
            self._process = subprocess.Popen(PROGRAM, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except OSError as error:
            log.error("cannot start learning: %s", error)
            return
        threading.Thread(target=finish, args=(self._process,), name="learning", daemon=True).start()

    def _conclude(self, answers: list[Answer]) -> list[str]:
        if self._process and self._process.returncode:
            log.error("learning ended with status %d, and will be tried again", self._process.returncode)
        self._process = None
        for answer in answers:
            self._waits[answer.engine] = answer.wait
            if answer.report:
                log.info("learnt what is normal for %s:\n  %s", answer.engine, "\n  ".join(answer.report))
            elif answer.problem:
                log.warning("cannot learn what is normal for %s yet: %s", answer.engine, answer.problem)
        return [answer.engine for answer in answers if answer.report]


def _fits_none(estimate: Estimate) -> bool:
    return isinstance(estimate, Recorded) and estimate.reason == NO_MODEL
