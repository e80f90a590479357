"""Who is signed in, and how guessing a password is slowed.

Sessions are kept in memory, and the browser holds only a random token. So signing out really ends one, no
secret lies on disk, and a restart of the daemon signs everybody out.
"""

import math
import secrets
import threading
import time
from functools import cached_property
from typing import NamedTuple

from werkzeug.security import check_password_hash, generate_password_hash

from ruld.web.users import Users

SESSION_SECONDS = 12 * 3600  # a long shift
# People who come through one tunnel share an address, so an address is allowed more mistakes than a name.
FREE_TRIES_OF_A_NAME, FREE_TRIES_OF_AN_ADDRESS = 5, 10
FIRST_WAIT, LONGEST_WAIT, FORGIVEN_AFTER = 5, 300, 3600  # seconds


class TooManyTries(Exception):
    def __init__(self, seconds: float) -> None:
        self.seconds = math.ceil(seconds)


class _Session(NamedTuple):
    user: str
    password_hash: str
    ends: float


class _Throttle:
    """After its free tries, each wrong password doubles the wait before the next one is looked at."""

    def __init__(self, free_tries: int) -> None:
        self._free_tries = free_tries
        self._mistakes: dict[str, tuple[int, float]] = {}  # how many, and when the last was

    def wait(self, key: str, now: float) -> float:
        count, last = self._mistakes.get(key, (0, now))
        if count < self._free_tries:
            return 0
        return last + min(FIRST_WAIT * 2 ** (count - self._free_tries), LONGEST_WAIT) - now

    def count(self, key: str, now: float) -> None:
        self._mistakes = {key: each for key, each in self._mistakes.items() if now - each[1] < FORGIVEN_AFTER}
        self._mistakes[key] = self._mistakes.get(key, (0, now))[0] + 1, now

    def forgive(self, key: str) -> None:
        self._mistakes.pop(key, None)


class Sessions:
    def __init__(self, users: Users) -> None:
        self.users = users
        self._open: dict[str, _Session] = {}
        self._by_name = _Throttle(FREE_TRIES_OF_A_NAME)
        self._by_address = _Throttle(FREE_TRIES_OF_AN_ADDRESS)
        self._lock = threading.Lock()  # tries that are sent together must still be counted one by one

    def begin(self, name: str, password: str, address: str) -> str | None:
        """A new session's token, or None for a wrong name or password. Raises TooManyTries."""
        with self._lock:
            now, key = time.monotonic(), name.strip().casefold()
            if (wait := max(self._by_name.wait(key, now), self._by_address.wait(address, now))) > 0:
                raise TooManyTries(wait)
            user = self.users.find(name) or ""
            stored = self.users.hashes().get(user, self._decoy)
            if not check_password_hash(stored, password):
                self._by_name.count(key, now)
                self._by_address.count(address, now)
                return None
            self._by_name.forgive(key)
            token = secrets.token_urlsafe()
            self._open = {token: each for token, each in self._open.items() if now < each.ends}
            self._open[token] = _Session(user, stored, now + SESSION_SECONDS)
            return token

    def user(self, token: str) -> str | None:
        """None once the session has expired, or its user has been removed or given a new password."""
        session = self._open.get(token)
        if session is None or time.monotonic() >= session.ends:
            return None
        return session.user if self.users.hashes().get(session.user) == session.password_hash else None

    def end(self, token: str) -> None:
        with self._lock:
            self._open.pop(token, None)

    @cached_property
    def _decoy(self) -> str:
        """Checked in place of an unknown name's hash, so that the time taken does not tell who is a user."""
        return generate_password_hash(secrets.token_urlsafe(), "scrypt")
