"""Files by which `ruld import` hands history to a daemon that is running, and gets its answer.

A file appears whole, and stays until its contents are committed. To take one twice changes nothing.
"""

from collections.abc import Sequence
from pathlib import Path
from secrets import token_hex

import msgspec

from ruld.history.importing import Added, RecordedLife

ImportBatch = Sequence[tuple[str, Sequence[RecordedLife]]]


class Inbox:
    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / "inbox"

    def put(self, engines: ImportBatch) -> Path:
        self._folder.mkdir(exist_ok=True)
        return _write(self._folder / f"{token_hex(8)}.lives", engines)

    def next(self) -> Path | None:
        return min(self._folder.glob("*.lives"), default=None) if self._folder.exists() else None

    def read(self, path: Path) -> ImportBatch:
        return msgspec.msgpack.decode(path.read_bytes(), type=list[tuple[str, list[RecordedLife]]])

    def answer(self, path: Path, added: Added) -> None:
        _write(path.with_suffix(".added"), added)
        path.unlink(missing_ok=True)

    def take_answer(self, path: Path) -> Added | None:
        if path.exists():
            return None
        added = msgspec.msgpack.decode(path.with_suffix(".added").read_bytes(), type=Added)
        path.with_suffix(".added").unlink()
        return added


def _write(path: Path, value: object) -> Path:
    partial = path.with_suffix(".partial")
    partial.write_bytes(msgspec.msgpack.encode(value))
    return partial.replace(path)
