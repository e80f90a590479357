import numpy as np
import pytest
from msgspec.structs import replace

from ruld.errors import UserError
from ruld.tables import Layout, read_history
from tests.support.tables import life_rows, write_csv


def table(**columns):
    """Two engines of 12 cycles. Each column is a function of the row's number and its cycle."""
    lines = [["engine", "cycle", "flow", *columns]]
    for row in range(24):
        cycle = row % 12 + 1
        lines.append([row // 12, cycle, row * 0.37, *(cell(row, cycle) for cell in columns.values())])
    return "\n".join(",".join(map(str, line)) for line in lines)


@pytest.mark.parametrize(
    "name",
    [
        "RUL",
        "rul_clipped",
        "Remaining Cycles",
        "ttf",
        "label1",
        "event",
        "failed",
        "will_fail",
        "fault_type",
        "piecewiseRUL",
        "max_cycle",
        "Unnamed: 0",
        "id",
    ],
)
def test_labels_and_ids_are_never_features(read, name):
    history = read(table(**{name: lambda row, cycle: 12 - cycle}))
    assert history.channels == ("flow",)
    assert name in history.ignored


def test_columns_that_only_their_values_give_away(read):
    history = read(
        table(
            entry=lambda row, cycle: row + 100,
            age=lambda row, cycle: cycle - 1,
            site=lambda row, cycle: "north",
            spare=lambda row, cycle: "",
            ruler_width=lambda row, cycle: row % 3,
        )
    )
    assert history.channels == ("flow", "ruler_width")
    assert history.ignored == {"entry": "an index", "age": "an index", "site": "text", "spare": "empty"}


def test_a_label_under_another_name_is_asked_about(read):
    rows = [f"{end},{n},{n * 0.37 % 1},{end - n}\n" for end in (9, 14, 20) for n in range(1, end + 1)]
    content = "engine,cycle,flow,y\n" + "".join(rows)
    with pytest.raises(UserError, match="'y' gives away the label"):
        read(content, all_failed=True)
    assert read(content, all_failed=True, trust=("y",)).channels == ("flow", "y")
    with pytest.raises(UserError, match="--trust has no effect, as no check doubts 'flow'"):
        read(content, all_failed=True, trust=("y", "flow"))


def test_keys_that_hold_something_else_are_refused(read):
    keys = [(engine, cycle) for engine, length in ((1, 30), (2, 40)) for cycle in range(1, length + 1)]
    swapped = "cycle,engine,flow\n" + "".join(f"{engine},{cycle},0.5\n" for engine, cycle in keys)
    with pytest.raises(UserError, match="not swapped"):
        read(swapped)
    assert len(read(swapped, engine_column="cycle", cycle_column="engine").lives) == 2
    with pytest.raises(UserError, match="'id' counts up from row to row"):
        read("id,cycle,flow\n" + "".join(f"{row},{cycle},0.5\n" for row, (_, cycle) in enumerate(keys)))


@pytest.mark.parametrize("cycles", [1, 3])
def test_a_fleet_logged_cycle_by_cycle_is_not_taken_for_swapped(read, cycles):
    rows = [(engine, cycle) for cycle in range(1, cycles + 1) for engine in range(1, 42 - cycle)]
    assert len(read("id,cycle,flow\n" + "".join(f"{e},{c},0.5\n" for e, c in rows)).lives) == 40


def test_named_sensors_are_the_only_ones_read(read):
    content = table(batch=lambda row, cycle: "7A" if row == 3 else 7, RUL=lambda row, cycle: 12 - cycle)
    assert read(content, sensors=("Flow",)).channels == ("flow",)
    with pytest.raises(UserError, match="'RUL' is a label"):
        read(content, sensors=("flow", "RUL"))
    with pytest.raises(UserError, match="no column 'heat'"):
        read(content, settings=("heat",))


def test_key_columns_are_found_named_or_remembered(read, bundle):
    content = "pump,starts,flow\nA,1,0.5\nA,2,0.6\n"
    with pytest.raises(UserError, match=r"no engine column.*--engine-column.*'pump'"):
        read(content)
    with pytest.raises(UserError, match=r"no cycle column.*--cycle-column"):
        read(content, engine_column="pump")
    history = read(content, engine_column="Pump", cycle_column="starts")
    assert (history.engine_column, history.cycle_column) == ("pump", "starts")
    spec = replace(bundle.spec, engine_column="pump", cycle_column="starts")
    assert read(content.replace("flow", "T24"), spec).lives[0].engine == "A"
    assert read(table().replace("flow", "T24"), spec).lives[0].engine == "0"


def test_rival_columns_are_not_chosen_between(read, bundle):
    with pytest.raises(UserError, match="'unit_id', 'unit_no' could each be"):
        read("unit_id,unit_no,cycle,flow\n1,2,1,0.5\n")
    with pytest.raises(UserError, match="'s2', 'T24' all mean 'sensor_2'"):
        read("unit,cycle,s2,T24\n1,1,642.1,650.1\n", bundle.spec)
    with pytest.raises(UserError, match="several columns 'flow'"):
        read("unit,cycle,flow,flow\n1,1,0.5,0.6\n")


def test_another_machine_keeps_its_own_names(read):
    assert read("unit,time,T2,S1,P2\n1,1,0.5,0.6,0.7\n").channels == ("T2", "S1", "P2")


def test_files_are_separate_fleets_with_their_columns_matched(tmp_path):
    one, other = tmp_path / "one.csv", tmp_path / "other.csv"
    one.write_text("engine,cycle,flow,heat\n1,1,0.5,80.5\n")
    other.write_text("unit;cycle;Heat;noise\n1;1;90,5;3\n")
    history = read_history([one, other], Layout())
    assert history.channels == ("flow", "heat", "noise")
    assert [(life.source, life.engine) for life in history.lives] == [(str(one), "1"), (str(other), "1")]
    np.testing.assert_array_equal(history.lives[1].values, [[np.nan, 90.5, 3]])
    with pytest.raises(UserError, match="named twice"):
        read_history([one, one], Layout())


class TestMisplacedColumns:
    @pytest.fixture
    def read_as(self, tmp_path, bundle):
        def read_as(header, **layout):
            rows = life_rows(bundle.spec, 1, seed=1)
            path = write_csv(
                tmp_path / "f.csv", [dict(zip(header, row.values(), strict=True)) for row in rows]
            )
            return read_history([path], Layout(**layout), bundle.spec)

        return read_as

    def test_shifted(self, read_as, bundle):
        with pytest.raises(UserError, match="shifted by 1"):
            read_as(["engine", "cycle", *bundle.spec.channels[1:], "spare"])

    def test_swapped_and_mended(self, read_as, bundle):
        swap = {"sensor_2": "sensor_9", "sensor_9": "sensor_2"}
        header = ["engine", "cycle", *(swap.get(name, name) for name in bundle.spec.channels)]
        with pytest.raises(
            UserError, match=r"'sensor_2', 'sensor_9' hold other sensors' values, as if swapped"
        ):
            read_as(header)
        mended, right = (
            read_as(header, renames=tuple(swap.items())),
            read_as(["engine", "cycle", *bundle.spec.channels]),
        )
        np.testing.assert_array_equal(mended.lives[0].values, right.lives[0].values)
