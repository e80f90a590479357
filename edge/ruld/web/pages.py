"""The pages' HTML. Every link is relative, so a proxy may put them under any path."""

import time
from functools import partial
from http import HTTPStatus
from inspect import getmodule
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined

from ruld.alerts.scoring import LeadLimits
from ruld.alerts.track import LifeScore, TrackRecord
from ruld.model.spec import ModelSpec
from ruld.web import wording
from ruld.web.charts import LifeCharts
from ruld.web.history import EngineHistory, entries
from ruld.web.pacing import Stopwatch
from ruld.web.responses import HTML, Response
from ruld.web.source import Gateway
from ruld.web.worklist import Selection, Worklist, earliest_failure, horizons_of

PAGE_ROWS, MOST_ROWS, MOST_ENTRIES = 50, 1000, 200
# Of a core, for each open page, which is told to wait accordingly. Less while messages are waiting.
PAGE_SHARE, SHARE_WHILE_BEHIND = 0.005, 0.0005
LONGEST_WAIT = 120  # seconds


def engine_path(engine: str, life: int | None = None) -> str:
    dots = engine in (".", "..")  # a browser would take them for folders
    query = urlencode([(key, value) for key, value in (("id", dots and engine), ("life", life)) if value])
    return f"engines/{'' if dots else quote(engine, safe='')}{query and '?'}{query}"


_templates = Environment(
    loader=PackageLoader("ruld.web"),
    autoescape=True,
    auto_reload=False,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {name: each for name, each in vars(wording).items() if getmodule(each) is wording}
_templates.filters["engine_path"] = engine_path
_templates.globals |= {"OUTCOMES": wording.OUTCOMES, "RESULTS": wording.RESULTS}


class Visit:
    """One request for a page."""

    def __init__(self, path: str, gateway: Gateway) -> None:
        self._root, self._gateway = "../" * (path.count("/") - 1) or "./", gateway
        for name in (
            ("frame", "parts", "engine")
            if path.startswith("/engines/")
            else ("frame", "parts", "fleet", "record")
        ):
            _templates.get_template(f"{name}.html")  # compiled once, and so no part of this visit's cost
        self._stopwatch = Stopwatch()

    def fleet(
        self, worklist: Worklist, selection: Selection, record: TrackRecord, cycle_topic: str
    ) -> Response:
        found = worklist.select(selection)
        rows, paging = _paged(found, selection)
        estimates = [each.estimate for each in rows if each.estimate]
        longest = max((each.rul_high or 0 for each in estimates), default=0)
        return self._render(
            "fleet",
            worklist=worklist,
            rows=rows,
            has={
                name: any(getattr(each, name) is not None for each in estimates)
                for name in ("rul", "days_left", "anomaly")
            },
            horizons=horizons_of(rows),
            scale=100 / (longest or 1),
            link=partial(_link, selection),
            record=record,
            cycle_topic=cycle_topic,
            **paging,
        )

    def engine(self, history: EngineHistory, spec: ModelSpec | None, number: int | None) -> Response:
        newest = next((life.number for life in reversed(history.story.lives) if len(life.cycles)), None)
        life = history.life(number or newest)
        charts = LifeCharts(life) if life and len(life.cycles) else None
        trends = history.trends(life, spec) if life and charts else None
        lives = history.summaries()
        # Only small things go in: a template's values are part of a cycle, and outlive the request.
        return self._render(
            "engine",
            name=history.story.engine,
            engine=history.now,
            earliest=history.now and earliest_failure(history.now),
            life=next((each for each in lives if life and each.number == life.number), None),
            newest_life=newest,
            lives=lives,
            entries=entries(life)[::-1][:MOST_ENTRIES] if life else [],
            remaining=charts and charts.remaining(),
            anomaly=charts and charts.anomaly(),
            trends=trends,
            sensors=[(each, charts.sensor(each)) for each in trends.sensors] if charts and trends else [],
        )

    def track(
        self, record: TrackRecord, scores: list[LifeScore], selection: Selection, spec: ModelSpec | None
    ) -> Response:
        rows, paging = _paged(scores, selection)
        return self._render(
            "track",
            record=record,
            scores=rows,
            leads=spec and LeadLimits.of(spec.degrading_below, spec.critical_below, spec.alerts.horizon),
            **paging,
        )

    def problem(self, status: HTTPStatus, message: str) -> Response:
        return self._render("problem", heading=status.phrase.capitalize(), message=message)._replace(
            status=status
        )

    def _render(self, page: str, **values: Any) -> Response:
        template = _templates.get_template(f"{page}.html")
        html = template.render(page=page, root=self._root, gateway=self._gateway, now=time.time(), **values)
        share = SHARE_WHILE_BEHIND if self._gateway.backlog else PAGE_SHARE
        wait = min(self._stopwatch.cost() / share, LONGEST_WAIT)
        return Response([html.replace("<body", f'<body data-refresh="{wait:.1f}"', 1).encode()], HTML)


def _paged(everything: list[Any], selection: Selection) -> tuple[list[Any], dict[str, Any]]:
    """A page that the list has shrunk away from shows the last one."""
    limit = min(selection.limit or PAGE_ROWS, MOST_ROWS)
    if selection.offset >= len(everything):
        selection = msgspec.structs.replace(selection, offset=max(len(everything) - 1, 0) // limit * limit)
    rows = everything[selection.offset : selection.offset + limit]
    return rows, {"selection": selection, "limit": limit, "total": len(everything)}


def _link(selection: Selection, path: str = "./", **changes: Any) -> str:
    """The same selection with these changes, from its first row unless they say otherwise."""
    query = urlencode(msgspec.to_builtins(msgspec.structs.replace(selection, **{"offset": 0, **changes})))
    return f"{path}?{query}" if query else path
