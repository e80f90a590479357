"""The one kind of error that users see as a message, not a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class UserError(Exception):
    """A fault that the user can mend. The message names the cause."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into advice on what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(
            f"this command needs {error.name}, which comes with the '{extra}' extra: "
            f"run pip install '.[{extra}]' in ruld's source folder"
        ) from error


class BackendError(UserError):
    """A back end cannot give, or did not give, the right answer."""


def is_the_gateways(error: Exception) -> bool:
    """Whether it comes from the disk, the memory or a back end, and so is no one engine's fault."""
    return isinstance(error, UserError | OSError | MemoryError) or type(error).__module__ == "sqlite3"
