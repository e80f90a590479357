"""What `ruld.api.Scores` promises, for a model of one part or of many."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from ruld.errors import needs_extra
from ruld.model.catalog import DEFAULT, folder_name
from ruld_trainer.evaluation.running import Evaluation


@dataclass(frozen=True, eq=False, repr=False)
class Evaluations:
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
        summaries = [each.summary for each in self.parts.values()]
        figures = msgspec.json.decode(msgspec.json.encode(summaries))
        if len(figures) == 1:
            return figures[0]
        parts = zip(self.parts, figures, strict=True)
        return {"parts": [{"kind": kind, "component": name, **each} for (kind, name), each in parts]}

    @property
    def verdict(self) -> str:
        return "\n\n".join(
            (f"{title}: " if title else "") + "\n".join(each.summary.verdict.lines())
            for title, each in self.titled.items()
        )

    def __repr__(self) -> str:
        return self.verdict

    def write_report(self, path: str | Path) -> None:
        with needs_extra("train"):
            from ruld_trainer.evaluation.report.page import write_report
        path = Path(path)
        for title, each in self.titled.items():
            suffix = f"-{folder_name(title).replace(' ', '-')}" if title else ""
            write_report(path.with_stem(path.stem + suffix), each)
