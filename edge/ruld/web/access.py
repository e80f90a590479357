"""Who may read what. There is no login, so the rules go by the client's address and the browser's headers.

Another site's page could reach this port in two ways. It could ask across origins, which browsers mark.
Or it could point a name of its own at this machine (DNS rebinding), which shows in the Host header.
"""

from collections.abc import Mapping
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from ruld.config import Settings

LOOPBACK = (ip_network("127.0.0.0/8"), ip_network("::1"))
PROXY_HEADERS = ("HTTP_FORWARDED", "HTTP_X_FORWARDED_FOR", "HTTP_X_REAL_IP", "HTTP_VIA")
MANUAL = "See 'Open the page to others' in docs/monitoring.md."

Request = Mapping[str, str]  # a WSGI environment


class Access:
    """Each method gives the reason for a refusal, or None."""

    def __init__(self, settings: Settings, listening_on: str) -> None:
        self._asked = settings.page_clients is not None
        unasked = LOOPBACK if ip_address(listening_on).is_loopback else ()
        self.clients = unasked if settings.page_clients is None else settings.page_clients
        self._hosts = {_name(host) for host in ("localhost", settings.metrics_host, *settings.page_hosts)}

    def to_page(self, request: Request) -> str | None:
        client = _address(request["REMOTE_ADDR"])
        proxied = not self._asked and any(header in request for header in PROXY_HEADERS)
        if proxied or client is None or not any(client in network for network in self.clients):
            return f"Only /metrics is open to {client}. The setting page_clients opens the page. {MANUAL}"
        return self._foreign(request)

    def to_metrics(self, request: Request) -> str | None:
        """A scraper may use any name. A page cannot make its browser drop both of these signs."""
        is_browser = "HTTP_ACCEPT_LANGUAGE" in request or "Mozilla/" in request.get("HTTP_USER_AGENT", "")
        return self._foreign(request) if is_browser else None

    def _foreign(self, request: Request) -> str | None:
        name = _name(request.get("HTTP_HOST", "localhost"))
        if _address(name) is None and name not in self._hosts:
            return (
                f"Use this gateway's IP address, or add the name {name!r} to the setting page_hosts. {MANUAL}"
            )
        followed_a_link = request.get("HTTP_SEC_FETCH_DEST") == "document"
        from_elsewhere = request.get("HTTP_SEC_FETCH_SITE") in ("cross-site", "same-site")
        if (from_elsewhere and not followed_a_link) or _name(request.get("HTTP_ORIGIN", name)) != name:
            return "Another site's page may not read this one."
        return None


def _name(host: str) -> str:
    """The bare name in a URL, a Host header or a setting."""
    if _address(host):
        return host
    try:
        return (urlsplit(host if "://" in host else f"//{host}").hostname or host).rstrip(".")
    except ValueError:
        return host


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
