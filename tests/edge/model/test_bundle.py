import json
import shutil
from dataclasses import replace

import pytest

from ruld.errors import BackendError, UserError
from ruld.model.backends.base import verify
from ruld.model.backends.cpu import CpuBackend
from ruld.model.bundle import FILES, MANIFEST, SHIPPED, load_bundle


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(SHIPPED, tmp_path / "bundle")


def test_the_shipped_bundle_is_under_a_megabyte():
    assert sum(file.stat().st_size for file in SHIPPED.iterdir()) < 1_000_000


@pytest.mark.parametrize("name", [MANIFEST, *FILES])
@pytest.mark.parametrize(
    "harm", [lambda file: file.unlink(), lambda file: file.write_bytes(file.read_bytes()[:-9])]
)
def test_a_missing_or_damaged_file_is_refused_by_name(copy, name, harm):
    harm(copy / name)
    with pytest.raises(UserError, match=name):
        load_bundle(copy)


def test_a_later_format_is_refused(copy):
    (copy / MANIFEST).write_text(json.dumps({"format": 99}))
    with pytest.raises(UserError, match="format 99"):
        load_bundle(copy)


def test_a_graph_that_misses_its_test_vectors_is_refused(bundle):
    verify(CpuBackend(bundle), bundle)
    other = replace(bundle, vectors=replace(bundle.vectors, expected=bundle.vectors.expected + 0.5))
    with pytest.raises(BackendError, match="test vectors"):
        verify(CpuBackend(other), other)
