"""How each attribute is written in the life context."""

from collections.abc import Container, Sequence

import numpy as np

from ruld.model.spec import AttributeCoding
from ruld_trainer.data.runs import Run

MOST_TEXTS = 32  # for one attribute; rarer ones count as none of them


def codings(runs: Sequence[Run], texts: Container[float]) -> tuple[AttributeCoding, ...]:
    found = []
    for column in np.array([run.attributes for run in runs]).T:
        known = column[~np.isnan(column)]
        values, counts = np.unique(known, return_counts=True)
        if any(value in texts for value in values.tolist()):
            found.append(
                AttributeCoding(tuple(values[np.argsort(-counts, kind="stable")[:MOST_TEXTS]].tolist()))
            )
        else:
            found.append(AttributeCoding(centre=float(np.median(known)), scale=float(known.std()) or 1.0))
    return tuple(found)
