"""The `ruld` command. Subcommands load on use, so `--help` imports nothing heavy."""

import logging
import sys
from importlib import import_module

import click

from ruld.errors import UserError

SUMMARIES = {
    "demo": "Watch a simulated fleet wear out, with no set-up.",
    "run": "Run the daemon.",
    "watch": "Show a live table of the estimates on a broker.",
    "show": "Show the fleet, or one engine's lives, events and alerts.",
    "event": "Record an overhaul or a failure, or correct a mistake.",
    "user": "Say who may make entries on the page.",
    "replay": "Publish a table as live cycles.",
    "dry-run": "Show how live messages decode, storing and publishing nothing.",
    "inspect": "Show how a table would be read, and save its layout.",
    "predict": "Write the daemon's estimate for every row of a table, as CSV.",
    "train": "Train a model bundle on your machines' history.",
    "evaluate": "Score a bundle on whole lives.",
    "compile": "Build, verify and cache the TensorRT engine for this GPU.",
    "doctor": "Check config, broker, model, disk and GPU.",
    "export": "Write the journal as a table.",
    "import": "Back-fill the journal from a table.",
    "backup": "Copy the journal, also while the daemon runs.",
    "fetch-cmapss": "Download NASA's C-MAPSS data.",
}
TRAINER_COMMANDS = ("evaluate",)


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUMMARIES:
            return None
        if cmd_name in TRAINER_COMMANDS:
            from importlib.metadata import entry_points

            return entry_points(group="ruld.commands")[cmd_name].load()
        module = "import_" if cmd_name == "import" else cmd_name.replace("-", "_")
        return import_module(f"ruld.commands.{module}").command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(SUMMARIES.items()))


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ruld")
def ruld() -> None:
    """Tell maintenance planners how many cycles each engine has left."""
    logging.basicConfig(format="%(levelname)s %(message)s")
    for package in ("ruld", "ruld_trainer"):
        logging.getLogger(package).setLevel(logging.INFO)


def main() -> None:
    try:
        ruld(prog_name="ruld")
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
