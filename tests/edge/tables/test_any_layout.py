"""A known history in any layout, under unknown names, is read rightly or refused with advice that works."""

import numpy as np
import pytest

from ruld.errors import UserError
from ruld.tables import read_history
from tests.support.layouts import DAYS, write_export
from tests.support.tables import layout_of

SEEDS = range(70)


def read_as_advised(export):
    """The user adds only those options that a refusal names."""
    options = dict(export.given)
    while True:
        try:
            words = [word for option in options.items() for word in option if word]
            return read_history(export.files, layout_of(*words))
        except UserError as refusal:
            named = {flag: value for flag, value in export.known.items() if flag in str(refusal)}
            assert not named.items() <= options.items(), f"no advice helps, with {options}: {refusal}"
            options |= named


@pytest.mark.parametrize("seed", SEEDS)
def test_the_history_or_advice_that_leads_to_it(seed, tmp_path):
    export = write_export(seed, tmp_path)
    engines = read_as_advised(export).by_engine()
    assert sorted(engines) == sorted(export.engines)
    for engine, means, day in zip(export.engines, export.means, export.failure_days, strict=True):
        lives = engines[engine]
        assert [(life.outcome, len(life.cycles)) for life in lives] == [
            ("failed", day),
            ("running", DAYS - day),
        ]
        values = np.vstack([life.values for life in lives])
        np.testing.assert_allclose(values[:, values[0].argsort()], means, rtol=1e-6)
