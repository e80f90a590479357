"""A long history's page is drawn from an outline, which must say what the whole log would."""

import re
import time

import numpy as np
import pytest

from ruld.store.outline import Column, Outline
from ruld.views import outlines
from ruld.views.journal import Records
from tests.edge.web.plant import DAY
from tests.edge.web.visitor import words
from tests.simulator.gateway import Gateway
from tests.simulator.plant import simulated_lives
from tests.simulator.scenario import make_scenario
from tests.support.stream import Stream, event, life_of, readings


@pytest.fixture
def short(monkeypatch):
    monkeypatch.setattr(outlines, "LONG_LOG", 20)


def assert_agree(outline, history):
    assert outline.entries == Outline.of(history).entries
    for short, whole in zip(outline.parts[None], history.lives, strict=True):
        rows = np.arange(short.count)
        assert (short.number, short.outcome, short.alerts) == (whole.number, whole.outcome, whole.alerts)
        assert short.counters.at(rows).tolist() == whole.counters.tolist()
        assert short.cycles.at(rows).tolist() == whole.cycles.tolist()
        assert short.times_at(rows).tolist() == whole.times.tolist()
        assert short.readings_at(rows) == whole.readings
        assert short.estimates_at(rows) == whole.estimates
        assert short.applied == history.applied(whole)


def times_grown(seed, folder):
    gateway, kept, grown = Gateway(make_scenario(seed, simulated_lives()), folder), outlines.Outlines(), []
    for _ in gateway.batches():
        with Records(folder) as records:
            name = gateway.scenario.engines[0].name
            if found := kept.read(records, name, None):
                assert_agree(found[0], records.history(name))
                grown.append(records.version(name))
    gateway.stream.journal.close()
    return len(grown) - len(set(grown))


def test_an_outline_that_has_grown_says_what_the_whole_log_does(tmp_path, short):
    assert sum(times_grown(seed, tmp_path / str(seed)) for seed in range(12)) > 10


def test_an_outline_is_made_again_when_an_earlier_owner_of_its_id_is_pruned(tmp_path, short):
    stream, kept = Stream(tmp_path, limits={"max_lives": 2}), outlines.Outlines()
    stream.send(*readings(1, 40), event("overhaul", 40), {"event": "rename", "to": "8", "id": "1"})
    stream.send(*readings(1, 30, seed=1))
    for seed in (2, 3, 4):
        with Records(tmp_path) as records:
            assert_agree(kept.read(records, "7", None)[0], records.history("7"))
        stream.send(*readings(1, 30 + seed, seed), event("overhaul", 30 + seed), engine="8")
    assert stream.journal.length("7", "keys") == 30
    stream.journal.close()


@pytest.mark.parametrize("seed", range(5))
def test_a_column_gives_back_its_numbers_however_it_grew(seed):
    random = np.random.default_rng(seed)
    values = np.cumsum(np.repeat(random.integers(-(2**40), 2**40, 20), random.integers(1, 9, 20)))
    column = Column()
    for more in np.split(values, np.sort(random.integers(len(values), size=9))):
        column = column.extended(more)
    assert column.at(np.arange(len(values))).tolist() == values.tolist()
    assert len(column.values) <= 21


def test_a_long_lifes_page_reads_its_log_once_and_still_follows_it(plant, short, monkeypatch):
    last = len(life_of(0))
    plant.end("7", 1, "failure")
    plant.run("7", 0, left=15, ago=DAY)
    plant.get("/engines/7")
    with monkeypatch.context() as patch:
        patch.setattr(Records, "history", None)
        plant.run("7", 0, first=last - 14, left=13)
        page, zoomed, table = (page_of(plant, each) for each in ("", "?from=100", "?table=true"))
        assert "which ended in a failure" in page_of(plant, "?life=1")
    assert f"cycles 1 to {last - 13}" in page
    assert "Warned in time" in page
    assert f"1 to 100 of {last - 13}." in table
    changes = [re.findall(r"(?:Up|Down) by \S+", each) for each in (page, zoomed)]
    assert changes[0] == changes[1] != []
    plant.stream.send(event("note", note="Seen to"))
    assert "Seen to" in page_of(plant)


def page_of(plant, query=""):
    return words(plant.get(f"/engines/7{query}").body.decode())


def test_older_entries_are_a_link_away(plant):
    plant.run("7", 0, left=150)
    plant.stream.send(*(event("note", note=f"Round {n}.", time=time.time() - 99 + n) for n in range(45)))
    assert "Round 0." not in (page := page_of(plant))
    assert "Show older entries" in page
    assert "Round 0." in page_of(plant, "?everything=true")
