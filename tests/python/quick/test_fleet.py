"""Inventory files from Python."""

import pytest

import smforge


def test_check_and_diff_read_an_inventory(engine, tmp_path):
    fleet = tmp_path / "fleet.csv"
    fleet.write_text("GPU;Driver\nNVIDIA H200;595.58.03\nNVIDIA H200;595.58.03\nTesla P40;\n", "utf-16")
    devices = engine.check(fleet=fleet, driver=550)["devices"]
    assert [(each["device_name"], each["driver_version"]) for each in devices] == [
        ("NVIDIA H200", "13.2"),
        ("Tesla P40", "12.4"),
    ]
    assert len(engine.check("cpu", fleet=str(fleet))["devices"]) == 3
    assert "Tesla P40" in [
        change["device"] for change in smforge.diff(engine, engine, fleet=fleet)["changes"]
    ]


def test_a_wrong_inventory_names_its_line(engine, tmp_path):
    fleet = tmp_path / "fleet.csv"
    fleet.write_text("l4\nrtx-4009\n")
    with pytest.raises(smforge.Error, match=r"fleet\.csv:2:1: .*rtx-4090"):
        engine.check(fleet=fleet)
    with pytest.raises(smforge.ArgumentError, match="no device was given"):
        engine.check()
