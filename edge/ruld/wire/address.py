"""Where a broker listens."""

from dataclasses import dataclass
from urllib.parse import urlsplit

DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
EXPECTED = "expected mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS"


@dataclass(frozen=True)
class BrokerAddress:
    host: str
    port: int
    tls: bool

    @classmethod
    def parse(cls, url: str) -> "BrokerAddress":
        """Raise ValueError with advice. It never quotes the URL, which may hold a password."""
        if "@" in url:
            raise ValueError("a login does not belong in the address: set username and password_file")
        try:
            parts = urlsplit(url if "://" in url else f"mqtt://{url}")
            host, port = parts.hostname or "", parts.port
            host.encode("idna")
        except ValueError:
            raise ValueError(f"the host or port is not valid: {EXPECTED}") from None
        if parts.scheme not in DEFAULT_PORTS:
            raise ValueError(f"{parts.scheme}:// is not supported: {EXPECTED}")
        if not host or " " in host or port == 0 or parts.path.strip("/") or parts.query or parts.fragment:
            raise ValueError(EXPECTED)
        return cls(host, port or DEFAULT_PORTS[parts.scheme], parts.scheme == "mqtts")

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.tls else 'mqtt'}://{host}:{self.port}"
