import pytest

import ruld
from ruld.model.bundle import load_bundle
from tests.support.machines import DAY, SETTINGS, machine
from tests.support.tables import run


@pytest.fixture(scope="session")
def train(tmp_path_factory):
    """Returns the model, with what `train` printed as `said`."""

    def trained(table, *flags, outcomes=("--none-failed",)):
        folder = tmp_path_factory.mktemp("watching")
        table.write_parquet(file := folder / "history.parquet")
        settings = ["--settings", ",".join(SETTINGS)] if SETTINGS[0] in table.columns else []
        said = run("train", file, "--out", folder / "model", *settings, *outcomes, *flags)
        model = ruld.load_model(folder / "model")
        model.said, model.bundle = said, load_bundle(model.path)
        return model

    return trained


@pytest.fixture(scope="session")
def two_years():
    return machine()


@pytest.fixture(scope="session")
def first_year(two_years):
    return two_years.filter(DAY.lt(365))


@pytest.fixture(scope="session")
def model(train, first_year):
    return train(first_year)
