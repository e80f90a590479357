"""Training with too few failures for a RUL. The bundle reports anomaly alone, and any failures check it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from ruld.domain.levels import ON_ANOMALY
from ruld.errors import UserError
from ruld.model.features import FeatureStep
from ruld.model.spec import ModelSpec
from ruld.tables.table import listed
from ruld_trainer.data.labels import CAP_SHARE, CRITICAL_SHARE, DEGRADING_SHARE, FEWEST_TO_TRAIN, Scale
from ruld_trainer.data.runs import Run, groups, prepare

FEWEST_READINGS = 20
SHORTEST_SCALE = 5.0  # cycles


@dataclass(frozen=True)
class Check:
    lives: int  # that have not failed
    warned: list[str]  # the engines among them whose anomaly reached 1
    leads: list[tuple[str, int | None]]  # for each failure: the cycles from the first warning, if one came

    def lines(self) -> Iterator[tuple[str, str]]:
        """Headings and text, for `train` to print."""
        few = f"that takes {FEWEST_TO_TRAIN} engines that ran to failure"
        yield "RUL", f"none, as {few}. This bundle tells when an engine leaves its own healthy state"
        yield "Alerts", f"warning at anomaly {ON_ANOMALY.warning:g}, critical at {ON_ANOMALY.critical:g}"
        if self.lives:
            which = f": {listed(self.warned)}" if self.warned else ""
            yield "Warned", f"{len(self.warned)} of the {self.lives} lives that have not failed{which}"
        leads = [
            f"{engine} {'never' if lead is None else f'{lead} cycles ahead'}" for engine, lead in self.leads
        ]
        if leads:
            yield (
                "Check",
                f"failures were warned of: {', '.join(leads)}. Only their first halves were learnt from",
            )
        else:
            yield "Check", "none. Until something fails, nobody knows how early a warning comes"


def healthy_parts(runs: Sequence[Run]) -> list[Run]:
    """Lives that have not failed, and the first half of those that have."""
    parts = [run.rows(2 * run.remaining >= run.length) if run.failed else run for run in runs]
    parts = [replace(run, failed=False, end=int(run.cycles[-1])) for run in parts if len(run.cycles)]
    if (readings := sum(len(run.cycles) - 1 for run in parts)) < FEWEST_READINGS:
        raise UserError(
            f"too little history to learn what is healthy: {readings} readings follow their life's first, "
            f"and it takes {FEWEST_READINGS}"
        )
    return parts


def time_scale(runs: Sequence[Run]) -> Scale:
    """No cap is published. This only sets how quickly the life context forgets."""
    cap = max(SHORTEST_SCALE, round(CAP_SHARE * float(np.median([run.length for run in runs]))))
    return Scale(cap, DEGRADING_SHARE * cap, CRITICAL_SHARE * cap)


def alerting_on_anomaly(spec: ModelSpec) -> ModelSpec:
    """Every engine will outlive so short a history, and that is no cause for doubt."""
    return structs.replace(spec, alerts=ON_ANOMALY, features=structs.replace(spec.features, oldest_age=None))


def check(spec: ModelSpec, runs: Sequence[Run], channels: Sequence[str]) -> Check:
    """On whole lives, whose values are those of `channels`."""
    columns, measured = [channels.index(name) for name in spec.channels], len(spec.settings + spec.sensors)
    step, warned, leads = FeatureStep(spec), [], []
    chosen = (
        replace(run, values=run.values[:, columns[:measured]], attributes=run.values[0, columns[measured:]])
        for run in runs
    )
    for group in groups(chosen):
        rows, prepared = prepare(step, group)
        raised = (prepared.anomaly.round(2) >= ON_ANOMALY.warning) & (prepared.place >= 0)
        first = np.full(len(group), -1)
        np.maximum.at(first, rows.run[raised], rows.remaining[raised])
        for run, lead in zip(group, first.tolist(), strict=True):
            if run.failed:
                leads.append((run.engine[1], lead if lead >= 0 else None))
            elif lead >= 0:
                warned.append(run.engine[1])
    return Check(len(runs) - len(leads), warned, leads)
