"""What the daemon asks of the program that learns for it, and what that answers."""

from msgspec import Struct


class Wanted(Struct, frozen=True):
    engine: str
    after: float  # seconds of readings to learn from
    settings: tuple[str, ...]  # of which the engine may have only some


class Request(Struct, frozen=True):
    state_dir: str
    engines: list[Wanted]


class Answer(Struct, frozen=True):
    engine: str
    report: list[str] = []  # what was learnt; empty if nothing was
    wait: float = 0  # seconds of further readings, before which it is no use to ask again
    problem: str | None = None
