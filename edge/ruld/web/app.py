"""The paths on the metrics port. All are read-only."""

import io
import threading
import zlib
from collections.abc import Iterable
from functools import cached_property
from http import HTTPStatus
from importlib.metadata import version
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl

from ruld.config import Settings
from ruld.web.access import Access
from ruld.web.responses import TEXT, Response
from ruld.web.source import Source
from ruld.web.track_record import TrackKeeper, render_record

if TYPE_CHECKING:
    from ruld.web.site import Site

METRICS = "text/plain; version=0.0.4; charset=utf-8"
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


class App:
    """A WSGI application."""

    def __init__(self, settings: Settings, source: Source, access: Access) -> None:
        self._settings, self._source, self._access = settings, source, access
        self._track = TrackKeeper(settings.state_dir, source.ended)
        self._headers = [*HEADERS, ("Ruld-Version", version("ruld"))]
        self._scraping = threading.Lock()  # scrapes take turns, so that several cannot starve the stream

    def __call__(self, request: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        response, headers = self._answer(request), list(self._headers)
        if "gzip" in request.get("HTTP_ACCEPT_ENCODING", ""):
            packer = zlib.compressobj(1, wbits=GZIP_WINDOW)
            body = b"".join([*map(packer.compress, response.pieces), packer.flush()])
            headers.append(("Content-Encoding", "gzip"))
        else:
            body = b"".join(response.pieces)
        headers += [("Content-Type", response.kind), ("Content-Length", str(len(body))), *response.headers]
        start_response(f"{response.status.value} {response.status.phrase}", headers)
        # As a file, the body is sent from where it lies. The server would spool a large one to disk.
        return [] if request["REQUEST_METHOD"] == "HEAD" else request["wsgi.file_wrapper"](io.BytesIO(body))

    def close(self) -> None:
        self._track.close()

    def _answer(self, request: dict[str, Any]) -> Response:
        path = _text(request["PATH_INFO"])
        if refusal := (self._access.to_metrics if path == "/metrics" else self._access.to_page)(request):
            return Response([f"{refusal}\n".encode()], TEXT, HTTPStatus.FORBIDDEN)
        if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
            allowed = [("Allow", "GET, HEAD")]
            return Response([b"All here is read-only.\n"], TEXT, HTTPStatus.METHOD_NOT_ALLOWED, allowed)
        if path == "/metrics":
            return Response(self._scrape(), METRICS)
        return self._site.answer(path, dict(parse_qsl(_text(request.get("QUERY_STRING", "")))))

    def _scrape(self) -> Iterable[bytes]:
        with self._scraping:
            yield from self._source.render()
            if self._source.restored:
                record, _ = self._track.latest(SCORING_PATIENCE)
                if self._track.whole:
                    yield render_record(record).encode()

    @cached_property
    def _site(self) -> "Site":
        """Loaded with the first visit, so that a daemon that is only scraped never pays for it."""
        from ruld.web.site import Site

        return Site(self._settings, self._source, self._track)


def _text(wsgi_string: str) -> str:
    return wsgi_string.encode("latin-1").decode(errors="replace")
