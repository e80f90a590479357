"""Runs each check in turn, so that one fault hides no other."""

import stat
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import Any

from ruld.config import Settings, load_settings
from ruld.doctor.broker import check_broker
from ruld.doctor.disk import check_disk
from ruld.doctor.findings import Finding
from ruld.doctor.inference import check_gpu, check_model
from ruld.doctor.metrics import check_metrics
from ruld.errors import UserError
from ruld.mqtt.client import tls_context

CHECKS: dict[str, Callable[[Settings], Iterator[Finding]]] = {
    "broker": check_broker,
    "metrics": check_metrics,
    "model": check_model,
    "disk": check_disk,
    "gpu": check_gpu,
}


def examine(options: Mapping[str, Any], skip: Collection[str]) -> Iterator[Finding]:
    """`options` are those of `load_settings`."""
    try:
        settings = load_settings(**options)
    except (UserError, OSError) as error:
        yield Finding("config", "fail", str(error), "correct that setting or file, then run this again")
        yield from (Finding(name, "skip", "needs a sound config") for name in CHECKS)
        return
    yield _check_config(settings, options.get("config_path") or "no config file")
    checks = CHECKS | {"disk": partial(check_disk, minds_damage="damage" not in skip)}
    for name, check in checks.items():
        if name in skip:
            yield Finding(name, "skip", "as asked")
        else:
            yield from check(settings)


def _check_config(settings: Settings, source: object) -> Finding:
    try:
        if settings.username:
            settings.password()
        if settings.address.tls:
            tls_context(settings.tls)
    except UserError as error:
        return Finding("config", "fail", str(error), "put that file in place, readable by the daemon's user")
    if (file := settings.password_file) and file.stat().st_mode & stat.S_IROTH:
        return Finding("config", "warn", f"every user can read {file}", f"chmod o-r {file}")
    return Finding("config", "ok", f"{source}; instance {settings.instance}")
