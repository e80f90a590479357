import pytest

from ruld.domain.channels import NASA_CHANNELS, ChannelIndex, canonical, label


@pytest.mark.parametrize("name", ["S2", "s_02", "T24", "t24 (°R)", "sensor measurement 2", "SENSOR_2"])
def test_spellings_of_a_sensor(name):
    assert canonical(name) == "sensor_2"


@pytest.mark.parametrize("name", ["setting1", "op_setting_1", "Operational Setting 1", "Altitude"])
def test_spellings_of_a_setting(name):
    assert canonical(name) == "setting_1"


def test_other_names_lose_case_and_punctuation_but_stay_distinct():
    assert canonical("Oil Temp.") == canonical("oil_temp")
    assert len({canonical(name) for name in ("probe 1.2", "probe 12", "%", "#", "油温", "水温")}) == 6


def test_the_closest_spelling_wins():
    index = ChannelIndex(["T2", "S1"])
    assert [index.find(name) for name in ("T2", "t2", "s_1", "flow")] == [0, 0, 1, None]


def test_only_a_turbofan_gets_nasas_words():
    assert label("sensor_4", NASA_CHANNELS) == "T50, LPT outlet temperature"
    assert label("P2", ["P1", "P2", "flow"]) == "P2"
