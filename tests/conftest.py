import os
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail a test that skips, as CI does.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def cmapss():
    folder = Path(os.environ.get("CMAPSS_DIR", "data/cmapss")).resolve()
    if not (folder / "test_FD004.txt").exists():
        pytest.skip("NASA's data is absent: run `ruld fetch-cmapss DIR` and set CMAPSS_DIR=DIR")
    return folder


@pytest.fixture(scope="session")
def shared(cmapss):
    """The folder above NASA's data, where the other third-party samples lie."""
    if not all((cmapss.parent / name).is_dir() for name in ("user-files", "batteries")):
        pytest.skip("user-files/ and batteries/ are not beside CMAPSS_DIR")
    return cmapss.parent


@pytest.fixture(scope="session")
def bundle():
    from ruld.model.bundle import load_bundle

    return load_bundle(None)
