"""The options of every command that reads the daemon's settings.

Each gives None when it is not typed, so a command passes them straight on: `load_settings(**options)`.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

config_option = click.option(
    "--config",
    "config_path",
    type=click.Path(dir_okay=False, path_type=Path),
    envvar="RULD_CONFIG",
    help="TOML settings. Flags, then RULD_* variables, override it.",
)
broker_option = click.option(
    "--broker", metavar="URL", help="mqtt://HOST:PORT, or mqtts:// for TLS.  [default: mqtt://localhost:1883]"
)
model_option = click.option(
    "--model", metavar="DIR", help="A model bundle.  [default: the shipped C-MAPSS model]"
)
state_dir_option = click.option(
    "--state-dir", metavar="DIR", help="Where the journal is kept.  [default: ~/.local/state/ruld]"
)
instance_option = click.option(
    "--instance", metavar="NAME", help="This daemon's name in its topics.  [default: the host name]"
)
backend_option = click.option(
    "--backend", type=click.Choice(["auto", "cpu", "tensorrt"]), help="What runs the model.  [default: auto]"
)
metrics_port_option = click.option(
    "--metrics-port", type=int, metavar="N", help="The port of /metrics; 0 turns it off.  [default: 9478]"
)


def daemon_options(command: Command) -> Command:
    """Add all the options above."""
    for option in (
        metrics_port_option,
        backend_option,
        instance_option,
        state_dir_option,
        model_option,
        broker_option,
        config_option,
    ):
        command = option(command)
    return command
