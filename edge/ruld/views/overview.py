"""The way into the views, for a running daemon's page and for `ruld show` alike."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

from ruld.errors import UserError
from ruld.views.journal import Records
from ruld.views.pacing import Paced
from ruld.views.source import Snapshots
from ruld.views.status import Status, assess
from ruld.views.story import Story
from ruld.views.track_keeper import TrackKeeper
from ruld.views.track_record import LifeScore, score
from ruld.views.worklist import Worklist


class NotFound(UserError):
    """No such engine, component or life."""


class Overview:
    def __init__(self, state_dir: Path, source: Snapshots) -> None:
        self._state_dir, self._source = state_dir, source
        self.worklist = Paced(lambda: Worklist(source.views(), time.time()))
        self.track = TrackKeeper(state_dir, source)

    def status(self, engine: str) -> Status | None:
        """Not from the worklist, which may be older than the journal."""
        view = next((view for view in self._source.views() if view.engine == engine), None)
        return None if view is None else assess(view, time.time())

    @contextmanager
    def story(self, engine: str, part: str | None, life: int | None) -> Iterator[Story]:
        """Raises NotFound."""
        with Records(self._state_dir) as records:
            outline, review = self.track.read(records, engine) or (None, None)
            if outline is None or review is None:
                alike = " or ".join(map(repr, get_close_matches(engine, records.engines())))
                raise NotFound(f"There is no engine {engine!r}.{f' Did you mean {alike}?' if alike else ''}")
            if part not in outline.parts:
                raise NotFound(f"Engine {engine!r} has no component {part!r}.")
            models, ended = records.models(), {each.about[1:3]: each for each in review.lives.values()}
            usual = self.track.usual_lives_with(engine, review, models)

            def score_of(life: int) -> LifeScore | None:
                return score(ended[part, life], usual, models) if (part, life) in ended else None

            story = Story(outline, part, self.status(engine), score_of, self._source.specs, models)
            if life is not None and story.life(life) is None:
                raise NotFound(f"The journal has no life {life} of engine {engine!r}.")
            yield story
