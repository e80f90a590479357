"""Signing in and out. It lets a user make entries, and gives no more to read."""

from typing import Any

from flask import Blueprint, abort, redirect, request, session
from flask_wtf import FlaskForm
from wtforms import PasswordField, StringField
from wtforms.validators import InputRequired, Length

from ruld.web.context import daemon, engine_path, root
from ruld.web.pages import render
from ruld.web.sessions import TooManyTries
from ruld.web.users import LONGEST_NAME, LONGEST_PASSWORD

routes = Blueprint("signing_in", __name__)


class SignInForm(FlaskForm):  # type: ignore[misc]
    name = StringField("Name", [InputRequired(), Length(max=LONGEST_NAME)])
    password = PasswordField("Password", [InputRequired(), Length(max=LONGEST_PASSWORD)])


@routes.route("/sign-in", methods=["GET", "POST"])
def sign_in() -> Any:
    """`?engine=` says which engine's page to go back to."""
    access, sessions = daemon().access, daemon().sessions
    if not sessions.users.hashes():
        abort(403, "This page is read-only until a user is added on the gateway with `ruld user add NAME`.")
    if refusal := access.to_sign_in(request.environ):
        abort(403, refusal)
    form = SignInForm()
    if not form.is_submitted():
        return render("sign_in", form=form, problem=None)
    try:
        address = access.client(request.environ)
        token = form.validate() and sessions.begin(form.name.data, form.password.data, address)
    except TooManyTries as wait:
        problem = f"There have been too many wrong passwords. Try again in {wait.seconds} seconds."
        return render("sign_in", form=form, problem=problem), 429, {"Retry-After": str(wait.seconds)}
    if not token:
        return render("sign_in", form=form, problem="The name or the password is wrong."), 403
    session.clear()
    session["token"] = token
    engine = request.args.get("engine")
    return redirect(root() + (engine_path(engine) if engine else ""), 303)


@routes.post("/sign-out")
def sign_out() -> Any:
    daemon().sessions.end(session.get("token", ""))
    session.clear()
    return redirect(root(), 303)
