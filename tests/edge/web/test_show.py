import json
import re
import shlex

import pytest
from click.testing import CliRunner

from ruld.cli import ruld
from ruld.errors import UserError
from tests.edge.web.plant import ODD_ID, serving
from tests.support.manual import examples
from tests.support.stream import life_of


def show(plant, *arguments):
    command = ["show", *arguments, "--state-dir", str(plant.settings.state_dir)]
    return CliRunner().invoke(ruld, command, catch_exceptions=False).stdout


def test_it_gives_what_the_api_gives(fleet):
    whole = json.loads(show(fleet, "--json"))
    assert whole["engines"] == fleet.json("/api/engines")["engines"]
    assert whole["track_record"].items() <= fleet.json("/api/track-record").items()
    for engine in ("worn", "pump", ODD_ID):
        assert json.loads(show(fleet, engine, "--json")) == fleet.engine(engine)
    assert json.loads(show(fleet, "worn", "--json", "--life", "1")) == fleet.engine("worn", "?life=1")


def test_the_manuals_commands(fleet):
    [block] = [each for each in examples("docs/monitoring.md", "sh") if each.startswith("ruld show")]
    whole, one, document = (show(fleet, *shlex.split(line)[2:]) for line in block.splitlines())
    assert whole.startswith("engine worn: ")
    assert "1 failure in 2 ended lives; 1 warned in time" in whole
    assert "recording; It is only being recorded, because no model" in whole
    assert f"life 1: ended before failure, cycles 1 to {len(life_of(12)) - 15}" in one
    assert "overhaul" in one
    assert re.search(r"critical: \d+ cycles left", one)
    assert json.loads(document)["engine"] == "017"


def test_with_the_daemon_stopped_it_still_notices_silence(tmp_path):
    with serving(tmp_path) as plant:
        plant.run("7", 0, left=150, ago=10**6)
    assert show(plant).startswith(f"engine 7: cycle {len(life_of(0)) - 150}, no estimate, silent")


def test_a_mistyped_id_gets_a_hint(fleet):
    with pytest.raises(UserError, match=r"no engine 'O17'\. Did you mean '017'"):
        show(fleet, "O17")
