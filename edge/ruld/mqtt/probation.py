"""The moments of an upgrade in which the installer may still go back to the old release.

Going back restores the old journal, so until then this release takes no input, and the broker keeps it. The
installer says so by locking a file in this release's environment. If it is killed, the lock goes with it.
"""

import fcntl
import sys
from pathlib import Path

LOCK = Path(sys.prefix) / "on-probation"


def is_on_probation() -> bool:
    try:
        with LOCK.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
