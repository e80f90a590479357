"""All that an engine carries from one lot of samples to the next. Its size depends only on its tags."""

from typing import NamedTuple

import numpy as np

NEVER = -(2**62)
NO_KEY = -1

# What a tag did in a cycle. `squares` is the weighted sum of squared distances from the mean.
SUMMARY = np.dtype(
    [(name, "<f8") for name in ("weight", "mean", "squares", "low", "high", "last")] + [("sampled", "<i8")]
)
TAG = np.dtype([("time", "<i8"), ("value", "<f8"), ("summary", SUMMARY)])
POSITION = np.dtype(
    [
        ("until", "<i8"),  # the time of the newest sample
        ("running", "<i8"),  # as last known
        ("ready", "<i8"),  # when settling ends
        ("clock", "<i8"),  # the time that periods are cut from
        ("made", "<i8"),  # cycles so far
        ("longest", "<i8"),  # of those
        ("overdue", "<i8"),  # from when samples no longer show that the engine is being watched
        # Of the open cycle:
        ("key", "<i8"),  # what stays the same throughout it
        ("began", "<i8"),
        ("sampled", "<i8"),  # the time of its last sample
        ("counted", "<i8"),  # how much of its time is neither idle nor settling
        ("counter", "<f8"),
    ]
)
NOTHING = np.array((0.0, 0.0, 0.0, np.nan, np.nan, np.nan, NEVER), SUMMARY)
_NEW_TAG = np.array((NEVER, np.nan, NOTHING), TAG)
_NEW_POSITION = np.array((NEVER, 0, NEVER, 0, 0, 0, NEVER, NO_KEY, NEVER, NEVER, 0, np.nan), POSITION)


class AssemblerState(NamedTuple):
    position: np.ndarray  # (engines,) of POSITION
    tags: np.ndarray  # (engines, tags) of TAG

    @classmethod
    def new(cls, engines: int, tags: int) -> "AssemblerState":
        return cls(np.full(engines, _NEW_POSITION), np.full((engines, tags), _NEW_TAG))

    def of(self, engines: slice) -> "AssemblerState":
        return AssemblerState(self.position[engines], self.tags[engines])
