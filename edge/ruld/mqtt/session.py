"""What the daemon remembers about its session at the broker, in the state folder."""

import logging
import os
import secrets
from collections.abc import Sequence
from pathlib import Path

import msgspec

from ruld.config import Settings
from ruld.errors import UserError

log = logging.getLogger(__name__)


class _StoredSession(msgspec.Struct, frozen=True):
    default_client_id: str
    filters: tuple[str, ...] = ()  # all that the broker may still hold, since MQTT cannot list them


class Session:
    def __init__(self, settings: Settings, filters: Sequence[str]) -> None:
        self._path = settings.state_dir / "session.json"
        stored = _read(self._path)
        # Random, because gateways flashed from one image share their host name and machine id.
        known = stored or _StoredSession(f"ruld-{secrets.token_hex(9)}")
        self._record = _StoredSession(known.default_client_id, tuple(sorted({*known.filters, *filters})))
        self.client_id = settings.client_id or known.default_client_id
        self.filters = tuple(filters)
        self.expected_at_broker = stored is not None
        if self._record != stored:
            self._write()

    @property
    def stale_filters(self) -> list[str]:
        return [topic_filter for topic_filter in self._record.filters if topic_filter not in self.filters]

    def forget(self, stale: Sequence[str]) -> None:
        kept = tuple(topic_filter for topic_filter in self._record.filters if topic_filter not in stale)
        self._record = _StoredSession(self._record.default_client_id, kept)
        try:
            self._write()
        except UserError as error:  # they will be unsubscribed again, which is harmless
            log.warning("%s", error)

    def _write(self) -> None:
        draft = self._path.with_suffix(".new")
        try:
            with draft.open("wb") as file:
                file.write(msgspec.json.encode(self._record))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._path)
            folder = os.open(self._path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        except OSError as error:
            raise UserError(f"cannot write {self._path}: {error.strerror}") from error


def _read(path: Path) -> _StoredSession | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_StoredSession)
    except FileNotFoundError:
        return None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UserError(
            f"{path} is damaged ({error}): delete it, and set client_id to the old id from the log "
            "to receive what the broker has kept"
        ) from error
