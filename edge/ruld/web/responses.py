"""What a path answers."""

from collections.abc import Iterable, Sequence
from http import HTTPStatus
from typing import NamedTuple

TEXT, HTML, JSON = "text/plain; charset=utf-8", "text/html; charset=utf-8", "application/json"


class Response(NamedTuple):
    pieces: Iterable[bytes]
    kind: str
    status: HTTPStatus = HTTPStatus.OK
    headers: Sequence[tuple[str, str]] = ()


class Problem(Exception):
    """A request that cannot be answered. The message names the cause."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status
