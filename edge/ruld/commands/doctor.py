"""`ruld doctor`: what stands between this machine and a first estimate."""

import dataclasses
import json
import sys
from typing import Any

import click

from ruld.commands.daemon_options import daemon_options
from ruld.terminal import printable

COLOURS = {"ok": "green", "warn": "yellow", "fail": "red", "skip": None}


@click.command("doctor")
@daemon_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of lines.")
@click.option(
    "--skip",
    multiple=True,
    type=click.Choice(["broker", "metrics", "model", "disk", "damage", "gpu"]),
    help="Leave a check out. May be repeated.",
)
def command(as_json: bool, skip: tuple[str, ...], **options: Any) -> None:
    """Check config, broker, model, disk and GPU, and say how to mend each.

    It is safe beside a running daemon. The exit status is 1 if a check fails; a warning is no failure.
    """
    from ruld.doctor.examination import examine

    findings = []
    for finding in examine(options, skip):
        findings.append(finding)
        if not as_json:
            status = click.style(f"{finding.status:<5}", fg=COLOURS[finding.status])
            click.echo(f"{status}{finding.check:<8}{printable(finding.detail)}")
            if finding.mend:
                click.echo(f"{'':<13}To mend: {printable(finding.mend)}")
    healthy = all(finding.status != "fail" for finding in findings)
    if as_json:
        click.echo(json.dumps({"ok": healthy, "checks": list(map(dataclasses.asdict, findings))}, indent=2))
    sys.exit(0 if healthy else 1)
