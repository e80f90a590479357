"""A model of several kinds or components is scored one bundle at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from ruld.domain.channels import fold
from ruld.errors import UserError
from ruld.model.bundle import Bundle
from ruld.model.catalog import DEFAULT, Catalog
from ruld.model.spec import ModelSpec
from ruld.tables import History, Layout, read_history
from ruld.tables.serving import Served, read_to_estimate
from ruld.tables.table import listed


@dataclass(frozen=True)
class Part:
    kind: str
    component: str | None
    bundle: Bundle
    against: Bundle | None
    read: Callable[[ModelSpec, bool], History]


def parts_to_score(table: object, layout: Layout, catalog: Catalog, other: Catalog | None) -> Iterator[Part]:
    if catalog.plain and (other is None or other.plain):
        read = partial(read_history, table, layout)
        yield Part(DEFAULT, None, catalog.plain, other.plain if other else None, read)
        return
    for each in read_to_estimate(table, layout, catalog):
        for component, bundle in each.parts().items():
            rows = each.rows_of(component)
            against = _counterpart(other, each, component or layout.component) if other else None
            yield Part(each.choice.name or DEFAULT, component, bundle, against, rows.history)


def _counterpart(other: Catalog, served: Served, component: str | None) -> Bundle:
    choice = other.choose(served.rows.engines[0], served.rows.channels)
    parts = {fold(name or ""): each for name, each in choice.kind.parts.items()} if choice.kind else {}
    if bundle := parts.get(fold(component or "")) or parts.get(""):
        return bundle
    why = choice.reason or f"it has no model of {component or 'the whole machine'}"
    raise UserError(f"--against has nothing to compare on engine {listed(served.rows.engines)}: {why}")
