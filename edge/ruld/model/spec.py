"""Everything but the network that training freezes into a bundle.

Shapes use R for regimes, K for settings and S for sensors. A "deviation" is one standard
deviation of a sensor within its regime: the unit of every normalised value.
"""

from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import force_setattr

from ruld.domain.channels import label
from ruld.domain.cycle_rule import CycleRule
from ruld.domain.levels import AlertPolicy
from ruld.model.anomaly import AnomalyTables
from ruld.model.extrapolation import LimitTable
from ruld.model.screening import ScreenLimits
from ruld.model.watcher.tables import WatchTables


class RegimeTables(Struct, frozen=True, eq=False):
    centroids: np.ndarray  # (R, K)
    tolerances: np.ndarray  # (K,) how far a setting may lie from its centroid
    setting_deviations: np.ndarray  # (K,) within a regime
    means: np.ndarray  # (R, S)
    slopes: np.ndarray  # (R, K, S) how a sensor follows a setting inside a regime; mostly zero
    deviations: np.ndarray  # (R, S)
    alignments: np.ndarray  # (R, S, S) from how wear shows in a regime to how it shows on average

    def __post_init__(self) -> None:
        # With no settings the slopes are empty, and JSON forgets their last axis.
        force_setattr(self, "slopes", self.slopes.reshape(*self.centroids.shape, self.means.shape[1]))


class ConstantChannels(Struct, frozen=True, eq=False):
    """Those that never moved within a regime in training."""

    names: tuple[str, ...]
    values: np.ndarray  # (R, names)


class TypicalLife(Struct, frozen=True, eq=False):
    """The most typical failure in training, in deviations: what the demo's simulation imitates."""

    length: int
    course: np.ndarray  # (N, S) aligned, at even steps from new to failure
    noise: np.ndarray  # (S,)


class AttributeCoding(Struct, frozen=True):
    """How one attribute enters the life context: a column for each text, or one for a number."""

    texts: tuple[float, ...] = ()  # their codes
    centre: float = 0
    scale: float = 1


class FeatureSpec(Struct, frozen=True):
    window: int
    baseline_cycles: int
    half_lives: tuple[float, ...]
    short_history: int = 45  # readings; fewer may be a late join whose counter hides it
    attributes: tuple[AttributeCoding, ...] = ()
    latest_join: int = 0  # a life that is first seen at a later cycle than this has an unknown age
    oldest_age: int | None = None  # that any life reached in training. Format 1 knows nothing of age.
    counts_from_new: bool = True  # false where counting begins with the record, so only an event gives an age


class RiskTable(Struct, frozen=True, eq=False):
    horizons: tuple[int, ...]  # published unless others are asked for
    knots: np.ndarray  # (N,) cycles ahead, from 0, at which the graph gives the chance of having failed


class IntervalTable(Struct, frozen=True, eq=False):
    """Cycles added outside the network's 5% and 95% quantiles, interpolated over the estimate."""

    knots: np.ndarray  # (N,) estimated RUL
    below: np.ndarray  # (len(Evidence), N)
    above: np.ndarray  # (len(Evidence), N)


class ModelSpec(Struct, frozen=True, eq=False, dict=True):
    settings: tuple[str, ...]
    sensors: tuple[str, ...]
    rul_cap: float
    degrading_below: float
    critical_below: float
    regimes: RegimeTables
    screen: ScreenLimits
    typical: TypicalLife
    features: FeatureSpec
    intervals: IntervalTable
    alerts: AlertPolicy
    failure_ages: tuple[int, ...] = ()
    censored_ages: tuple[int, ...] = ()
    engine_column: str | None = None
    cycle_column: str | None = None
    attributes: tuple[str, ...] = ()
    risk: RiskTable | None = None  # None where the graph gives no distribution
    gives_rul: bool = True  # not when trained without failures; the cap is then only a time scale
    anomaly: AnomalyTables | None = None
    failure_entries: tuple[int, ...] = ()  # the age at each life's first reading; none in format 1
    censored_entries: tuple[int, ...] = ()
    failure_cost: float = 10  # in planned replacements
    cycles: CycleRule | None = None  # that made the training history's cycles from samples
    constants: ConstantChannels | None = None
    watch: WatchTables | None = None  # gives the anomaly, in place of `anomaly`
    limit: LimitTable | None = None  # at which a machine has failed
    layout: dict[str, Any] = {}  # the table options of its training, as JSON values
    trained_lives: tuple[int, ...] = ()  # see `ruld.training.provenance.fingerprints`

    @property
    def asks_graph(self) -> bool:
        """One that only watches, or extrapolates to a limit, has a graph that nothing asks."""
        return self.gives_rul and not (self.limit and self.limit.alone)

    @cached_property
    def channels(self) -> tuple[str, ...]:
        return self.settings + self.sensors + self.attributes

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The field's words for each sensor."""
        return tuple(label(sensor, among=self.channels) for sensor in self.sensors)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The channels, then the constant ones. Those are checked if they are given, and never missed."""
        return self.channels + (self.constants.names if self.constants else ())
