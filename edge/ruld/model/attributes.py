"""Fixed facts about a unit, such as its type or material. The last value seen in a life holds."""

from collections.abc import Sequence

import numpy as np

from ruld.model.packing import Packing
from ruld.model.spec import AttributeCoding, ModelSpec

FAR = 1e4  # scales


def memory_fields(spec: ModelSpec) -> list[tuple[str, type, tuple[int, ...]]]:
    return [("attributes", np.float64, (2, len(spec.attributes)))]  # the value, and whether there is one


def held(packing: Packing, memory: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Packed rows of attributes, NaN only where the life has given none yet."""
    if not values.size:
        return values
    missing = np.isnan(values)
    add = np.stack((np.where(missing, 0, values), ~missing), axis=1)
    _, last = packing.scan(memory["attributes"], missing[:, None], add)
    return np.where(last[:, 1] > 0, last[:, 0], np.nan)


def encoded(codings: Sequence[AttributeCoding], values: np.ndarray) -> np.ndarray:
    """A missing number counts as the fleet's usual one, and a missing or new text as none of those known."""
    columns = [
        value == np.array(coding.texts)
        if coding.texts
        else np.nan_to_num((value - coding.centre) / coding.scale).clip(-FAR, FAR)
        for coding, value in zip(codings, values.T[..., None], strict=True)
    ]
    return np.hstack(columns) if columns else values
