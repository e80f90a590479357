import re
import shutil

import pytest

from ruld.config import load_settings
from ruld.domain.channels import NASA_CHANNELS
from ruld.errors import UserError
from ruld.model import catalog
from ruld.model.bundle import ONNX
from ruld.model.catalog import folder_name, read_catalog, write_members
from tests.support.kinds import channels, put
from tests.support.manual import ROOT, examples


def settings_of(folder, text):
    (folder / "ruld.toml").write_text(f"state_dir = 'state'\n{text}")
    return load_settings(folder / "ruld.toml")


@pytest.mark.parametrize(
    ("engine", "has", "kind"),
    [
        ("P1", channels("flow"), "pump"),
        ("P2", channels("flow"), "old pump"),
        ("P1", ("flow0",), "pump"),
        ("1", channels("air"), "fan"),
        ("new", (*(name.upper() for name in channels("air")[2:]), "other"), "fan"),
        ("X9", channels("air"), "old pump"),
    ],
)
def test_the_config_comes_first_and_then_training_and_then_channels(plant, engine, has, kind):
    choice = read_catalog(plant, patterns={"old pump": ["X*"]}).choose(engine, has)
    assert (choice.name, choice.kind.name, choice.reason) == (kind, kind, None)


def test_an_engine_that_fits_none_or_several_is_told_why(plant):
    several, none = (read_catalog(plant).choose("new", has) for has in (channels("flow"), ["air1", "oil"]))
    assert (several.kind, several.may_learn, none.kind, none.may_learn) == (None, False, None, True)
    assert "old pump, pump" in several.reason
    assert "no model" in none.reason


def test_a_plain_bundle_serves_every_engine_and_the_shipped_one_only_turbofans(plant):
    assert read_catalog(plant / "pump").choose("any", ["oil"]).name == "default"
    assert read_catalog(plant / "pump", is_learning=True).choose("any", ["oil"]).may_learn
    assert read_catalog(None).choose("any", NASA_CHANNELS[:6]).name == "default"
    assert read_catalog(None).choose("any", ["oil", "T24"]).kind is None


def test_a_bad_part_costs_itself_alone_and_a_reload_keeps_the_old_one(plant):
    before = read_catalog(plant)
    assert list(before.kinds["fan"].parts) == [None, "belt"]
    (plant / "fan" / "components" / "belt" / ONNX).write_bytes(b"cut")
    put(plant / "pump", "water")
    after = read_catalog(plant)
    assert list(after.errors) == ["fan"]
    served = after.choose("F1", channels("air")).kind
    assert list(served.parts) == [None] and "checksum" in served.damaged["belt"]
    kinds = after.falling_back_on(before).kinds
    assert [name for name in kinds if kinds[name].fingerprint != before.kinds[name].fingerprint] == ["pump"]
    (plant / "fan" / ONNX).write_bytes(b"cut")
    assert "checksum" in read_catalog(plant).choose("F1", channels("air")).reason
    with pytest.raises(UserError, match="checksum"):
        read_catalog(plant / "fan")


def test_a_learnt_model_serves_its_own_engine_until_a_trained_one_fits(plant, tmp_path):
    put(tmp_path / "state" / "models" / "learnt-A", "oil", ["A"])
    put(tmp_path / "state" / "models" / "learnt-B", "air", ["B"])
    found = settings_of(tmp_path, "model = 'models'").catalog()
    assert found.choose("A", channels("oil")).kind.is_learnt
    assert found.choose("other", channels("oil")).may_learn
    assert found.choose("B", channels("air")).name == "fan"


def test_too_many_kinds_are_refused_before_any_is_read(tmp_path):
    for number in range(catalog.MOST_KINDS + 1):
        write_members(tmp_path / str(number), [], [])
    with pytest.raises(UserError, match="65 kinds, past the limit of 64"):
        read_catalog(tmp_path)


@pytest.mark.parametrize("name", ["../up", ".", "a/b", "50%", "Pümpe 2", "components", "kind.json"])
def test_any_name_is_one_folder_and_comes_back(plant, name):
    shutil.move(plant / "fan", plant / folder_name(name))
    assert read_catalog(plant).kinds.keys() == {name, "pump", "old pump"}


def test_the_examples_in_the_manual_and_in_configs_load(tmp_path):
    for text in (*examples("docs/kinds.md", "toml"), (ROOT / "configs/plant.toml").read_text()):
        transformer = settings_of(tmp_path, text).of_engine("TX1")
        assert (transformer.cycles.every, list(transformer.alerts.limits)) == ("1h", ["oil_temp"])


def test_a_kind_inherits_what_it_leaves_out(plant, tmp_path):
    settings = settings_of(
        tmp_path,
        """
        horizons = [7]
        alerts = { warning = 40, critical = 20, stale_after_seconds = 60 }
        [kinds.blower]
        engines = "B*"
        model = "models/fan"
        topic = "air/{engine}/{tag}"
        feed = { format = "tags" }
        cycles = { every = "1h" }
        alerts = { on = "anomaly" }
        [kinds.pump]
        topics = { cycle = "water/{engine}" }
        """,
    )
    blower, pump = settings.of_engine("B1", "pump"), settings.of_engine("P1", "pump")
    assert (blower.topics.cycle, blower.feed.format, blower.horizons) == ("air/{engine}/{tag}", "tags", (7,))
    assert (blower.alerts.warning, blower.alerts.stale_after_seconds) == (None, 60)
    assert (pump.topics.cycle, pump.cycles, pump.alerts.warning) == ("water/{engine}", None, 40)
    assert settings.of_engine("other") is settings
    assert settings.catalog().choose("B1", []).kind.path == plant / "fan"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[kinds.a]\nengine = ['A']", "did you mean kinds.a.engines?"),
        ("[kinds.a]\ntopic = 'a/#/b'", "kinds.a.topic: + must be"),
        ("[kinds.a.feed]\nformat = 'tags'", 'kinds.a: format = "tags"'),
        ("topics.cycle = 'in'\nfeed.engine = 'id'\nkinds.a.feed.engine = 'unit'", "give it its own topic"),
        ("[learn]\nafter = 30", "has a unit"),
        ("".join(f"[kinds.k{number}]\n" for number in range(65)), "at most 64"),
    ],
)
def test_a_mistake_in_a_kind_is_named(tmp_path, text, cause):
    with pytest.raises(UserError, match=re.escape(cause)):
        settings_of(tmp_path, text)
