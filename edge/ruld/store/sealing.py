"""How bytes are kept in the journal: compressed where that pays, and always with a checksum."""

from zlib import crc32

import zstandard

from ruld.domain.readings import Damaged

SMALLEST_COMPRESSED = 256
SMALLEST_CODED = 4096  # on fewer bytes, zstd's entropy coding triples the time and saves nothing


def sealed(data: bytes, name: str = "", stream: str = "", count: int = 0) -> bytes:
    """The checksum also covers whose the bytes are."""
    return _checksum(data, name, stream, count) + data


def unsealed(stored: bytes, name: str = "", stream: str = "", count: int = 0) -> bytes:
    if not isinstance(stored, bytes) or stored[:4] != _checksum(data := stored[4:], name, stream, count):
        raise Damaged(name, stream)
    return data


def _checksum(data: bytes, name: str, stream: str, count: int) -> bytes:
    return crc32(data, crc32(f"{name} {stream} {count}".encode())).to_bytes(4, "little")


class Compressor:
    """For one thread at a time."""

    def __init__(self) -> None:
        self._quick, self._tight = (zstandard.ZstdCompressor(level=level).compress for level in (-1, 1))
        self._decompress = zstandard.ZstdDecompressor().decompress

    def pack(self, data: bytes | bytearray, name: str = "", stream: str = "", count: int = 0) -> bytes:
        compress = self._quick if len(data) < SMALLEST_CODED else self._tight
        packed = compress(data) if len(data) >= SMALLEST_COMPRESSED else b"\0" + data
        return sealed(packed, name, stream, count)

    def unpack(self, stored: bytes, name: str = "", stream: str = "", count: int = 0) -> bytes:
        packed = unsealed(stored, name, stream, count)
        return packed[1:] if packed.startswith(b"\0") else self._decompress(packed)
