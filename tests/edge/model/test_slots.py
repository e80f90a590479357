import numpy as np
import pytest

from ruld.model.estimator import Estimator
from tests.support.stream import life_of, shipped


def feed(estimator, slot, values, first=1):
    return estimator.advance(np.full(len(values), slot), np.arange(len(values)) + first, values)


@pytest.mark.parametrize("cut", [0, 20, 45, 90])
def test_a_loaded_slot_goes_on_as_the_dumped_one_would(spec, cut):
    values, first, second = life_of(0), Estimator(spec, shipped()[1]), Estimator(spec, shipped()[1])
    values = values + 3 * np.outer(np.arange(len(values)) >= 39, np.arange(values.shape[1]) == 4)
    slot = first.open(replacements=[(spec.channels[4], 40)])
    feed(first, slot, values[:cut])
    twin = second.load(first.dump(slot))
    whole, resumed = feed(first, slot, values[cut:], cut + 1), feed(second, twin, values[cut:], cut + 1)
    np.testing.assert_array_equal(resumed.rul, whole.rul)
    np.testing.assert_array_equal(resumed.anomaly, whole.anomaly)


def test_the_suspect_is_named_in_its_own_units_until_the_change_is_accepted(spec):
    estimator, values = (
        Estimator(spec, shipped()[1]),
        life_of(0)[np.random.default_rng(0).integers(50, size=120)],
    )
    column = len(spec.settings) + 1
    rise = 6 * values[:, column].std()
    values[40:, column] += rise
    slot = estimator.open()
    found = feed(estimator, slot, values[:80])
    assert (found.suspect[0], found.suspect[-1]) == (-1, 1)
    assert found.suspect_reads[-1] - found.suspect_expected[-1] == pytest.approx(rise, rel=0.25)
    estimator.accept(slot)
    assert feed(estimator, slot, values[80:], 81).anomaly[-1] < 1 < found.anomaly[-1]
