import json

import pytest

from crackgis.segmentation import devices


@pytest.fixture(autouse=True)
def no_torch(monkeypatch):
    monkeypatch.setattr(devices, "has_torch", lambda: False)
    monkeypatch.setattr(devices, "_may_have_gpu", lambda: True)


@pytest.mark.parametrize("command", ["train --data {0} -o m", "map {0} -o {0}.gpkg --device cuda"])
def test_training_or_a_gpu_says_what_to_install(run, mosaic, command):
    status, said = run(*(word.format(mosaic.source) for word in command.split()), "--progress", "json")
    event = json.loads(said.splitlines()[0])
    assert status == 2 and event["kind"] == "NoTorch" and "crackgis[torch]" in event["message"]


def test_a_computer_with_a_gpu_maps_on_its_cpu():
    assert devices.choose_device("auto") == ("cpu", ())
