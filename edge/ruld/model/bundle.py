"""The model bundle: a folder whose manifest holds the checksum of every other file."""

import hashlib
import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import msgspec
import numpy as np

from ruld.errors import UserError
from ruld.model.spec import ModelSpec

FORMAT = 3
SHIPPED = Path(__file__).parents[1] / "models" / "cmapss"
MANIFEST = "manifest.json"
TABLES = "tables.json"
ONNX = "model.onnx"
WEIGHTS = "weights.safetensors"
VECTORS = "vectors.npz"
FILES = (TABLES, ONNX, WEIGHTS, VECTORS)

T = TypeVar("T")


class Versioned(msgspec.Struct, frozen=True):
    format: int


class Manifest(Versioned, frozen=True):
    name: str
    sha256: dict[str, str]
    training: dict[str, Any]  # how the bundle was made: for people, never read back


@dataclass(frozen=True)
class TestVectors:
    """Network inputs, with the answers that torch gave."""

    inputs: dict[str, np.ndarray]
    expected: np.ndarray


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest
    spec: ModelSpec
    onnx: bytes
    vectors: TestVectors

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def onnx_sha256(self) -> str:
        return self.manifest.sha256[ONNX]


def load_bundle(path: Path | None) -> Bundle:
    """Read and check a bundle, by default the shipped one."""
    path = SHIPPED if path is None else Path(path)
    if not path.is_dir():
        raise UserError(f"no model bundle at {path}: give the folder that `ruld train --out` wrote")
    manifest_json = _read(path / MANIFEST)
    version = _decode(path / MANIFEST, manifest_json, Versioned).format
    if not 1 <= version <= FORMAT:
        raise UserError(f"{path / MANIFEST} has bundle format {version}; this ruld reads 1 to {FORMAT}")
    manifest = _decode(path / MANIFEST, manifest_json, Manifest)

    files = {name: _read(path / name) for name in FILES}
    for name, checksum in _checksums(files).items():
        if checksum != manifest.sha256.get(name):
            raise UserError(
                f"{path / name} does not match its checksum in {MANIFEST}: "
                "it is damaged, or belongs to another bundle"
            )
    with np.load(io.BytesIO(files[VECTORS]), allow_pickle=False) as archive:
        inputs = dict(archive)
    vectors = TestVectors(inputs, inputs.pop("expected"))
    return Bundle(path, manifest, _decode(path / TABLES, files[TABLES], ModelSpec), files[ONNX], vectors)


def write_bundle(
    folder: Path,
    family: str,
    spec: ModelSpec,
    onnx: bytes,
    weights: bytes,
    vectors: TestVectors,
    training: dict[str, Any],
) -> None:
    """Write a bundle named after `family` and its own contents. The manifest goes last."""
    archive = io.BytesIO()
    arrays: dict[str, Any] = {**vectors.inputs, "expected": vectors.expected}
    np.savez_compressed(archive, **arrays)
    tables = msgspec.json.encode(spec, enc_hook=np.ndarray.tolist) + b"\n"
    files = {TABLES: tables, ONNX: onnx, WEIGHTS: weights, VECTORS: archive.getvalue()}
    name = f"{family}-{hashlib.sha256(tables + onnx).hexdigest()[:6]}"
    manifest = Manifest(FORMAT, name, _checksums(files), training)
    files[MANIFEST] = msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"
    folder.mkdir(parents=True, exist_ok=True)
    for file, content in files.items():
        (folder / file).write_bytes(content)


def publish_bundle(
    folder: Path,
    family: str,
    spec: ModelSpec,
    onnx: bytes,
    weights: bytes,
    vectors: TestVectors,
    training: dict[str, Any],
    verify: Callable[[Bundle], None] = lambda _: None,
) -> Bundle:
    """As `write_bundle`, but one already in the folder stays until the new one has loaded and is verified."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".new-", dir=folder) as temporary:
        write_bundle(Path(temporary), family, spec, onnx, weights, vectors, training)
        verify(bundle := load_bundle(Path(temporary)))
        for file in (*FILES, MANIFEST):
            (bundle.path / file).replace(folder / file)
    return replace(bundle, path=folder)


def _checksums(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read the bundle's file {file}: {error.strerror}") from error


def _decode(file: Path, content: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(content, type=kind, dec_hook=lambda _, nested: np.array(nested, float))
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise UserError(f"{file} is damaged: {error}") from error
