"""A model of several kinds or components is scored one bundle at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ruld.domain.channels import fold
from ruld.errors import UserError
from ruld.model.bundle import Bundle
from ruld.model.catalog import DEFAULT, Catalog, folder_name
from ruld.model.spec import ModelSpec
from ruld.tables import History, Layout, read_history
from ruld.tables.serving import Served, read_to_estimate
from ruld.tables.table import listed
from ruld_trainer.evaluation.running import Evaluation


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


@dataclass(frozen=True, eq=False, repr=False)
class Evaluations:
    """What `ruld.api.Scores` promises. With one part, it is that part's."""

    parts: Mapping[tuple[str, str | None], Evaluation]  # by kind and component

    @property
    def titled(self) -> dict[str, Evaluation]:
        if len(self.parts) == 1:
            return dict.fromkeys([""], *self.parts.values())
        return {
            " ".join(name for name in key if name and name != DEFAULT) or "machine": each
            for key, each in self.parts.items()
        }

    @property
    def figures(self) -> dict[str, Any]:
        if len(self.parts) == 1:
            return self.titled[""].figures
        parts = self.parts.items()
        return {"parts": [{"kind": kind, "component": name, **each.figures} for (kind, name), each in parts]}

    @property
    def verdict(self) -> str:
        titled = self.titled.items()
        return "\n\n".join(f"{title}: {each.verdict}" if title else each.verdict for title, each in titled)

    def __repr__(self) -> str:
        return self.verdict

    def write_report(self, path: str | Path) -> None:
        path = Path(path)
        for title, each in self.titled.items():
            each.write_report(
                path.with_stem(f"{path.stem}-{folder_name(title).replace(' ', '-')}") if title else path
            )
