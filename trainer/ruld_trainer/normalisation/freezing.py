"""Freezes all that a bundle holds beside the network, but for what calibration adds."""

import numpy as np
from msgspec.structs import replace

from ruld.model.spec import ModelSpec, TypicalLife
from ruld_trainer.anomaly.tables import fit_anomaly
from ruld_trainer.data.attributes import codings
from ruld_trainer.data.labels import Scale
from ruld_trainer.data.runs import StackedRuns
from ruld_trainer.data.selection import ChosenColumns
from ruld_trainer.normalisation.defaults import default_policy, uncalibrated
from ruld_trainer.normalisation.limits.fitting import fit_limits
from ruld_trainer.normalisation.regimes import constant_channels, fit_regimes
from ruld_trainer.normalisation.time_scales import WINDOW, time_scales
from ruld_trainer.normalisation.trends import typical_life, with_alignments


def freeze(selection: ChosenColumns, scale: Scale) -> ModelSpec:
    runs, rows = selection.runs, StackedRuns.of(selection.runs)
    tables = fit_regimes(rows.values, len(selection.settings), selection.regimes)
    failed, censored = ([run for run in runs if run.failed == kind] for kind in (True, False))
    features = replace(
        time_scales(tables, runs, scale.rul_cap),
        attributes=codings(runs, selection.texts),
        latest_join=selection.latest_join,
        oldest_age=max(run.last_age for run in runs),
    )
    spec = ModelSpec(
        settings=selection.settings,
        sensors=selection.sensors,
        **vars(scale),
        regimes=tables,
        screen=fit_limits(tables, rows, WINDOW),
        typical=TypicalLife(0, np.zeros(0), np.zeros(0)),
        attributes=selection.attributes,
        constants=constant_channels(tables, rows.values, selection.spare),
        features=features,
        intervals=uncalibrated(scale.rul_cap),
        alerts=default_policy(scale.rul_cap, scale.critical_below),
        failure_ages=tuple(run.last_age for run in failed),
        failure_entries=tuple(run.entry for run in failed),
        censored_ages=tuple(run.last_age for run in censored),
        censored_entries=tuple(run.entry for run in censored),
    )
    spec = with_alignments(spec, runs)
    return replace(spec, typical=typical_life(spec, runs), anomaly=fit_anomaly(spec, runs))
