"""Who may make entries on the page. The file holds each name with a salted scrypt hash of its password."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

import msgspec
from werkzeug.security import generate_password_hash

from ruld.errors import UserError

FILE_NAME = "users.json"
LONGEST_NAME = 64
SHORTEST_PASSWORD, LONGEST_PASSWORD = 8, 256


class Users:
    """The file is read at each use, so a daemon sees a change at once. With no user, there is no file."""

    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / FILE_NAME

    def hashes(self) -> dict[str, str]:
        try:
            return msgspec.json.decode(self.path.read_bytes(), type=dict[str, str])
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise UserError(f"cannot read {self.path}: {error.strerror}") from error
        except ValueError as error:
            raise UserError(f"{self.path} is damaged: delete it, and add the users again") from error

    def find(self, typed: str) -> str | None:
        """The name as it was added. Case is ignored, since phones capitalise what is typed."""
        return next((name for name in self.hashes() if name.casefold() == typed.strip().casefold()), None)

    def add(self, name: str, password: str) -> None:
        """For a name that is there already, this sets a new password."""
        check_name(name)
        if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
            raise UserError(f"a password has {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._editing() as hashes:
            hashes[self.find(name) or name] = generate_password_hash(password, "scrypt")

    def remove(self, name: str) -> None:
        known = self.find(name)
        if known is None:
            raise UserError(f"{self.path} has no user {name!r}. `ruld user list` shows those that it has.")
        with self._editing() as hashes:
            hashes.pop(known, None)

    @contextmanager
    def _editing(self) -> Iterator[dict[str, str]]:
        """One editor at a time. A reader sees the whole of the old file, or the whole of the new."""
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield (hashes := self.hashes())
            with NamedTemporaryFile(dir=self.path.parent, prefix=FILE_NAME, delete=False) as file:
                file.write(msgspec.json.encode(hashes))
                file.flush()
                if os.geteuid() == 0:  # under sudo, the daemon's account must still be able to read it
                    os.fchown(file.fileno(), os.fstat(folder).st_uid, os.fstat(folder).st_gid)
                os.fsync(file.fileno())
            Path(file.name).replace(self.path)
            if not hashes:
                self.path.unlink()
            os.fsync(folder)
        finally:
            os.close(folder)


def check_name(name: str) -> None:
    if len(name) > LONGEST_NAME or not re.fullmatch(r"\w([\w .@'-]*[\w.])?", name):
        raise UserError(f"a user's name has 1 to {LONGEST_NAME} letters, digits, spaces or any of . @ ' - _")
