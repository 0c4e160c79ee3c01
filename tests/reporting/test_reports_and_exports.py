import csv
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import ezdxf
import numpy as np
import pytest

import crackgis
from tests.drawn_survey import bridge_file, crack, survey
from tests.helpers import layer, sql

HOSTILE = '=1+1 <script>document.title="x"</script> %%d \\U+0041 Brücke 桥\nline, "two"'
WORKFLOWS = Path(__file__).parents[2] / "workflows"


@pytest.fixture
def reviewed(tmp_path):
    old = [crack([(1, 1), (1, 2)], width_mm=2), crack([(3, 1), (4, 1)]), crack([(2, 0.1), (2, 0.9)], face=1)]
    survey(tmp_path / "2026.gpkg", old)
    path = survey(tmp_path / "2027.gpkg", [crack([(1, 1), (1, 2.5)], width_mm=2), *old[1:]], 2027)
    note = HOSTILE.replace("'", "''")
    sql(
        path,
        f"""UPDATE cracks SET note = '{note}', reviewer = '{note}', review = 'confirmed', gauged_width_mm = 1.9
            WHERE crack_id = 'C0001';
        UPDATE cracks SET review = 'rejected' WHERE crack_id = 'C0002';""",
    )
    crackgis.regrade(path, bridge=bridge_file(tmp_path / "bridge.geojson", **{HOSTILE: (0, 0, 10, 4, {})}))
    return path


def test_the_report_in_chromium(reviewed, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        assert not os.environ.get("CI_RUN")
        pytest.skip("Chromium is not installed")
    growth = crackgis.track([tmp_path / "2026.gpkg", reviewed], tmp_path / "g.gpkg").output
    page = crackgis.report(growth, tmp_path / "r.html", title=HOSTILE)
    quiet = "--headless --disable-gpu --no-first-run --disable-background-networking --disable-sync"
    browser = [chromium, *quiet.split(), "--disable-component-update", f"--user-data-dir={tmp_path / 'profile'}"]
    browser += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []  # root has none
    dom = subprocess.run([*browser, "--dump-dom", page.as_uri()], capture_output=True, text=True, timeout=90).stdout
    assert "<script" not in dom and dom.count("&lt;script&gt;") >= 5 and "C0002" not in dom
    assert re.findall("<h2.*?>(.*?)</h2>", dom) == [
        *("Condition", "What changed", "What was not seen", "Key view", "Quantities", "Crack maps", "The worst cracks"),
        *("Growth", "Coverage", "Gauged against measured widths", "Method and limits", "Review", "Signature"),
        "Schedule of cracks",
    ]
    assert "2.30 m in all" in dom and "bias of +0.10 mm" in dom and "Longer by 0.50 m a year" in dom
    assert {link[:5] for link in re.findall(r'(?:src|href)="(.*?)"', dom)} == {"data:"}


@pytest.mark.slow
def test_reports_of_a_bridge_of_nothing_and_of_changes_alone(bridge, reviewed, tmp_path):
    page = crackgis.report(bridge.summary.output, tmp_path / "r.html").read_text("utf-8")
    assert page.count("A map of") >= 3 and "Round side, unrolled" in page
    assert "No crack was found" in crackgis.report(survey(tmp_path / "none.gpkg", []), tmp_path / "r.html").read_text(
        "utf-8"
    )
    growth = crackgis.track([tmp_path / "2026.gpkg", reviewed], tmp_path / "g.gpkg").output
    reviewed.unlink()
    assert "only the changes are shown" in crackgis.report(growth, tmp_path / "r.html").read_text("utf-8")


def lengths_by_layer(path):
    found = {}
    for line in ezdxf.readfile(path).modelspace().query("LWPOLYLINE"):
        length_m = np.linalg.norm(np.diff(line.get_points("xy"), axis=0), axis=1).sum()
        found[line.dxf.layer] = found.get(line.dxf.layer, 0) + length_m
    return {name: length_m for name, length_m in found.items() if name.startswith("CRACK_")}


@pytest.mark.slow
def test_dxf_is_true_to_scale_by_grade(reviewed, bridge, tmp_path):
    path = crackgis.export(reviewed, tmp_path / "a.dxf")
    assert lengths_by_layer(path) == pytest.approx({"CRACK_CS3_POOR": 1.5, "CRACK_CS2_FAIR": 0.8})
    document = ezdxf.readfile(path)
    assert document.units == ezdxf.units.M and not document.audit().has_errors
    assert "C0001 1.90 mm" in [text.plain_text() for text in document.modelspace().query("TEXT[layer=='LABELS']")]
    assert lengths_by_layer(crackgis.export(reviewed, tmp_path / "b.dxf", face="f2")) == pytest.approx(
        {"CRACK_CS2_FAIR": 0.8}
    )
    whole = lengths_by_layer(crackgis.export(bridge.summary.output, tmp_path / "c.dxf"))
    assert sum(whole.values()) == pytest.approx(bridge.summary.length_m, rel=0.01)


@pytest.mark.parametrize(("decimal_comma", "separator", "length"), [(False, ",", "1.5"), (True, ";", "1,5")])
def test_csv_opens_in_excel_and_runs_nothing(reviewed, tmp_path, decimal_comma, separator, length):
    path = crackgis.export(reviewed, tmp_path / "a.csv", decimal_comma=decimal_comma)
    assert path.read_bytes().startswith(b"\xef\xbb\xbfcrack_id")
    with path.open(encoding="utf-8-sig", newline="") as file:
        first, second = csv.DictReader(file, delimiter=separator)
    assert (first["length_m"], first["note"]) == (length, "'" + HOSTILE)
    assert first["element"] == "'" + HOSTILE.replace("\n", " ")  # a name is one line
    assert second["crack_id"] == "C0003" and "chip" not in first and first["z"] == "100"


def test_geojson_is_in_wgs84(reviewed, tmp_path):
    first, _ = json.loads(crackgis.export(reviewed, tmp_path / "a.geojson").read_text("utf-8"))["features"]
    assert first["geometry"]["coordinates"][0][0] == pytest.approx([11.6 + 1.3426e-5, 48.1 + 0.8993e-5, 100], abs=2e-8)
    assert first["properties"]["note"] == HOSTILE and first["properties"]["width_resolved"] is True


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("export", "-o", "a.docx"), ".dxf or .csv"),
        (("export", "-o", "theirs.csv"), "--overwrite"),
        (("export", "-o", "a.dxf", "--face", "F9"), "only F1, F2"),
        (("export", "-o", "a.dxf", "--layer", "photos"), "cannot be written"),
        (("report", "-o", "theirs.html"), "--overwrite"),
        (("report", "-o", "a.docx"), ".pdf or .html"),
    ],
)
def test_mistakes_are_named_and_replace_nothing(reviewed, tmp_path, run, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    for name in ("theirs.csv", "theirs.html"):
        Path(name).write_text("mine")
    status, printed = run(*arguments, reviewed)
    assert status == 2 and words in printed and not list(tmp_path.glob("a.*"))
    assert Path("theirs.csv").read_text("utf-8") == Path("theirs.html").read_text("utf-8") == "mine"


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (WORKFLOWS / page).read_text("utf-8"), re.DOTALL)


def test_the_analysts_queries_run_as_written(reviewed, tmp_path, monkeypatch):
    from crackgis.store.database import query

    monkeypatch.chdir(tmp_path)
    crackgis.track(["2026.gpkg", "2027.gpkg"], "growth.gpkg")
    answers = [query(Path(text.split()[1]), text) for text in blocks("queries.md", "sql")]
    assert len(answers) >= 6 and all(answers) and answers[0][0]["crack_id"] == "C0001"
    names = {}
    exec("\n".join(blocks("queries.md", "python")), names)
    assert names["by_station"].sum().sum() == pytest.approx(2.3) and list(names["near_widest"].crack_id) == ["C0001"]


@pytest.mark.slow
def test_the_growth_workflow_runs_as_written(flight, tmp_path, run, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for year in ("2026", "2027"):
        shutil.copytree(flight.source, f"photos-{year}")
    bridge_file(tmp_path / "bridge.gpkg", Deck=(-3, -3, 3, 3, {}))
    for line in "".join(blocks("growth.md", "sh")).splitlines():
        assert run(*line.partition("#")[0].split()[1:])[0] == 0, line
    assert set(layer("growth.gpkg", "changes").change) == {"stable"} and Path("growth.html").exists()
