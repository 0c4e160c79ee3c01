import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pypdfium2
import pytest

from crackgis.simulation.girder_bridge import DEMO_BRIDGE
from tests.helpers import layer

# Fails the run if anything in it so much as looks up a host, or starts a process that could.
OFFLINE = """
import os, sys
def forbid(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto", "os.fork"):
        os._exit(99)
sys.addaudithook(forbid)
from crackgis.cli.main import main
status = main(sys.argv[1:])
assert not [name for name in sys.modules if "telemetry" in name]
sys.exit(status)
"""


@pytest.mark.slow
def test_the_tutorial_runs_as_written_and_the_demo_stays_offline(tmp_path, run, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/tutorial.md").read_text("utf-8")
    first, *rest = (shlex.split(line) for line in re.findall("^crackgis (.*)", page, re.MULTILINE))
    environment = os.environ | {"HOME": str(tmp_path / "home")}
    done = subprocess.run(
        [sys.executable, "-c", OFFLINE, *first], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "SIMULATED" in done.stdout and "demo.gpkg" in done.stdout and "Warning" not in done.stderr
    drawn_m, cracks = (
        float(re.search(r"drew \d+ cracks, ([\d.]+) m", done.stdout)[1]),
        layer(tmp_path / "demo/demo.gpkg"),
    )
    assert cracks.length_m.sum() == pytest.approx(drawn_m, rel=0.1)
    assert cracks.width_max_mm.max() < 2 * DEMO_BRIDGE.cracking.width_mm[1]
    assert [path.name for path in tmp_path.iterdir()] == ["demo"]

    monkeypatch.chdir(tmp_path)
    for arguments in rest:
        status, printed = run(*arguments)
        assert status == 0, printed
    changes = layer("demo/next-year.gpkg", "changes").change.value_counts()
    assert changes["new"] >= 1 and changes["grown"] >= 2 and changes["stable"] > 0.7 * len(cracks)
    with pypdfium2.PdfDocument("demo/next-year.pdf") as report:
        words = report[0].get_textpage().get_text_bounded()
    assert "Demo bridge" in words and f"{changes['grown']} cracks grew, and {changes['new']} appeared" in words


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "crackgis", "--help"], capture_output=True, text=True
    )
    assert "map" in done.stdout and "numpy" not in done.stderr


def test_json_progress_ends_with_the_summary(mosaic, tmp_path, run):
    name = "Brücke #1%.GPKG" if sys.platform == "win32" else "Brücke #1?.GPKG"  # Windows allows no question mark
    status, printed = run("map", mosaic.source, "-o", tmp_path / "new folder" / name, "--progress", "json")
    *steps, summary = map(json.loads, printed.splitlines())
    assert status == 0 and (summary["event"], summary["cracks"]) == ("summary", mosaic.summary.cracks)
    assert all(0 <= step["done"] <= step["total"] for step in steps) and steps[-1]["done"] == steps[-1]["total"]


def test_a_dry_run_writes_nothing(flight, tmp_path, run):
    status, printed = run("map", flight.source, "-o", tmp_path / "o.gpkg", "--dry-run")
    assert status == 0 and "8 photos" in printed and "o.ortho.tif" in printed and not list(tmp_path.iterdir())


@pytest.mark.parametrize("date", ["2026-03-04", "2026/3/4", "20260304", " 2026.03.04"])
def test_date_spellings(mosaic, tmp_path, run, date):
    assert run("map", mosaic.source, "-o", tmp_path / "o.gpkg", "--date", date)[0] == 0
    assert str(layer(tmp_path / "o.gpkg", "survey").survey_date[0].date()) == "2026-03-04"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--date", "03/04/2026"], "YYYY-MM-DD"),
        (["--date", "2026-02-30"], "YYYY-MM-DD"),
        (["--crs", "EPSG:0"], "not a known coordinate system"),
        (["--crs", "EPSG:4978"], "not a map coordinate system"),
        (["--distance", "nan"], "above zero"),
        (["--workers", "0"], "above zero"),
        (["--ortho-gsd", "0.0016"], "in millimetres"),
        (["--model", "missing.safetensors"], "no such model file"),
        (["--model", __file__], "not a crackgis model"),
        (["--device", "abacus"], "Choose from"),
        (["-o", "cracks.shp"], "must be a GeoPackage"),
        (["-o", f"{__file__}/o.gpkg"], "can be written to"),
    ],
)
def test_mistakes_get_one_plain_message(flight, tmp_path, run, arguments, words):
    status, printed = run("map", flight.source, "-o", tmp_path / "o.gpkg", "--progress", "none", *arguments)
    assert status == 2 and words in printed and len(printed.splitlines()) == 1
    assert not list(tmp_path.iterdir())


def test_a_missing_input_is_named(tmp_path, run):
    status, printed = run("map", tmp_path / "card", "-o", tmp_path / "o.gpkg")
    assert status == 2 and "card: no such file or folder" in printed
