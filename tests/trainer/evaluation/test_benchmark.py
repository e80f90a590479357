"""The benchmark's own method, on which the published figures rest."""

import numpy as np
import polars as pl

from benchmarks.accuracy import equipment, rivals
from tests.support.pumps import NUMBER, pump_fleet

OUTCOME = pl.when(NUMBER < 6).then(pl.lit("failed")).otherwise(pl.lit("running"))
FLEET = pump_fleet(15).with_columns(outcome=OUTCOME).rename({"pump": "engine"})


def test_three_splits_hold_each_unit_out_once_with_a_third_of_the_failures():
    splits = [equipment.hold_out(FLEET, number) for number in range(3)]

    assert pl.concat(test for _, test in splits).sort("engine", "cycle").equals(FLEET)
    for train, test in splits:
        assert not set(train["engine"]) & set(test["engine"])
        assert equipment.units(test)["failed"].sum() == 2


def test_the_rivals_features_know_neither_the_future_nor_other_units():
    kept = (FLEET["cycle"] <= 20) & (FLEET["engine"] == "P007")

    assert np.array_equal(rivals.features(FLEET.filter(kept)), rivals.features(FLEET)[kept.to_numpy()])
