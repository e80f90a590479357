"""Whether a bundle is worth deploying, in plain words. `train` and `evaluate` both say it through this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ruld_trainer.evaluation.baseline import COVERAGE
from ruld_trainer.evaluation.bootstrap import CONFIDENCE, Bounded, resampled_sums
from ruld_trainer.evaluation.costs import Bill, LifeSpans

Measure = Literal["rmse", "brier", "cost"]
Decision = Literal["deploy", "undecided", "do not deploy"]

FEWEST_ENGINES = 5  # that failed; fewer all favour one side by chance more often than 1 time in 20
NO_WORSE = 0.05  # a saving alone is enough only where the error is surely within this of age's
LEAST_COVERAGE = 0.85
SLIGHT = 0.01  # a difference that matters to nobody, however sure
LARGE = 0.1  # a loss that nobody should risk, however unsure
_WORDING = {
    "rmse": ("Its error (RMSE) is {} cycles", 1),
    "brier": ("Its error in risk (Brier score) is {}", 1),
    "cost": ("Acting on its alerts costs {} planned replacements in 1,000 cycles", 1000),
}


@dataclass(frozen=True)
class Margin:
    """One figure, of which less is better, for the bundle and for a rival."""

    measure: Measure
    rival: str
    value: float
    rival_value: float
    gain: Bounded  # the share by which the bundle's is lower

    @classmethod
    def of_errors(
        cls,
        measure: Measure,
        rival: str,
        engine: np.ndarray,
        errors: np.ndarray,
        rival_errors: np.ndarray,
        weights: np.ndarray | None = None,
        seed: int = 0,
    ) -> "Margin":
        """From each row's error in cycles or in risk, and the number of its engine."""
        weights = np.ones(len(engine)) if weights is None else weights
        count, *sums = resampled_sums(engine, [weights, weights * errors**2, weights * rival_errors**2], seed)
        return cls._of(measure, rival, *(np.array(sums) / count) ** (0.5 if measure == "rmse" else 1))

    @classmethod
    def of_costs(
        cls,
        spans: LifeSpans,
        engine: np.ndarray,
        alert_age: np.ndarray,
        notice: float,
        fixed_age: int | None,
        failure_cost: float,
        seed: int = 0,
    ) -> "Margin":
        """Replacing on the bundle's alerts, beside replacing at a fixed age."""
        ours, theirs = (
            spans.on_alerts(alert_age, notice, failure_cost),
            spans.at_fixed_age(fixed_age, failure_cost),
        )
        rival = (
            f"the best fixed age, {fixed_age:,}"
            if fixed_age
            else "running to failure, which beats any fixed age"
        )
        return cls.of_bills(rival, engine, ours, theirs, seed)

    @classmethod
    def of_bills(cls, rival: str, engine: np.ndarray, ours: Bill, theirs: Bill, seed: int = 0) -> "Margin":
        sums = resampled_sums(engine, [ours.cost, theirs.cost, ours.cycles, theirs.cycles], seed)
        return cls._of("cost", rival, *sums[:2] / sums[2:])

    @classmethod
    def _of(cls, measure: Measure, rival: str, ours: np.ndarray, theirs: np.ndarray) -> "Margin":
        return cls(measure, rival, float(ours[0]), float(theirs[0]), Bounded.of_gain(ours, theirs))

    @property
    def clear_win(self) -> bool:
        return self.gain.low is not None and self.gain.low > 0 and self.gain.value > SLIGHT

    @property
    def clear_loss(self) -> bool:
        return self.gain.high is not None and self.gain.high < 0 and self.gain.value < -SLIGHT

    @property
    def no_worse(self) -> bool:
        return self.gain.low is not None and self.gain.low > -NO_WORSE and self.gain.value >= SLIGHT

    @property
    def large_loss(self) -> bool:
        return self.gain.value < -LARGE

    def in_words(self) -> str:
        gain, (wording, scale) = self.gain, _WORDING[self.measure]
        opening = f"{wording.format(_figure(scale * self.value))}, against "
        opening += f"{_figure(scale * self.rival_value)} for {self.rival}"
        if not self.rival_value:
            return f"{opening}."
        if gain.low is None or gain.high is None:
            return f"{opening}: {_less(gain.value)}, on too few engines to say how surely."
        near, far = map(_less, sorted((gain.low, gain.high), key=abs))
        bounds = f"{CONFIDENCE:.0%} sure: {near.removesuffix(far[-len(' less') :])} to {far}"
        doubt = "" if self.clear_win or self.clear_loss else ", so no clear difference"
        return f"{opening}: {_less(gain.value)} ({bounds}){doubt}."


@dataclass(frozen=True)
class Verdict:
    decision: Decision
    advice: str
    reasons: list[str]
    margins: list[Margin]

    def lines(self) -> list[str]:
        return [self.advice, *self.reasons]


def judge(
    over_age: Sequence[Margin],
    saving: Margin | None,
    coverage: Bounded | None,
    failed_engines: int,
    failure_cost: float,
    others: Sequence[Margin] = (),
    later: Margin | None = None,
    by_chance: float = 0,
) -> Verdict:
    """The first of `over_age` decides, with the saving. `others`, such as trees, are only reported.

    `later` is the margin over age on the lives that began last, of a model that saw only the earlier ones.
    `by_chance` is the gain that may be luck, where the inputs were chosen on the lives that judge them.
    """
    margins = [*over_age, *others, *filter(None, [saving])]
    reasons = list(_reasons(margins, coverage, failure_cost))
    decision, advice = _decide(over_age[0] if over_age else None, saving, failed_engines)
    gains = [margin.gain.value for margin in (*over_age[:1], saving) if margin and margin.clear_win]
    if decision == "deploy" and max(gains) < by_chance:
        decision = "undecided"
        advice = (
            f"Deploying it is not shown to pay: with {failed_engines} failed machines and these sensors, "
            f"a gain of up to {by_chance:.0%} may be chance."
        )
    if later:
        reasons.append(f"It was also trained on the earlier lives and tried on the later. {later.in_words()}")
        if decision == "deploy" and later.gain.value < 0:
            decision, advice = (
                "undecided",
                "Deploying it is not shown to pay: on later lives, age did better.",
            )
    if decision == "deploy" and coverage and coverage.high is not None and coverage.high < LEAST_COVERAGE:
        advice += " Its intervals are too narrow here, so allow more margin than they say."
    return Verdict(decision, advice, reasons, margins)


def gain_by_chance(sensors: int, failed_engines: int) -> float:
    """Any sensor may rise or fall with wear by luck, and the bootstrap cannot see that it was picked.

    This gain makes the engines' errors as many times likelier as there were ways to be lucky.
    """
    return 1 - (2 * sensors) ** (-1 / max(failed_engines, 1))


def _decide(error: Margin | None, saving: Margin | None, failed_engines: int) -> tuple[Decision, str]:
    if failed_engines < FEWEST_ENGINES:
        return "undecided", (
            f"Too few machines have failed ({failed_engines}) to say whether it would hold on another. "
            f"That takes {FEWEST_ENGINES}."
        )
    saves, wastes = (saving.clear_win, saving.clear_loss) if saving else (False, False)
    if error and error.clear_loss and not saves:
        return "do not deploy", "Do not deploy it: age alone does better."
    if error and error.clear_win:
        if saves:
            return "deploy", "Deploy it: it beats age alone, and acting on its alerts saves money."
        if wastes:
            return (
                "deploy",
                "Deploy it for its estimates, which beat age alone. Acting on each alert would not pay.",
            )
        return "deploy", "Deploy it: it beats age alone, though a saving is not shown."
    if saves and (error is None or error.no_worse):
        return "deploy", "Deploy it: acting on its alerts saves money."
    if saves:
        return (
            "undecided",
            "Acting on its alerts would have saved money, but its estimates may be worse than age's.",
        )
    if wastes:
        return "do not deploy", "Do not deploy it: acting on its alerts would cost more than it saves."
    return (
        "undecided",
        "Deploying it is not shown to pay: these lives do not tell it apart from going by age alone.",
    )


def _reasons(margins: Sequence[Margin], coverage: Bounded | None, failure_cost: float) -> Iterator[str]:
    yield from (margin.in_words() for margin in margins)
    if any(margin.measure == "cost" for margin in margins):
        yield f"A failure is counted as {failure_cost:g} planned replacements (--failure-cost)."
    if coverage:
        yield f"Its {COVERAGE:.0%} interval held the truth at {coverage.value:.0%} of readings."


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _less(gain: float) -> str:
    return f"{abs(gain):.0%} {'less' if gain > -0.005 else 'more'}"
