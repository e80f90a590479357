"""All that is served on the metrics port: who may ask, then `/metrics`, and the Flask site for the rest."""

import io
import threading
import zlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from importlib.metadata import version
from typing import Any

from ruld.config import Settings
from ruld.views.metrics import render_record
from ruld.views.overview import Overview
from ruld.views.source import Source
from ruld.web.access import Access
from ruld.web.server import Application

TEXT, METRICS = "text/plain; charset=utf-8", "text/plain; version=0.0.4; charset=utf-8"
SCORING_PATIENCE = 0.5  # seconds
GZIP_WINDOW = 16 + zlib.MAX_WBITS
HEADERS = (
    ("Cache-Control", "no-store"),
    (
        "Content-Security-Policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("Cross-Origin-Opener-Policy", "same-origin"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Referrer-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
)

Headers = list[tuple[str, str]]


class App:
    """A WSGI application."""

    def __init__(self, settings: Settings, source: Source, access: Access) -> None:
        self._settings, self._source, self._access = settings, source, access
        self._overview = Overview(settings.state_dir, source)
        self._headers = [*HEADERS, ("Ruld-Version", version("ruld"))]
        self._scraping = threading.Lock()  # scrapes take turns, so that several cannot starve the stream
        self._loading = threading.Lock()

    def __call__(self, request: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        status, headers, pieces = self._answer(request)
        if "gzip" in request.get("HTTP_ACCEPT_ENCODING", ""):
            packer = zlib.compressobj(1, wbits=GZIP_WINDOW)
            body = b"".join([*map(packer.compress, pieces), packer.flush()])
            headers.append(("Content-Encoding", "gzip"))
        else:
            body = b"".join(pieces)
        start_response(status, [*self._headers, *headers, ("Content-Length", str(len(body)))])
        # As a file, the body is sent from where it lies. The server would spool a large one to disk.
        return [] if request["REQUEST_METHOD"] == "HEAD" else request["wsgi.file_wrapper"](io.BytesIO(body))

    def close(self) -> None:
        self._overview.track.close()

    def _answer(self, request: dict[str, Any]) -> tuple[str, Headers, Iterable[bytes]]:
        is_scrape = request["PATH_INFO"] == "/metrics"
        if refusal := (self._access.to_metrics if is_scrape else self._access.to_page)(request):
            return "403 Forbidden", [("Content-Type", TEXT)], [f"{refusal}\n".encode()]
        if is_scrape:
            return "200 OK", [("Content-Type", METRICS)], self._scrape()
        from werkzeug.wrappers import Response

        with self._loading:
            site = self._site
        method = "GET" if request["REQUEST_METHOD"] == "HEAD" else request["REQUEST_METHOD"]
        answer = Response.from_app(site, request | {"REQUEST_METHOD": method}, buffered=True)
        headers = [each for each in answer.headers if each[0] not in ("Content-Length", "Cache-Control")]
        return answer.status, headers, answer.iter_encoded()

    def _scrape(self) -> Iterator[bytes]:
        with self._scraping:
            yield from self._source.render()
            if self._source.restored:
                record, _ = self._overview.track.latest(SCORING_PATIENCE)
                if self._overview.track.whole:
                    yield render_record(record).encode()

    @cached_property
    def _site(self) -> Application:
        """Loaded with the first visit, so that a daemon that is only scraped never pays for Flask."""
        from ruld.web.site import create_site

        return create_site(self._settings, self._source, self._overview, self._access)
