"""`ruld`, stopped when its standard input closes, so that the daemon cannot outlive a demo that is killed."""

import os
import signal
import sys
import threading

from ruld.cli import main


def _stop_at_end_of_input() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_at_end_of_input, name="tether", daemon=True).start()
    main()
