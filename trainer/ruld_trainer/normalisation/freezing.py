"""Freezes all that a bundle holds beside the network, but for what calibration adds."""

import numpy as np
from msgspec.structs import replace

from ruld.model.spec import FeatureSpec, ModelSpec, TypicalLife
from ruld_trainer.anomaly.tables import fit_anomaly
from ruld_trainer.calibration.alerting import default_policy
from ruld_trainer.calibration.intervals import uncalibrated
from ruld_trainer.data.labels import Scale
from ruld_trainer.data.runs import StackedRuns
from ruld_trainer.data.selection import Selection
from ruld_trainer.normalisation.limits import fit_limits
from ruld_trainer.normalisation.regimes import fit_regimes
from ruld_trainer.normalisation.trends import typical_life, with_alignments

WINDOW = 30
BASELINE = 0.44  # of the cap
LONGEST_BASELINE = 60  # readings; by then their noise is gone
HALF_LIVES = (0.032, 0.08, 0.2, 0.48)  # of the cap


def freeze(selection: Selection, scale: Scale) -> ModelSpec:
    runs, rows = selection.runs, StackedRuns.of(selection.runs)
    tables = fit_regimes(rows.values, len(selection.settings), selection.regimes)
    half_lives = tuple(round(share * scale.rul_cap, 1) for share in HALF_LIVES)
    spec = ModelSpec(
        settings=selection.settings,
        sensors=selection.sensors,
        **vars(scale),
        regimes=tables,
        screen=fit_limits(tables, rows, WINDOW),
        typical=TypicalLife(0, np.zeros(0), np.zeros(0)),
        features=FeatureSpec(WINDOW, round(min(BASELINE * scale.rul_cap, LONGEST_BASELINE)), half_lives),
        intervals=uncalibrated(scale.rul_cap),
        alerts=default_policy(scale.rul_cap, scale.critical_below),
        failure_ages=tuple(sorted(run.length for run in runs if run.failed)),
        censored_ages=tuple(sorted(run.length for run in runs if not run.failed)),
    )
    spec = with_alignments(spec, runs)
    return replace(spec, typical=typical_life(spec, runs), anomaly=fit_anomaly(spec, runs))
