"""`ruld user`: who may make entries on the page."""

import sys
from typing import TYPE_CHECKING, Any

import click

from ruld.commands.daemon_options import config_option, state_dir_option

if TYPE_CHECKING:
    from ruld.web.users import Users


@click.group("user")
def command() -> None:
    """Say who may make entries on the page. With no user, the page is read-only.

    Give it the daemon's --config. A change takes effect at once, with no restart.
    """


@command.command()
@click.argument("name")
@config_option
@state_dir_option
def add(name: str, **options: Any) -> None:
    """Add a user, or give one a new password.

    It asks for the password. With no terminal, it reads the first line of its input.
    """
    from ruld.web.users import check_name

    check_name(name)
    users = _users(options)
    known = users.find(name)
    if sys.stdin.isatty():
        password = click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    else:
        password = sys.stdin.readline().rstrip("\r\n")
    users.add(name, password)
    click.echo(f"{known} has a new password in {users.path}." if known else f"Added {name} to {users.path}.")


@command.command()
@click.argument("name")
@config_option
@state_dir_option
def remove(name: str, **options: Any) -> None:
    """Remove a user, who is signed out at once. Their entries stay."""
    _users(options).remove(name)
    click.echo(f"Removed {name}.")


@command.command("list")
@config_option
@state_dir_option
def list_(**options: Any) -> None:
    """Print each user's name."""
    users = _users(options)
    names = sorted(users.hashes())
    click.echo("\n".join(names) or f"There is no user in {users.path}.", err=not names)


def _users(options: dict[str, Any]) -> "Users":
    from ruld.config import load_settings
    from ruld.web.users import Users

    return Users(load_settings(**options).state_dir)
