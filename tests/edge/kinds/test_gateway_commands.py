import runpy
from pathlib import Path

import pytest
from click.testing import CliRunner

from ruld.commands.compile import command
from ruld.doctor.examination import examine
from ruld.errors import UserError
from ruld.model.bundle import ONNX
from ruld.model.catalog import read_catalog

copy_model = runpy.run_path(Path(__file__).parents[3] / "deploy/kit/build.py")["copy_model"]


def test_doctor_checks_each_kind_and_finds_a_table_that_applies_to_nothing(plant, tmp_path):
    (plant / "pump" / ONNX).write_bytes(b"cut")
    (config := tmp_path / "ruld.toml").write_text("model = 'models'\n[kinds.fans.alerts]\nwarning = 40")
    findings = examine({"config_path": config, "state_dir": tmp_path}, ["broker", "metrics", "disk", "gpu"])
    fan, old, pump, typo = (each for each in findings if each.check == "model")
    assert [each.status for each in (fan, old, pump, typo)] == ["ok", "ok", "fail", "warn"]
    assert "belt: air-" in fan.detail
    assert pump.detail.startswith("kind pump: ")
    assert "fan, old pump, pump" in typo.mend


def test_compile_names_a_kind_that_it_cannot_read(plant, tmp_path):
    flags = ["--if-possible", "--model", str(plant), "--state-dir", str(tmp_path)]
    assert CliRunner().invoke(command, flags).exit_code == 0
    (plant / "pump" / ONNX).write_bytes(b"cut")
    with pytest.raises(UserError, match="kind pump: "):
        CliRunner().invoke(command, flags, catch_exceptions=False)


def test_the_kit_carries_every_kind_and_component_and_refuses_a_damaged_one(plant, tmp_path):
    copy_model(plant, tmp_path / "kit")
    original, copy = (read_catalog(folder).kinds.values() for folder in (plant, tmp_path / "kit"))
    assert [(k.name, k.engines, k.fingerprint) for k in copy] == [
        (k.name, k.engines, k.fingerprint) for k in original
    ]
    (plant / "fan/components/belt/manifest.json").unlink()
    with pytest.raises(SystemExit, match="belt"):
        copy_model(plant, tmp_path / "other kit")
