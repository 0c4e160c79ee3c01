"""The glTF model: what it says of itself, and what Khronos's validator says of it."""

import json
import struct
import subprocess

import numpy as np
import pytest

import crackgis
from tests.drawn_survey import FRAME, UTM, crack, survey
from tests.reviewer import mark, outline
from tests.tools import tool

HOSTILE = '"}] <script> Brücke 桥'
VALIDATE = """
const [validator, model] = process.argv.slice(1);
require(validator).validateBytes(new Uint8Array(require("fs").readFileSync(model)))
    .then(report => console.log(JSON.stringify(report)));
"""


@pytest.fixture
def spalled(tmp_path):
    path = survey(tmp_path / "a.gpkg", [crack([(1, 1), (1, 2.5)], width_mm=2), crack([(2, 0.1), (2, 0.9)], face=1)])
    mark(path, "C0001", note="Private remark")
    outline(path, [(5, 1), (6, 1), (6, 1.5), (5, 1.5)], kind="spall", severity=3, note="Private remark")
    outline(path, [(7, 1), (8, 1), (8, 2), (7, 2)], kind="patch")
    crackgis.describe(path, structure_name=HOSTILE)
    return path


def tree_of(path):
    content = path.read_bytes()
    return json.loads(content[20 : 20 + struct.unpack_from("<I", content, 12)[0]])


def test_its_extras_have_its_place_and_the_totals(spalled):
    model = crackgis.export(spalled, spalled.with_suffix(".glb"))
    extras = tree_of(model)["scenes"][0]["extras"]
    assert (extras["structure_name"], extras["crs"]) == (HOSTILE, "EPSG:32632") and b"Private" not in model.read_bytes()
    assert extras["origin"] == pytest.approx(FRAME.to_map(np.array([(5, 2, 99.5)]), UTM)[0], abs=0.01, rel=0)
    assert extras["totals"] == pytest.approx({"cracks": 2, "length_m": 2.3, "defects": 2, "defects_m2": 1.5}, abs=0.002)
    assert {name: (own["cracks"], own["defects"]) for name, own in extras["states"].items()} == {
        "CS3 poor": (1, 1),
        "CS2 fair": (1, 0),
        "Not graded": (0, 1),
    }
    in_feet = tree_of(crackgis.export(spalled, spalled.with_name("us.glb"), units="us"))["scenes"][0]["extras"]
    assert in_feet["totals"]["length_ft"] == pytest.approx(7.546, abs=0.001)
    assert [(row["unit"], row["total"], sum(row["states"].values())) for row in in_feet["elements"]] == [
        ("ft2", 431, 431),
        ("ft2", 108, 108),
    ]


@pytest.mark.slow
def test_khronoss_validator_finds_no_fault(spalled, bridge, tmp_path):
    validator = tool("node/node_modules/gltf-validator")
    for n, (path, face) in enumerate([(spalled, None), (spalled, "F2"), (bridge.summary.output, None)]):
        model = crackgis.export(path, tmp_path / f"{n}.glb", face=face)
        report = json.loads(subprocess.check_output(["node", "--eval", VALIDATE, validator, model]))
        assert (report["issues"]["numErrors"], report["issues"]["numWarnings"]) == (0, 0), report["issues"]["messages"]
        assert report["info"]["hasTextures"] and report["info"]["totalTriangleCount"]
