"""Events that other threads hand to the loop, such as the page's entries."""

import queue
from collections.abc import Callable
from concurrent.futures import Future, TimeoutError

from ruld.domain.readings import Event
from ruld.errors import UserError
from ruld.history.corrections import Receipt

PATIENCE_SECONDS = 10


class Commands:
    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._waiting: queue.SimpleQueue[tuple[str, Event, Future[Receipt]]] = queue.SimpleQueue()

    def submit(self, engine: str, event: Event) -> Receipt:
        """Waits for the commit. Raises UserError if the event has not been recorded."""
        answer: Future[Receipt] = Future()
        self._waiting.put((engine, event, answer))
        self._wake()
        try:
            return answer.result(PATIENCE_SECONDS)
        except TimeoutError:
            if not answer.cancel():  # the loop has just taken it
                return answer.result()
            raise UserError("The daemon cannot write just now, so nothing was recorded. Try again.") from None

    def carry_out(self, apply: Callable[[str, Event], Receipt]) -> None:
        """On the loop. Each sender is told of a fault, which is then raised here too."""
        while not self._waiting.empty():
            engine, event, answer = self._waiting.get()
            if answer.set_running_or_notify_cancel():
                try:
                    answer.set_result(apply(engine, event))
                except Exception as error:
                    answer.set_exception(UserError(f"Nothing was recorded: {error}"))
                    raise
