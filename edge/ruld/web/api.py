"""The views as JSON and CSV, for programs. All of it is read-only."""

from typing import Any

import msgspec
from flask import Blueprint, Response

from ruld.views.documents import as_csv, as_document
from ruld.views.pacing import sparing_memory
from ruld.views.worklist import Selection
from ruld.web import context
from ruld.web.context import Chapter, chosen, daemon

PAGE = 100
PATHS = "The API has engines, engines/<id>, track-record and gateway."

routes = Blueprint("api", __name__)


@routes.get("/api/gateway")
def gateway() -> Response:
    return json(daemon().source.gateway())


@routes.get("/api/engines")
def engines() -> Response:
    selection, worklist = chosen(Selection), daemon().overview.worklist.get()
    page, more = _paged(worklist.select(selection), selection)
    more |= {"counts": worklist.counts, "kinds": worklist.kinds, "restoring": not daemon().source.restored}
    return json({"engines": [as_document(each) for each in page], **more})


@routes.get("/api/engines/")
@routes.get("/api/engines/<name>")
def engine(name: str = "") -> Response:
    asked = chosen(Chapter)
    with sparing_memory(), daemon().overview.story(name or asked.id, asked.component, asked.life) as story:
        return json(story.document(asked.life))


@routes.get("/api/track-record")
def track_record() -> Response:
    selection = chosen(Selection)
    record, scores = daemon().overview.track.latest(context.SCORING_PATIENCE)
    page, more = _paged(scores, selection)
    return json({**msgspec.structs.asdict(record), "scores": page, **more})


@routes.get("/engines.csv")
def spreadsheet() -> Response:
    selection, worklist = chosen(Selection), daemon().overview.worklist.get()
    with sparing_memory():
        table = as_csv(worklist.select(selection))
    saved_as = {"Content-Disposition": 'attachment; filename="engines.csv"'}
    return Response(table, mimetype="text/csv", headers=saved_as)


def json(document: object) -> Response:
    return Response(msgspec.json.encode(document), mimetype="application/json")


def _paged(everything: list[Any], selection: Selection) -> tuple[list[Any], dict[str, Any]]:
    end = selection.offset + (selection.limit or PAGE)
    following = end if end < len(everything) else None
    return everything[selection.offset : end], {"total": len(everything), "next_offset": following}
