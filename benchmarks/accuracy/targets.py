"""The headline figures of the other studies, each beside its target."""

from collections.abc import Iterator, Sequence
from statistics import geometric_mean

from benchmarks.accuracy.measured import Scores
from benchmarks.accuracy.rivals import RIVALS
from benchmarks.accuracy.tables import grouped, markdown, mean_of, wrongly_deployed


def table(scores: Sequence[Scores]) -> Iterator[str]:
    *studied, shipped, damaged = scores
    splits, draws, few = (
        [each for each in studied if key in each] for key in ("set", "drawn_from", "failures")
    )
    ratios = [
        mean_of(each, "ruld", "rmse") / min(mean_of(each, "rmse", rival) for rival in RIVALS)
        for each in grouped(splits, "set").values()
    ]
    by_count, subsets = grouped(few, "failures"), list(shipped["subsets"].values())
    most = by_count[max(by_count)]
    rows = [
        ["RMSE over the best simple rival", f"{geometric_mean(ratios):.2f}", "0.87"],
        ["The same, on the worst set", f"{max(ratios):.2f}", "1.05"],
        [
            f"Coverage from {', '.join(map(str, by_count))} failures",
            ", ".join(f"{mean_of(each, 'coverage'):.2f}" for each in by_count.values()),
            "0.87 to 0.96",
        ],
        [
            '"Deploy it", where other machines then did worse than age alone',
            f"{sum(map(wrongly_deployed, draws))} of {len(draws)} draws",
            "5% at most",
        ],
        [
            f'"Deploy it" from {max(by_count)} FD001 lives',
            f"{sum(each['training']['decision'] == 'deploy' for each in most)} of {len(most)} draws",
            "all",
        ],
        [
            "Readings that move by over 0.1 cycle under other rounding, in the worst bundle",
            f"{max(each['ruld']['moved_by_rounding'] for each in (*splits, *draws)):.3%}",
            "none",
        ],
        ["The shipped bundle: RMSE", f"{mean_of(subsets, 'rmse'):.2f}", "9.1"],
        ["NASA score", f"{sum(each['nasa_score'] for each in subsets):,.0f}", "1,250"],
        ["Lowest coverage under damage", f"{min(each['coverage'] for each in damaged.values()):.2f}", "0.87"],
    ]
    yield markdown("Targets", ["Measure", "Measured", "Target"], rows)
