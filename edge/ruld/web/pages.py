"""The pages: the fleet, one engine, and the track record."""

import time
from functools import partial
from typing import Any

import numpy as np
from flask import Blueprint, current_app, g, render_template, request, session
from msgspec.structs import replace

from ruld.domain.channels import label
from ruld.errors import UserError
from ruld.views.pacing import Stopwatch, sparing_memory
from ruld.views.story import Story
from ruld.views.worklist import Selection, horizons_of
from ruld.web import context
from ruld.web.charts import LifeCharts
from ruld.web.context import Chapter, chosen, daemon, engine_path, root, with_query
from ruld.web.entry_form import KINDS, WHOLE_MACHINE, EntryForm
from ruld.web.readings_table import readings_table
from ruld.web.zoom import Zoom
from ruld.wire.topics import Topics

FEW_ROWS, PAGE_ROWS, MOST_ROWS = 40, 50, 1000
# Of a core, for each open page, which is told to wait accordingly. Less while messages are waiting.
PAGE_SHARE, SHARE_WHILE_BEHIND = 0.004, 0.0005
LONGEST_WAIT = 120  # seconds
SHORT_WAIT = 0.03  # for a small fleet's track record. A large one's comes with the page's next update.

routes = Blueprint("pages", __name__)


@routes.record_once
def _compile_templates(state: Any) -> None:
    """Now, so that it is no part of a visit's cost."""
    for name in ("frame", "parts", "fleet", "record"):
        state.app.jinja_env.get_template(f"{name}.html")


@routes.get("/")
def fleet() -> str:
    selection, overview, settings = chosen(Selection), daemon().overview, daemon().settings
    worklist = overview.worklist.get()
    record, _ = overview.track.latest(patience=SHORT_WAIT if len(worklist.engines) <= MOST_ROWS else 0)
    g.stopwatch = Stopwatch()  # those two are paced already
    rows, paging = _paged(worklist.select(selection), selection)
    estimates = [each.estimate for each in rows if each.estimate]
    figures = ("rul", "days_left", "anomaly")
    return render(
        "fleet",
        worklist=worklist,
        rows=rows,
        has={name: any(getattr(each, name) is not None for each in estimates) for name in figures},
        horizons=horizons_of(rows),
        scale=100 / (max((each.rul_high or 0 for each in estimates), default=0) or 1),
        link=partial(_link, selection),
        record=record,
        cycle_topic=Topics(settings.topics, settings.instance).patterns["cycle"],
        **paging,
    )


@routes.get("/engines/")
@routes.get("/engines/<name>")
def engine(name: str = "") -> str:
    asked = chosen(Chapter)
    return engine_page(name or asked.id, asked)


@routes.get("/track-record")
def track_record() -> str:
    selection = chosen(Selection)
    record, scores = daemon().overview.track.latest(context.SCORING_PATIENCE)
    g.stopwatch = Stopwatch()
    rows, paging = _paged(scores, selection)
    return render("track", record=record, scores=rows, **paging)


def engine_page(name: str, asked: Chapter, form: EntryForm | None = None, problem: str | None = None) -> str:
    """`form` is one that was sent and had that `problem`."""
    for template in ("engine", "entry", "story"):
        current_app.jinja_env.get_template(f"{template}.html")
    g.stopwatch = Stopwatch()
    path = root() + engine_path(name).partition("?")[0]
    with sparing_memory(), daemon().overview.story(name, asked.component, asked.life) as story:
        newest = story.newest_with_readings()
        life = story.life(asked.life) if asked.life else newest
        zoom = life and life.count and Zoom(life, asked.start, asked.end)
        is_drawn = zoom and len(zoom) > 1 and not asked.table  # one reading makes no chart
        most = MOST_ROWS if asked.everything else FEW_ROWS
        entries = story.newest_entries(life, most + 1)
        if signed_in():
            form = form or EntryForm(formdata=None, component=story.part)
        # Only small things go in: a template's values are part of a cycle, and outlive the request.
        return render(
            "engine",
            name=name,
            asked=asked,
            link=lambda **changes: with_query(path, replace(asked, **changes)),
            engine=story.status,
            machine=story.machine,
            retired=story.is_retired,
            anomaly_bound=story.anomaly_bound,
            life=life and story.summary(life),
            newest_life=newest and newest.number,
            lives=[story.summary(each) for each in story.lives[-most:]],
            entries=entries[:most],
            has_more=not asked.everything and max(len(entries), len(story.lives)) > most,
            zoom=zoom and zoom.controls(),
            table=zoom and not is_drawn and readings_table(story, zoom, asked.offset),
            charts=zoom and is_drawn and LifeCharts(story, zoom).all(),
            form=form,
            choices=form and _choices(story),
            problem=problem,
        )


def signed_in() -> str | None:
    token = session.get("token")
    try:
        return daemon().sessions.user(token) if token else None
    except UserError:  # the page can still be read, and signing in says what is wrong with the file of users
        return None


def render(page: str, **values: Any) -> str:
    gateway = daemon().source.gateway()
    user, has_users = signed_in(), daemon().sessions.users.path.exists()
    values |= {"user": user, "has_users": has_users, "is_answer": request.method == "POST"}
    html = render_template(f"{page}.html", page=page, root=root(), gateway=gateway, now=time.time(), **values)
    share = SHARE_WHILE_BEHIND if gateway.backlog else PAGE_SHARE
    wait = min(g.stopwatch.cost() / share, LONGEST_WAIT) if "stopwatch" in g else 0
    return html.replace("<body", f'<body data-refresh="{wait:.1f}"', 1)


def _choices(story: Story) -> dict[str, dict[str, str]]:
    """What the form offers for each of its fields, with the words for it."""
    newest, spec = story.newest_with_readings(), story.spec
    sent = newest.readings_at(np.array([newest.count - 1]))[0].names if newest else ()
    sensors = spec.sensors if spec else sent
    known = daemon().source.components(story.machine.view.kind if story.machine else None)
    parts = {name: name for name in sorted(filter(None, {*story.outline.parts, *known}))}
    return {
        "event": KINDS,
        "component": parts and parts | {WHOLE_MACHINE: "The whole machine"},
        "sensor": {name: label(name, spec.channels if spec else sent) for name in sensors},
    }


def _paged(everything: list[Any], selection: Selection) -> tuple[list[Any], dict[str, Any]]:
    """A page that the list has shrunk away from shows the last one."""
    limit = min(selection.limit or PAGE_ROWS, MOST_ROWS)
    if selection.offset >= len(everything):
        selection = replace(selection, offset=max(len(everything) - 1, 0) // limit * limit)
    rows = everything[selection.offset : selection.offset + limit]
    return rows, {"selection": selection, "limit": limit, "total": len(everything)}


def _link(selection: Selection, path: str = "./", **changes: Any) -> str:
    """The same selection with these changes, from its first row unless they say otherwise."""
    return with_query(path, replace(selection, **{"offset": 0, **changes}))
