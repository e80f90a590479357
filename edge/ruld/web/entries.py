"""Takes a signed-in user's entries, and hands each to the daemon as an ordinary event."""

from typing import Any

from flask import Blueprint, abort, flash, redirect, request
from msgspec.structs import replace

from ruld.domain.readings import Event, Unusable
from ruld.views.status import Priority
from ruld.web.context import Chapter, chosen, daemon, engine_path, root
from ruld.web.entry_form import KINDS, EntryForm, as_sent
from ruld.web.pages import engine_page, signed_in

OPENINGS = {
    "applied": ("ok", "{} entered"),
    "repeat": ("ok", "{} entered"),  # the second of two taps gets this answer, and is the one that is shown
    "waiting": ("event", "{} entered, and waiting"),
    "unused": ("warning", "{} entered, but it changed nothing"),
}

routes = Blueprint("entries", __name__)


@routes.post("/engines/")
@routes.post("/engines/<name>")
def enter(name: str = "") -> Any:
    user, asked, form = _author(), chosen(Chapter), EntryForm()
    engine, target = name or asked.id, request.form.get("undoes")
    try:
        event = _undo(engine, target, user) if target else form.as_event(engine, user)
        if event.kind in ("acknowledge", "accept"):
            _check_no_worse(engine)
        _submit(engine, event)
    except Unusable as why:
        return engine_page(engine, asked, None if target else form, str(why)), 400
    return redirect(root() + engine_path(engine, component=asked.component), 303)


def _undo(engine: str, target: str, user: str) -> Event:
    """An event can be undone only once, so the undo's id is made from that event's."""
    return as_sent(engine, {"event": "undo", "undoes": target, "by": user}, identity=["undo", target])


def _author() -> str:
    if refusal := daemon().access.to_sign_in(request.environ):
        abort(403, refusal)
    return signed_in() or abort(403, "You are not signed in, so nothing was entered. Sign in, and try again.")


def _check_no_worse(engine: str) -> None:
    """Nobody should answer for a state that they have not seen."""
    status, seen = daemon().overview.status(engine), request.form.get("seen", type=int)
    if status and seen is not None and status.priority > max(seen, Priority.DEGRADING):
        detail = f"This engine has become {status.priority.word} since you saw it. Look, and then save again."
        raise Unusable("bad_event", detail)


def _submit(engine: str, event: Event) -> None:
    receipt = daemon().source.submit(engine, event)
    if receipt.result not in OPENINGS:
        raise Unusable("bad_event", f"{receipt.detail[:1].upper()}{receipt.detail[1:]}.")
    daemon().overview.worklist.expire()
    if event.kind == "sensor_replaced" and event.time is None and receipt.result == "waiting":
        receipt = replace(receipt, result="applied", detail="it counts as new from the next reading")
    kind, opening = OPENINGS[receipt.result]
    name = {"acknowledge": "Acknowledgement", "accept": "New normal", "undo": "Undo"}.get(event.kind)
    detail = "" if receipt.result == "repeat" else f": {receipt.detail}"
    flash(f"{opening.format(name or KINDS[event.kind])}{detail}.", kind)
