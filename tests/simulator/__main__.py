"""Run many seeds, or tell the story of a few."""

import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import click

from tests.simulator.plant import nasa_lives, simulated_lives
from tests.simulator.run import run_seed, shares

MOST_LISTED = 25


@cache
def _lives(nasa_file):
    return nasa_lives(nasa_file) if nasa_file else simulated_lives()


def _run(nasa_file, seed):
    return run_seed(seed, _lives(nasa_file))


def _listed(seeds):
    return f"{len(seeds)}: {' '.join(map(str, seeds[:MOST_LISTED]))}"


@click.command()
@click.argument("told", metavar="[SEED]...", nargs=-1, type=int)
@click.option("--seeds", default=10_000, show_default=True, help="How many to run.")
@click.option("--first", default=0, help="The first seed.")
@click.option("--jobs", type=int, help="Processes; by default one for each core.")
@click.option("--nasa-file", type=click.Path(exists=True), help="Take the lives from, say, train_FD001.txt.")
def main(told, seeds, first, jobs, nasa_file):
    """Run the seeds, and list those that fail. Name some, and it tells their stories."""
    with ProcessPoolExecutor(jobs) as pool:
        verdicts = list(pool.map(partial(_run, nasa_file), told or range(first, first + seeds), chunksize=50))
    failed, off_target = defaultdict(list), defaultdict(list)
    for verdict in verdicts:
        if told:
            click.echo("\n".join((f"\nseed {verdict.seed}", *verdict.story, *verdict.problems[:3])))
        for name in dict.fromkeys(problem.partition(":")[0] for problem in verdict.problems):
            failed[name, verdict.feed].append(verdict.seed)
        for is_failing, level in verdict.endings:
            if level != ("critical" if is_failing else "ok"):
                off_target["failing" if is_failing else "healthy", level].append(verdict.seed)
    for (name, feed), found in sorted(failed.items()):
        click.echo(f"FAILED {name} ({feed}), {_listed(found)}")
    for (truth, level), found in sorted(off_target.items()):
        click.echo(f"{truth} engines that end {level}, {_listed(found)}")
    for feed in (*sorted({each.feed for each in verdicts}), "all"):
        own = [each for each in verdicts if feed in (each.feed, "all")]
        critical, ok = shares(own)
        click.echo(
            f"{feed}: {sum(bool(each.problems) for each in own)} of {len(own)} seeds fail; "
            f"{critical:.1%} of failing engines are critical, and {ok:.1%} of healthy ones are ok"
        )
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
