"""Each study's scores as Markdown tables."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from statistics import fmean, geometric_mean

from benchmarks.accuracy.equipment import DRIVE_WEEKS
from benchmarks.accuracy.measured import Scores
from benchmarks.accuracy.rivals import RIVALS
from benchmarks.accuracy.turbofans import HORIZONS

RIVAL_NAMES = ("Age", "Boosted", "Extra")


def markdown(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, *rows)]
    return "\n".join([f"## {title}", "", lines[0], "|---" * len(header) + "|", *lines[1:], ""])


def grouped(scores: Sequence[Scores], key: str) -> dict[object, list[Scores]]:
    return {name: list(group) for name, group in groupby(scores, itemgetter(key))}


def mean_of(splits: Sequence[Scores], *path: str) -> float:
    """Over the splits, and over any list on the way, such as the horizons."""

    def at(value: object, keys: Sequence[str]) -> float:
        if isinstance(value, list):
            return fmean(at(each, keys) for each in value)
        return at(value[keys[0]], keys[1:]) if keys else value

    return at(list(splits), path)


def _by_split(scores: Sequence[Scores]) -> list[Scores]:
    """ruld's scores and the rivals' come from two tasks. A split that lacks either is left out."""
    pairs = grouped(sorted(scores, key=itemgetter("split")), "split").values()
    return [pair[0] | pair[1] for pair in pairs if len(pair) == 2]


def _each(splits: Sequence[Scores], figure: Callable[[Scores], float]) -> str:
    return ", ".join(f"{figure(split):.2f}" for split in splits)


def _cycles(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


def measured(scores: Sequence[Scores]) -> Iterator[str]:
    ratios, errors, intervals, risks = {}, [], [], []
    for name, splits in grouped(_by_split(scores), "set").items():
        ours, theirs = (
            mean_of(splits, "ruld", "rmse"),
            {each: mean_of(splits, "rmse", each) for each in RIVALS},
        )
        best = min(theirs, key=theirs.get)
        ratios[name] = ours / theirs[best]
        by_split = _each(splits, lambda split, best=best: split["ruld"]["rmse"] / split["rmse"][best])
        sizes = splits[0]["units"], splits[0]["cap"]
        errors.append(
            [name, *sizes, *map(_cycles, [*theirs.values(), ours]), f"{ratios[name]:.2f}", by_split]
        )
        intervals.append(
            [
                name,
                *(f"{mean_of(splits, who, 'coverage'):.2f}" for who in ("ruld", "conformal")),
                *(_cycles(mean_of(splits, who, "width")) for who in ("ruld", "conformal")),
                _each(splits, lambda split: split["ruld"]["coverage"]),
                f"{mean_of(splits, 'ruld', 'unknown'):.1%}",
                f"{mean_of(splits, 'training', 'rmse') / ours:.2f}",
                f"{max(split['training']['seconds'] for split in splits):.0f}",
            ]
        )
        briers = [
            *(mean_of(splits, "risk", each, "brier") for each in RIVALS),
            mean_of(splits, "ruld", "risk", "brier"),
        ]
        risks.append(
            [name, *(f"{each:.4f}" for each in briers), f"{mean_of(splits, 'ruld', 'risk', 'gap'):.3f}"]
        )
    errors.append(["Geometric mean", *[""] * 6, f"{geometric_mean(ratios.values()):.2f}", ""])
    yield markdown(
        "Measured equipment: RMSE",
        ["Set", "Units", "Cap", *RIVAL_NAMES, "ruld", "Over the best", "By split"],
        errors,
    )
    header = [
        "Set",
        "Coverage",
        "conformal",
        "Width",
        "conformal",
        "Coverage by split",
        "Unknown",
        "RMSE that train gave, over the true",
        "Training, CPU s",
    ]
    yield markdown("Measured equipment: the 90% interval", header, intervals)
    yield markdown("Measured equipment: Brier score", ["Set", *RIVAL_NAMES, "ruld", "ruld's gap"], risks)


def verdicts(scores: Sequence[Scores]) -> Iterator[str]:
    rows = [
        [
            name,
            len(draws),
            sum(each["training"]["decision"] == "deploy" for each in draws),
            sum(map(wrongly_deployed, draws)),
            _each(draws, lambda each: each["ruld"]["rmse"] / each["by_age"]),
            f"{mean_of(draws, 'ruld', 'coverage'):.2f}",
        ]
        for name, draws in grouped(scores, "drawn_from").items()
    ]
    header = ["Set", "Draws", '"Deploy it"', "and then worse than age", "RMSE over age's", "Coverage"]
    yield markdown("The verdict from a few machines", header, rows)


def wrongly_deployed(draw: Scores) -> bool:
    return draw["training"]["decision"] == "deploy" and draw["ruld"]["rmse"] > draw["by_age"]


def drives(scores: Sequence[Scores]) -> Iterator[str]:
    scores = _by_split(scores)
    paths = {name: ("risk", rival) for name, rival in zip(RIVAL_NAMES, RIVALS, strict=True)} | {
        "ruld": ("ruld", "risk")
    }
    forms = {"auc": ".3f", "brier": ".5f", "gap": ".4f"}
    rows = [
        [name, *(f"{mean_of(scores, *path, key):{form}}" for key, form in forms.items())]
        for name, path in paths.items()
    ]
    yield markdown(f"Drives: failure within {DRIVE_WEEKS} weeks", ["", "AUC", "Brier score", "Gap"], rows)
    rules = {"smart_197 > 0": ("smart_197",), "ruld: critical": ("ruld", "critical")}
    rows = [
        [name, *(f"{mean_of(scores, *path, key):.2%}" for key in ("failures", "survivors"))]
        for name, path in rules.items()
    ]
    yield markdown("Drives: raised at some time", ["", "Failures", "Survivors"], rows)


def growth(scores: Sequence[Scores]) -> Iterator[str]:
    costs = [each.get("training", each) for each in scores]
    rows = [[f"{cost[key]:,.0f}" for key in ("rows", "seconds", "megabytes")] for cost in costs]
    yield markdown("Training on ten times the drives", ["Rows", "CPU s", "Peak MB"], rows)


def fd004(scores: Sequence[Scores]) -> Iterator[str]:
    rows = []
    for at, horizon in enumerate(HORIZONS):
        splits = [{"age": each["age"][at], "ruld": each["ruld"]["risk"][at]} for each in scores]
        age, ours = (mean_of(splits, who, "brier") for who in ("age", "ruld"))
        ratios = _each(splits, lambda split: split["ruld"]["brier"] / split["age"]["brier"])
        gaps = ", ".join(f"{split['ruld']['gap']:.3f}" for split in splits)
        gap = mean_of(splits, "ruld", "gap")
        rows.append([horizon, f"{age:.4f}", f"{ours:.4f}", f"{ours / age:.2f}", ratios, f"{gap:.3f}", gaps])
    header = ["Within", "Age's Brier score", "ruld's", "Ratio", "By split", "Gap", "By split"]
    yield markdown("FD004: risk", header, rows)


def overhauls(scores: Sequence[Scores]) -> Iterator[str]:
    rows = [
        [
            each["overhaul_age"] or "never",
            each["failures"],
            *_accuracy(each["ruld"]),
            *_accuracy(each["nasa"]),
            f"{each['training']['seconds']:.0f}",
        ]
        for each in scores
    ]
    header = [
        "Overhauled at",
        "Failures",
        "Whole lives: RMSE",
        "Coverage",
        "Width",
        "Test file: RMSE",
        "Coverage",
        "Width",
        "Training, CPU s",
    ]
    yield markdown("FD004: overhauls at a fixed age", header, rows)


def few_failures(scores: Sequence[Scores]) -> Iterator[str]:
    rows = [
        [
            count,
            f"{mean_of(draws, 'rmse'):.2f}",
            _each(draws, itemgetter("rmse")),
            f"{mean_of(draws, 'coverage'):.2f}",
            _each(draws, itemgetter("coverage")),
        ]
        for count, draws in grouped(scores, "failures").items()
    ]
    yield markdown("FD001 from few failures", ["Failures", "RMSE", "By draw", "Coverage", "By draw"], rows)


def shipped(scores: Sequence[Scores]) -> Iterator[str]:
    subsets = scores[0]["subsets"]
    mean = {key: mean_of(list(subsets.values()), key) for key in ("rmse", "coverage", "width")}
    whole = mean | {"nasa_score": sum(each["nasa_score"] for each in subsets.values())}
    rows = [
        [name, *_accuracy(each), f"{each['nasa_score']:,.0f}"]
        for name, each in (subsets | {"All": whole}).items()
    ]
    yield markdown(
        f"The shipped bundle, {scores[0]['name']}",
        ["Subset", "RMSE", "Coverage", "Width", "NASA score"],
        rows,
    )


def damaged(scores: Sequence[Scores]) -> Iterator[str]:
    rows = [
        [case, *_accuracy(each), each["unknown"], each["called_normal"]] for case, each in scores[0].items()
    ]
    yield markdown("Damaged input", ["Case", "RMSE", "Coverage", "Width", "Unknown", "Called normal"], rows)


def no_failures(scores: Sequence[Sequence[Scores]]) -> Iterator[str]:
    header = [key.replace("_", " ").capitalize() for key in scores[0][0]]
    rows = [["-" if value is None else value for value in each.values()] for each in scores[0]]
    yield markdown("Trained without failures", header, rows)


def _accuracy(scores: Scores) -> list[str]:
    return [f"{scores['rmse']:.2f}", f"{scores['coverage']:.3f}", f"{scores['width']:.1f}"]
