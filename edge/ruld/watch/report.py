"""The fleet, or one engine's past, from the journal to a terminal or a pipe."""

from collections.abc import Iterator

import click
import msgspec
from rich.console import Console
from rich.text import Text

from ruld.config import Settings
from ruld.terminal import printable
from ruld.views import wording
from ruld.views.documents import as_document
from ruld.views.journal import stored_snapshots
from ruld.views.overview import Overview
from ruld.views.reasons import reason
from ruld.views.story import Entry, Story
from ruld.views.track_record import LifeScore, TrackRecord
from ruld.watch.table import LINES_AROUND_ROWS, fleet_table, plain_line

TABLE_ROWS = 100


def show_fleet(settings: Settings, as_json: bool) -> None:
    overview = Overview(settings.state_dir, stored_snapshots(settings, with_specs=False))
    worklist, record, console = overview.worklist.get(), overview.track.catch_up(), Console()
    engines = worklist.engines
    if as_json:
        totals = {"total": len(engines), "counts": worklist.counts, "track_record": record}
        _print_json({"engines": [as_document(each) for each in engines], **totals})
    elif not engines:
        click.echo(f"No engine is in service in {settings.state_dir}. Each appears with its first reading.")
    elif console.file.isatty() and console.encoding.startswith("utf"):
        size, title = (console.width, TABLE_ROWS + LINES_AROUND_ROWS), f"The fleet in {settings.state_dir}"
        console.print(fleet_table(engines, Text(_record_line(record)), title, None, size, with_reasons=True))
    else:
        click.echo("\n".join([*(plain_line(each, None) for each in engines), _record_line(record)]))


def show_engine(settings: Settings, engine: str, part: str | None, life: int | None, as_json: bool) -> None:
    overview = Overview(settings.state_dir, stored_snapshots(settings, with_specs=as_json))
    overview.track.learn_usual_lives()
    with overview.story(engine, part, life) as story:
        if as_json:
            _print_json(story.document(life))
        else:
            click.echo("\n".join(map(printable, _engine_lines(story))))


def _engine_lines(story: Story) -> Iterator[str]:
    status = story.status
    if status is None:
        yield f"engine {story.outline.engine}: {'retired' if story.is_retired else 'not in service'}"
    else:
        yield plain_line(status, None)
        if (heard_at := status.view.heard_at) is not None:
            yield f"last heard {wording.date(heard_at)} UTC, {wording.ago(status.now - heard_at)}"
        yield from (f"component {each.part}: {reason(each)}" for each in status.components)
    for life in story.lives:
        summary = story.summary(life)
        extent = (
            f"cycles {summary.first_cycle} to {summary.last_cycle}" if summary.readings else "no readings"
        )
        yield ""
        yield f"life {life.number}: {wording.OUTCOMES[life.outcome]}, {extent}{_score_clause(summary.score)}"
        yield from map(_entry_line, story.turns(life))
    if others := [each for each in story.events() if each.row is None]:
        yield ""
        yield "other events"
        yield from map(_entry_line, others)


def _entry_line(entry: Entry) -> str:
    when = f"{wording.date(entry.time)} UTC" if entry.time else ""
    cycle = "" if entry.cycle is None else f"cycle {entry.cycle}"
    what = f"{entry.word}: {entry.text}" if entry.text else entry.word
    if entry.logged:
        event, result = entry.logged.event, entry.logged.result
        what += "" if result == "applied" else f" ({result})"
        what += f", by {event.by}" if event.by else ""
        what += f": {event.note}" if event.note else ""
    return f"  {when:20}  {cycle:11}  {what}"


def _score_clause(score: LifeScore | None) -> str:
    if score is None:
        return ""
    parts = [wording.verdict(score)]
    if score.lead is not None:
        parts.append(
            f"lead {'' if score.outcome == 'failed' else 'at least '}{wording.counted(score.lead, 'cycle')}"
        )
    if score.intervals:
        parts.append(f"the interval held {score.held / score.intervals:.0%} of the time")
    return f"; {', '.join(parts)}"


def _record_line(record: TrackRecord) -> str:
    if not record.failures:
        rate = record.alerts_a_machine_year
        alerts = wording.counted(record.alerts, "alert") + (
            "" if rate is None else f" ({rate:g} a machine-year)"
        )
        return f"track record: no failure to score yet; {alerts}, {record.accepted} accepted as normal"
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


def _print_json(document: object) -> None:
    click.echo(msgspec.json.encode(document))
