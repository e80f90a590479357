"""Parts tables by the model that the daemon would choose for each engine."""

import logging
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec

from ruld.domain.channels import fold
from ruld.errors import UserError
from ruld.model.bundle import Bundle
from ruld.model.catalog import Catalog, Choice
from ruld.model.spec import ModelSpec
from ruld.tables.history import Account, History
from ruld.tables.kinds import Kind, Member, by_channels, channels_by_engine, kind_of
from ruld.tables.labels.entries import ListEntry
from ruld.tables.layout import Layout
from ruld.tables.reader import checked_lists, open_frames
from ruld.tables.request import Request
from ruld.tables.schema.frame import Frame
from ruld.tables.table import listed

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Served:
    """Engines for which the choice was the same."""

    choice: Choice
    rows: Kind

    def parts(self) -> dict[str | None, Bundle]:
        """By component. `--component` picks one."""
        parts = dict(self.choice.kind.parts) if self.choice.kind else {}
        wanted = fold(self.rows.layout.component or "")
        return {name: each for name, each in parts.items() if name and fold(name) == wanted} or parts

    def rows_of(self, component: str | None) -> Kind:
        """With the lives that this part's model follows."""
        if component:
            return self.rows.of_component(component)
        return self.rows.as_a_whole() if self.choice.kind and self.choice.kind.components else self.rows

    def warn(self) -> None:
        """Of engines that have no model, and of components in the lists that their model does not know."""
        kind, engines = self.choice.kind, listed(self.rows.engines)
        if kind is None:
            log.warning("engine %s gets no estimate: %s", engines, self.choice.reason)
        elif kind.error:
            log.warning("engine %s gets no estimate for one of its parts: %s", engines, kind.error)
        elif kind.components:
            known = set(map(fold, kind.components))
            if unknown := [name for name in self.rows.components if fold(name) not in known]:
                log.warning(
                    "the lists name the component %s of engine %s, whose model knows only %s",
                    *(listed(unknown), engines, listed(kind.components, len(known))),
                )


def read_to_estimate(tables: object, layout: Layout, catalog: Catalog) -> list[Served]:
    """Says which engines have no model, and refuses tables in which none has."""
    served = read_served(tables, layout, catalog)
    if not any(each.choice.kind for each in served):
        raise UserError(
            f"engine {listed(served[0].rows.engines)} gets no estimate: {served[0].choice.reason}"
        )
    for each in served:
        each.warn()
    return served


def read_recordings(tables: object, layout: Layout, catalog: Catalog) -> dict[Served, History]:
    """All that a daemon would journal, with only its own channels for each kind."""
    histories = {}
    for each in read_served(tables, layout, catalog, is_recording=True):
        if each.choice.kind:
            each.warn()
        bundle = next(iter(each.parts().values()), catalog.plain)
        rows = (
            each.rows.without_components()
            if each.choice.kind and not each.choice.kind.components
            else each.rows
        )
        histories[each] = rows.recording(bundle.spec if bundle else None)
    return histories


def read_served(tables: object, layout: Layout, catalog: Catalog, is_recording: bool = False) -> list[Served]:
    """A bundle remembers how its tables were written, so each engine is read as its own bundle would."""
    specs = {_form(bundle.spec): bundle.spec for bundle in reversed(catalog.bundles)}
    by_component = any(kind.components for kind in catalog.kinds.values())
    readings, problems, shared = {}, [], Account()
    for form, spec in specs.items():
        account = Account(heeded=shared.heeded, unread=shared.unread)
        request = replace(Request.of(layout, spec, is_recording=is_recording), account=account)
        try:
            readings[form] = _read(tables, request, by_component)
        except UserError as error:
            problems.append(error)
    if not readings:
        raise problems[0]
    for source, refusal in next(iter(readings.values())).refusals.items():
        if all(source in each.refusals for each in readings.values()):
            raise refusal

    groups = [
        (form, choice, members)
        for form, reading in readings.items()
        for (choice, _), members in _choices(reading, catalog).items()
    ]
    served, taken = [], set[tuple[str, str]]()
    for form, choice, members in sorted(groups, key=lambda group: not _is_form_of(group[1], group[0])):
        frames, entries, request, _ = readings[form]
        engines = {(at, place): (frames[at].source, frames[at].engines[place]) for at, place in members}
        if members := [member for member in members if engines[member] not in taken]:
            served.append(Served(choice, kind_of(choice.name or "", members, frames, entries, request)))
        taken.update(engines.values())
    shared.unread &= {
        (e, None) for each in served if each.choice.kind or is_recording for e in each.rows.engines
    }
    order = [*catalog.kinds.values(), None]
    return sorted(served, key=lambda each: order.index(each.choice.kind))


def _is_form_of(choice: Choice, form: bytes) -> bool:
    return bool(choice.kind and any(_form(each.spec) == form for each in choice.kind.parts.values()))


def _form(spec: ModelSpec) -> bytes:
    return msgspec.json.encode((spec.layout, spec.engine_column, spec.cycle_column, spec.cycles is None))


class _Reading(NamedTuple):
    """The tables, opened in one form."""

    frames: list[Frame]
    entries: list[ListEntry]
    request: Request
    refusals: dict[str, UserError]  # of the files that are not in that form


def _read(tables: object, request: Request, by_component: bool) -> _Reading:
    refusals: dict[str, UserError] = {}
    frames = open_frames(tables, request, refusals)
    return _Reading(frames, checked_lists(frames, request, by_component), request, refusals)


def _choices(reading: _Reading, catalog: Catalog) -> dict[tuple[Choice, str], list[Member]]:
    """Engines that have no model are parted by their channels."""
    choices = {
        (at, engine): catalog.choose(frame.engines[engine], channels)
        for at, frame in enumerate(reading.frames)
        for engine, channels in enumerate(channels_by_engine(frame))
    }
    found = (
        by_channels(reading.frames, reading.request)
        if not all(each.kind for each in choices.values())
        else {}
    )
    names = {member: name for name, members in found.items() for member in members}
    groups = defaultdict(list)
    for member, choice in choices.items():
        groups[choice, "" if choice.kind else names[member]].append(member)
    return groups
