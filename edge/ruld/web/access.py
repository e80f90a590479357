"""Who may read what. Reading needs no login, so the rules go by the client's address and its headers.

Another site's page could reach this port in two ways. It could ask across origins, which browsers mark.
Or it could point a name of its own at this machine (DNS rebinding), which shows in the Host header.
"""

from collections.abc import Mapping
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from ruld.config import Settings

LOOPBACK = (ip_network("127.0.0.0/8"), ip_network("::1"))
FORWARDED_FOR, FORWARDED_SCHEME = "HTTP_X_FORWARDED_FOR", "HTTP_X_FORWARDED_PROTO"
PROXY_HEADERS = ("HTTP_FORWARDED", FORWARDED_FOR, FORWARDED_SCHEME, "HTTP_X_REAL_IP", "HTTP_VIA")
MANUAL = "See 'Open the page to others' in docs/page.md."

Request = Mapping[str, str]  # a WSGI environment


class Access:
    """Each method named `to_...` gives the reason for a refusal, or None."""

    def __init__(self, settings: Settings, listening_on: str) -> None:
        self._asked = settings.page_clients is not None
        unasked = LOOPBACK if ip_address(listening_on).is_loopback else ()
        self.clients = unasked if settings.page_clients is None else settings.page_clients
        self._hosts = {_name(host) for host in ("localhost", settings.metrics_host, *settings.page_hosts)}
        self._private = settings.page_private_networks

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

    def to_sign_in(self, request: Request) -> str | None:
        """A password must come over HTTPS, or never have left this machine or a private network."""
        peer, name = _address(request["REMOTE_ADDR"]), _name(request.get("HTTP_HOST", "localhost"))
        is_private = peer is not None and any(peer in network for network in self._private)
        if any(header in request for header in PROXY_HEADERS):
            is_safe = self.is_https(request)
        else:  # a proxy may send none of those, but then shows by the name that it passes on
            is_safe = is_private or (
                _is_loopback(peer) and (name == "localhost" or _is_loopback(_address(name)))
            )
        if is_safe:
            return None
        return (
            "A password would cross the network unencrypted, so nobody can sign in at this address. Use an "
            f"SSH tunnel, or an HTTPS proxy that sets X-Forwarded-Proto. {MANUAL}"
        )

    def is_https(self, request: Request) -> bool:
        return self._is_trusted_proxy(request) and request.get(FORWARDED_SCHEME) == "https"

    def client(self, request: Request) -> str:
        """A trusted proxy adds its own client's address last. Those before it are the client's word."""
        forwarded = request.get(FORWARDED_FOR, "") if self._is_trusted_proxy(request) else ""
        return str(_address(forwarded.rpartition(",")[2].strip()) or request["REMOTE_ADDR"])

    def _is_trusted_proxy(self, request: Request) -> bool:
        peer = _address(request["REMOTE_ADDR"])
        return peer is not None and any(peer in network for network in (*LOOPBACK, *self._private))

    def _foreign(self, request: Request) -> str | None:
        name = _name(request.get("HTTP_HOST", "localhost"))
        if _address(name) is None and name not in self._hosts:
            return (
                f"Use this gateway's IP address, or add the name {name!r} to the setting page_hosts. {MANUAL}"
            )
        is_a_page = request.get("HTTP_SEC_FETCH_DEST") == "document"
        followed_a_link = is_a_page and request.get("REQUEST_METHOD", "GET") == "GET"
        from_elsewhere = request.get("HTTP_SEC_FETCH_SITE") in ("cross-site", "same-site")
        if (from_elsewhere and not followed_a_link) or _name(request.get("HTTP_ORIGIN", name)) != name:
            return "Another site's page may not use this one."
        return None


def _name(host: str) -> str:
    """The bare name in a URL, a Host header or a setting."""
    if _address(host):
        return host
    try:
        return (urlsplit(host if "://" in host else f"//{host}").hostname or host).rstrip(".")
    except ValueError:
        return host


def _is_loopback(address: IPv4Address | IPv6Address | None) -> bool:
    return address is not None and address.is_loopback


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
