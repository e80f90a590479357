from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """`fail` means that the daemon cannot do its job; `warn` that it can, less well."""

    check: str
    status: Literal["ok", "warn", "fail", "skip"]
    detail: str
    mend: str | None = None
