"""Puts the Flask site together: its routes, sessions, templates and error pages."""

import secrets
from inspect import getmodule
from typing import Any
from urllib.parse import quote

from flask import Flask, Response, request
from flask.sessions import SecureCookieSessionInterface
from flask_wtf.csrf import CSRFError, CSRFProtect
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException, NotFound, ServiceUnavailable

from ruld.config import Settings
from ruld.errors import UserError
from ruld.model.catalog import DEFAULT
from ruld.views import overview, reasons, wording
from ruld.views.source import Source
from ruld.web import api, entries, pages, signing_in
from ruld.web.access import Access
from ruld.web.context import Daemon, daemon, engine_path
from ruld.web.sessions import Sessions
from ruld.web.users import Users


class _Cookie(SecureCookieSessionInterface):
    def get_cookie_secure(self, app: Flask) -> bool:
        return daemon().access.is_https(request.environ)


def create_site(settings: Settings, source: Source, views: overview.Overview, access: Access) -> Flask:
    site = Flask("ruld.web")
    site.extensions["ruld"] = Daemon(settings, source, views, access, Sessions(Users(settings.state_dir)))
    site.config.update(
        SECRET_KEY=secrets.token_bytes(),
        SESSION_COOKIE_NAME=f"ruld-{quote(settings.instance)}",  # two ports of one host share their cookies
        SESSION_COOKIE_SAMESITE="Lax",  # a link in a notice keeps its reader signed in
        WTF_CSRF_TIME_LIMIT=None,  # a page may stay open for as long as its session lasts
    )
    site.session_interface = _Cookie()
    site.jinja_options = {
        "undefined": StrictUndefined,
        "trim_blocks": True,
        "lstrip_blocks": True,
        "optimized": False,  # folding constants slows the first visit, and gains the others nothing
    }
    site.jinja_env.filters |= {
        name: each for name, each in vars(wording).items() if getmodule(each) is wording
    }
    site.jinja_env.filters |= {
        "engine_path": engine_path,
        "reason": reasons.reason,
        "finding": reasons.finding,
    }
    site.jinja_env.globals |= {"OUTCOMES": wording.OUTCOMES, "DEFAULT_KIND": DEFAULT}
    CSRFProtect(site)
    for routes in (api, pages, signing_in, entries):
        site.register_blueprint(routes.routes)
    site.register_error_handler(HTTPException, _problem)
    site.register_error_handler(UserError, _user_error)
    return site


def _user_error(error: UserError) -> Any:
    return _problem((NotFound if isinstance(error, overview.NotFound) else ServiceUnavailable)(str(error)))


def _problem(error: HTTPException) -> Any:
    message, is_api = error.description, request.path.startswith("/api/")
    if isinstance(error, CSRFError):
        message = "This form is out of date, so nothing was entered. Open the page again, and sign in."
    elif message == NotFound.description:
        message = api.PATHS if is_api else "There is no such page."
    if is_api:
        answer = api.json({"error": message})
    else:
        answer = Response(pages.render("problem", heading=error.name.capitalize(), message=message))
    return answer, error.code, [each for each in error.get_headers() if each[0] != "Content-Type"]
