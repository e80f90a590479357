"""The fleet, or one engine's past, from the journal to a terminal or a pipe."""

import time
from collections.abc import Iterator
from difflib import get_close_matches

import click
import msgspec
from rich.console import Console
from rich.text import Text

from ruld.alerts.track import LifeScore, TrackRecord, sum_up
from ruld.config import Settings
from ruld.errors import UserError
from ruld.model.bundle import load_bundle
from ruld.store.journal import JournalReader
from ruld.terminal import printable
from ruld.watch.table import LINES_AROUND_ROWS, fleet_table, plain_line
from ruld.web import wording
from ruld.web.history import EngineHistory, entries, listed_story, score_lives
from ruld.web.worklist import Worklist, as_document, assessed

TABLE_ROWS = 100


def show_fleet(settings: Settings, as_json: bool) -> None:
    with JournalReader(settings.state_dir) as journal:
        worklist = Worklist(journal.views(), _heard_since(settings))
        models, stories = journal.models(), map(journal.story, journal.ended())
        record = sum_up([score for story in stories if story for score in score_lives(story, models)])
    engines, console = worklist.engines, Console()
    if as_json:
        documents = [as_document(each) for each in engines]
        _print_json(
            {"engines": documents, "total": len(engines), "counts": worklist.counts, "track_record": record}
        )
    elif not engines:
        click.echo(f"No engine is in service in {journal.path}. Each appears with its first reading.")
    elif console.file.isatty() and console.encoding.startswith("utf"):
        size, title = (console.width, TABLE_ROWS + LINES_AROUND_ROWS), f"The fleet in {journal.path}"
        console.print(fleet_table(engines, Text(_record_line(record)), title, None, size))
    else:
        click.echo("\n".join([*(plain_line(each, None) for each in engines), _record_line(record)]))


def show_engine(settings: Settings, engine: str, life: int | None, as_json: bool) -> None:
    with JournalReader(settings.state_dir) as journal:
        story = listed_story(journal, engine)
        if story is None:
            alike = " or ".join(map(repr, get_close_matches(engine, journal.engine_ids())))
            advice = f"Did you mean {alike}?" if alike else "`ruld show` lists those that it has."
            raise UserError(f"{journal.path} has no engine {engine!r}. {advice}")
        view = next((view for view in journal.views() if view.engine == engine), None)
        now = None if view is None else assessed(view, _heard_since(settings))
        history = EngineHistory(story, now, score_lives(story, journal.models()))
        if life is not None and history.life(life) is None:
            raise UserError(f"{journal.path} has no life {life} of engine {engine!r}")
        if as_json:
            _print_json(history.document(load_bundle(settings.model).spec, life))
        else:
            click.echo("\n".join(map(printable, _engine_lines(history))))


def _engine_lines(history: EngineHistory) -> Iterator[str]:
    now = history.now
    yield plain_line(now, None) if now else f"engine {history.story.engine}: not in service"
    if now and now.last_seen is not None:
        yield f"last heard {wording.date(now.last_seen)} UTC, {wording.ago(time.time() - now.last_seen)}"
    for life, summary in zip(history.story.lives, history.summaries(), strict=True):
        extent = (
            f"cycles {summary.first_cycle} to {summary.last_cycle}" if summary.readings else "no readings"
        )
        yield ""
        yield f"life {life.number}: {wording.OUTCOMES[life.outcome]}, {extent}{_score_clause(summary.score)}"
        for entry in entries(life):
            when = wording.stamp(entry.time) if entry.time else ""
            cycle = "" if entry.cycle is None else f"cycle {entry.cycle}"
            what = entry.text if entry.text.startswith(entry.word) else f"{entry.word}: {entry.text}"
            yield f"  {when:20}  {cycle:11}  {what}"


def _score_clause(score: LifeScore | None) -> str:
    if score is None:
        return ""
    parts = [wording.RESULTS[score.result]]
    if score.lead is not None:
        parts.append(
            f"lead {'' if score.outcome == 'failed' else 'at least '}{wording.counted(score.lead, 'cycle')}"
        )
    if score.intervals:
        parts.append(f"the interval held {score.held / score.intervals:.0%} of the time")
    return f"; {', '.join(parts)}"


def _record_line(record: TrackRecord) -> str:
    if not record.lives:
        return "track record: no life that ruld watched has ended yet"
    lives = wording.counted(record.lives, "ended life", "ended lives")
    parts = [
        f"{wording.counted(record.failures, 'failure')} in {lives}",
        f"{record.in_time} warned in time, {record.late} late, {record.never_warned} never",
        f"{record.needless} warned needlessly",
    ]
    if record.lead:
        parts.append(f"median lead {record.lead.median:g} cycles")
    if record.coverage is not None:
        parts.append(f"the interval held {record.coverage:.0%} of the time")
    return f"track record: {'; '.join(parts)}"


def _heard_since(settings: Settings) -> float:
    return time.time() - settings.alerts.silent_after()


def _print_json(document: object) -> None:
    click.echo(msgspec.json.encode(document))
