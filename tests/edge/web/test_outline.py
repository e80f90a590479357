"""A long history's page is drawn from an outline, which must say what the whole log would."""

import re
import time

import pytest

from ruld.views import outline
from ruld.views.journal import Records
from tests.edge.web.plant import DAY
from tests.edge.web.visitor import words
from tests.simulator.gateway import Gateway
from tests.simulator.plant import simulated_lives
from tests.simulator.scenario import make_scenario
from tests.support.stream import event, life_of


@pytest.fixture
def short(monkeypatch):
    monkeypatch.setattr(outline, "LONG_LOG", 20)
    monkeypatch.setattr(outline, "MOST_POINTS", 100)


def told(log):
    *_, drawn = (life for life in log.lives[None] if life.count)
    lives = [
        (each.number, each.outcome, each.count, *(list(column) for column in (each.counters, each.cycles)))
        for each in log.lives[None]
    ]
    numbers = [each.numbers for each in drawn.readings]
    return lives, drawn.times.tolist(), numbers, drawn.estimates, drawn.alerts, log.applied(drawn)


def times_grown(seed, folder):
    gateway, kept, grown = Gateway(make_scenario(seed, simulated_lives()), folder), outline.Outlines(), []
    for _ in gateway.batches():
        with Records(folder) as records:
            name = gateway.scenario.engines[0].name
            old, fresh = (each.read(records, name, None, False) for each in (kept, outline.Outlines()))
            if fresh and fresh[0].rows > outline.LONG_LOG:
                assert told(old[0]) == told(fresh[0]), seed
                grown.append(records.version(name))
    gateway.stream.journal.close()
    return len(grown) - len(set(grown))


def test_an_outline_that_has_grown_is_the_one_that_the_whole_log_gives(tmp_path, short, monkeypatch):
    monkeypatch.setattr(outline, "MOST_POINTS", 16)
    assert sum(times_grown(seed, tmp_path / str(seed)) for seed in range(12)) > 10


def test_a_long_lifes_page_reads_its_log_once_and_still_follows_it(plant, short, monkeypatch):
    last = len(life_of(0))
    plant.end("7", 1, "failure")
    plant.run("7", 0, left=15, ago=DAY)
    plant.get("/engines/7")
    with monkeypatch.context() as patch:
        patch.setattr(Records, "log", None)
        plant.run("7", 0, first=last - 14, left=13)
        page = words(plant.get("/engines/7").body.decode())
    assert f"cycles 1 to {last - 13}" in page
    assert "Warned in time" in page
    assert "These charts leave out some readings" in page
    changes = [re.findall(r"(?:Up|Down) by \S+", each) for each in (page, page_of(plant, "?from=100"))]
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
