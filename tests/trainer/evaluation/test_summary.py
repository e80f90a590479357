from ruld_trainer.evaluation.summary import FleetCounts, summarise
from tests.support.scoring import censored, estimates, life, scorer_of


def summary(lives, rul):
    scoring = scorer_of(lives)
    return summarise(scoring, scoring.model("model", estimates(rul)), None, {})


def test_the_fleet_is_counted_by_what_is_known_of_each_life():
    lives = [life([1, 0, -1]), life([9], number=2), censored([1, 2], "2")]

    assert summary(lives, [1] * 6).fleet == FleetCounts(
        engines=2, lives=3, run_to_failure=1, stopped_early=1, censored=1, rows=5, rows_past_failure=1
    )


def test_a_poor_model_is_called_so_with_no_limit_set():
    lives = [life([3, 2], str(number)) for number in range(20)]

    assert summary(lives, [3, 2] * 20).notes == []
    assert summary(lives, [10, 10] * 20).notes == [
        "Lives were called normal shortly before they failed: 20.",
        "The 90% interval does not hold on this fleet: it covers 0.0%.",
        "This fleet does not show the model to be better than age alone.",
    ]


def test_findings_come_most_serious_first_and_once_a_life():
    rul = {
        "early": [4, 4, 4],
        "sound": [10, 4, 1],
        "late": [10, 5, 1],
        "silent": [10, 5, 5],
        "normal": [10, 9, 9],
    }
    lives = [life([12, 3, 1], engine) for engine in rul] + [censored([1], "blind")]
    findings = summary(lives, [*(value for values in rul.values() for value in values), None]).findings

    assert [(found.engine, found.problem, found.lead) for found in findings] == [
        ("normal", "called normal near failure", None),
        ("silent", "failed with no alert", None),
        ("late", "no timely alert", 1),
        ("blind", "never had an estimate", None),
        ("early", "false alert", 12),
    ]
