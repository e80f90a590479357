import os
from functools import partial
from typing import Any

import click

from ruld.commands.daemon_options import daemon_options


@click.command("run")
@daemon_options
def command(**options: Any) -> None:
    """Estimate each engine's remaining life from the readings on an MQTT broker.

    SIGHUP loads the model and the alert levels again. SIGTERM stops it cleanly.
    """
    # numpy's matrices here are small, and its idle threads would spin on a CPU that others share.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from ruld.config import load_settings
    from ruld.daemon.service import serve

    serve(partial(load_settings, **options))
