"""The page's and the API's paths: each finds its data once, and gives it as HTML, JSON or CSV."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from http import HTTPStatus
from importlib.resources import files
from typing import Any

import msgspec

from ruld.alerts.urgency import Assessment
from ruld.config import Settings
from ruld.errors import UserError
from ruld.store.journal import JournalReader
from ruld.web.history import EngineHistory, listed_story
from ruld.web.pacing import Paced, sparing_memory
from ruld.web.pages import Visit
from ruld.web.responses import JSON, Problem, Response
from ruld.web.source import Source
from ruld.web.track_record import TrackKeeper
from ruld.web.worklist import Selection, Worklist, as_csv, as_document, assessed
from ruld.wire.topics import Topics

API_PAGE = 100
SCORING_PATIENCE = 2.0  # seconds, where the track record is what was asked for
STATIC = {
    "/static/page.css": "text/css; charset=utf-8",
    "/static/page.js": "text/javascript; charset=utf-8",
    "/static/icon.svg": "image/svg+xml",
}


class _Asked(msgspec.Struct):
    id: str = ""  # for the ids `.` and `..`, which no path can hold
    life: int | None = None


class Site:
    def __init__(self, settings: Settings, source: Source, track: TrackKeeper) -> None:
        self._settings, self._source, self._track = settings, source, track
        self._cycle_topic = Topics(settings.topics, settings.instance).patterns["cycle"]
        self._worklist = Paced(lambda: Worklist(source.views(), self._heard_since()))

    def answer(self, path: str, query: dict[str, str]) -> Response:
        if path in STATIC:
            return Response([files("ruld.web").joinpath(path[1:]).read_bytes()], STATIC[path])
        is_api = path.startswith("/api/")
        try:
            with sparing_memory() if "/engines/" in path or path.endswith(".csv") else nullcontext():
                return self._api(path, query) if is_api else self._page(path, query)
        except Problem as problem:
            status, message = problem.status, str(problem)
        except msgspec.ValidationError as error:
            status, message = HTTPStatus.BAD_REQUEST, str(error).replace(" - at `$.", ", for `")
        except UserError as error:
            status, message = HTTPStatus.SERVICE_UNAVAILABLE, str(error)
        if is_api:
            return _json({"error": message}, status)
        return Visit(path, self._source.gateway()).problem(status, message)

    def _api(self, path: str, query: dict[str, str]) -> Response:
        if path == "/api/gateway":
            return _json(self._source.gateway())
        if path.startswith("/api/engines/"):
            asked = msgspec.convert(query, _Asked, strict=False)
            with self._history(path.removeprefix("/api/engines/") or asked.id, asked.life) as history:
                return _json(history.document(self._source.spec, asked.life))
        selection = msgspec.convert(query, Selection, strict=False)
        if path == "/api/engines":
            worklist = self._worklist.get()
            page, more = _paged(worklist.select(selection), selection)
            more |= {"counts": worklist.counts, "restoring": not self._source.restored}
            return _json({"engines": [as_document(each) for each in page], **more})
        if path == "/api/track-record":
            record, scores = self._track.latest(SCORING_PATIENCE)
            page, more = _paged(scores, selection)
            return _json({**msgspec.structs.asdict(record), "scores": page, **more})
        raise Problem(HTTPStatus.NOT_FOUND, "The API has engines, engines/<id>, track-record and gateway.")

    def _page(self, path: str, query: dict[str, str]) -> Response:
        gateway, spec = self._source.gateway(), self._source.spec
        if path.startswith("/engines/"):
            visit, asked = Visit(path, gateway), msgspec.convert(query, _Asked, strict=False)
            with self._history(path.removeprefix("/engines/") or asked.id, asked.life) as history:
                return visit.engine(history, spec, asked.life)
        selection = msgspec.convert(query, Selection, strict=False)
        if path == "/":
            # Paced already, so no part of this visit's cost.
            worklist, (record, _) = self._worklist.get(), self._track.latest(patience=0.03)
            return Visit(path, gateway).fleet(worklist, selection, record, self._cycle_topic)
        if path == "/track-record":
            record, scores = self._track.latest(SCORING_PATIENCE)
            return Visit(path, gateway).track(record, scores, selection, spec)
        if path == "/engines.csv":
            saved_as = [("Content-Disposition", 'attachment; filename="engines.csv"')]
            table = as_csv(self._worklist.get().select(selection))
            return Response([table], "text/csv; charset=utf-8", headers=saved_as)
        raise Problem(HTTPStatus.NOT_FOUND, "There is no such page.")

    @contextmanager
    def _history(self, engine: str, life: int | None) -> Iterator[EngineHistory]:
        with JournalReader(self._settings.state_dir) as journal:
            story = listed_story(journal, engine)
            if story is None:
                raise Problem(HTTPStatus.NOT_FOUND, f"This gateway has no engine {engine!r}.")
            if life is not None and all(each.number != life for each in story.lives):
                raise Problem(HTTPStatus.NOT_FOUND, f"The journal has no life {life} of engine {engine!r}.")
            yield EngineHistory(story, self._assessment(engine), self._track.scores_of(story, journal))

    def _assessment(self, engine: str) -> Assessment | None:
        """Not from the worklist, which may be older than the journal."""
        view = next((view for view in self._source.views() if view.engine == engine), None)
        return None if view is None else assessed(view, self._heard_since())

    def _heard_since(self) -> float:
        return time.time() - self._settings.alerts.silent_after()


def _paged(everything: list[Any], selection: Selection) -> tuple[list[Any], dict[str, Any]]:
    end = selection.offset + (selection.limit or API_PAGE)
    following = end if end < len(everything) else None
    return everything[selection.offset : end], {"total": len(everything), "next_offset": following}


def _json(document: object, status: HTTPStatus = HTTPStatus.OK) -> Response:
    return Response([msgspec.json.encode(document)], JSON, status)
