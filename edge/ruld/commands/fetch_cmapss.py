"""`ruld fetch-cmapss`: NASA's archive, checked and unpacked."""

import hashlib
import io
import logging
import zipfile
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path
from urllib.request import Request, urlopen

import click

from ruld.errors import UserError

log = logging.getLogger(__name__)

ADDRESSES = (
    "https://data.nasa.gov/docs/legacy/CMAPSSData.zip",
    "https://zenodo.org/records/15346912/files/CMAPSSData.zip",
)
SIZE = 12_425_978
SHA256 = "74bef434a34db25c7bf72e668ea4cd52afe5f2cf8e44367c55a82bfd91a5a34f"
FILES = tuple(f"{part}_FD00{number}.txt" for part in ("train", "test", "RUL") for number in range(1, 5))
SILENCE_SECONDS = 30


@click.command("fetch-cmapss")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--from",
    "source",
    metavar="URL|FILE",
    help="A mirror, or a CMAPSSData.zip fetched by hand.  [default: NASA, then Zenodo]",
)
def command(folder: Path, source: str | None) -> None:
    """Download NASA's simulated C-MAPSS data into DIR, and check its checksum."""
    fetch(folder, [source] if source else ADDRESSES, SIZE, SHA256)
    click.echo(f"{len(FILES)} files are in {folder}")


def fetch(folder: Path, sources: Sequence[str], size: int, sha256: str) -> None:
    """Unpack the first source that has the right checksum. Nothing is written before that."""
    folder.mkdir(parents=True, exist_ok=True)
    faults = []
    for source in sources:
        log.info("fetching %s (%.1f MB)", source, size / 1e6)
        try:
            archive = _read(source, size + 1)
        except (OSError, HTTPException, ValueError) as error:
            faults.append(f"{source}: {getattr(error, 'reason', None) or error}")
            continue
        if hashlib.sha256(archive).hexdigest() == sha256:
            return _unpack(archive, folder)
        faults.append(f"{source}: the checksum is wrong, so this is not NASA's archive or it was cut short")
    raise UserError(
        f"cannot fetch C-MAPSS ({'; '.join(faults)}). Get CMAPSSData.zip another way and pass it with --from"
    )


def _read(source: str, most_bytes: int) -> bytes:
    if not source.lower().startswith(("http://", "https://")):
        with Path(source).open("rb") as file:
            return file.read(most_bytes)
    with urlopen(Request(source, headers={"User-Agent": "ruld"}), timeout=SILENCE_SECONDS) as response:
        return response.read(most_bytes)


def _unpack(archive: bytes, folder: Path) -> None:
    """Members are asked for by name, so the archive has no say in where anything is written."""
    with zipfile.ZipFile(io.BytesIO(archive)) as members:
        if absent := [name for name in FILES if name not in members.namelist()]:
            raise UserError(f"the archive lacks {', '.join(absent)}")
        for name in FILES:
            partial = folder / f".{name}.part"
            partial.write_bytes(members.read(name))
            partial.replace(folder / name)
