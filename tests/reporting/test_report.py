"""The report to sign, and what the inspector says in it."""

import csv
import html
import re
import shutil

import numpy as np
import pypdfium2
import pytest
from PIL import Image

import crackgis
from crackgis.pipeline.loading import load
from crackgis.reporting.document.blocks import Document, Paragraph
from crackgis.reporting.document.writing import write_document
from crackgis.reporting.report.evidence_pages import without_advice
from tests.drawn_survey import bridge_file, crack, mapped, survey
from tests.helpers import layer, sql
from tests.reviewer import mark

HOSTILE = '#panic("x") *b* $1$ <b>&amp; @a \\u{41} // -- Łódź 桥 다리 Мост'
OLD = [crack([(1, 1), (1, 2)], width_mm=2), crack([(2, 0.1), (2, 0.9)], face=1)]
NEW = [crack([(1, 1), (1, 2.5)], width_mm=2), OLD[1]]
COARSE_END = {"searched": ((0, 6, 0.2), (6, 10, 2.0))}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A deck of 40 m2, of which 16 were seen too coarsely to assess, and a prestressed girder."""
    elements = {"Deck": (0, 0, 10, 4, {"face": "deck", "element_number": "12"})}
    elements["Girder"] = (0, -0.1, 10, 0.1, {"face": "wall", "element_number": "109"})
    folder = tmp_path_factory.mktemp("surveyed")
    mapped(folder / "2026.gpkg", OLD, drawing=COARSE_END, bridge=bridge_file(folder / "b.geojson", **elements))
    return folder


@pytest.fixture
def surveyed(original, tmp_path):
    return shutil.copytree(original, tmp_path, dirs_exist_ok=True) / "2026.gpkg"


def pages_of(path):
    with pypdfium2.PdfDocument(path) as pdf:
        return [" ".join(page.get_textpage().get_text_bounded().split()) for page in pdf]


def filed(path):
    written = crackgis.export(path, path.with_suffix(".csv"), layer="elements", units="us", overwrite=True)
    with written.open(encoding="utf-8-sig", newline="") as file:
        return {row["element"]: row for row in csv.DictReader(file)}


def test_page_one_tells_the_client_all_and_the_pilot_nothing(surveyed, tmp_path, run):
    Image.new("RGB", (300, 100), "red").save(tmp_path / "logo.jpg")
    told = ("--structure-name", "Mill Lane", "--structure-number", "BR-7", "--client", HOSTILE, "--weather", "dry")
    assert run("describe", surveyed, *told, "--findings", "Last year's.", "--logo", tmp_path / "logo.jpg")[0] == 0
    later = mapped(tmp_path / "2027.gpkg", NEW, 2027, {"searched": ((0, 10, 0.6),)}, previous=surveyed).output
    crackgis.describe(later, temperature="-4 °F", recommendations="Seal it.\n\nThen gauge it.")

    first, *rest = pages_of(crackgis.report(later, tmp_path / "r.pdf"))
    for words in ("Mill Lane", "BR-7", HOSTILE, "-20 °C", "Seal it. Then gauge it.", "2.30 m in all"):
        assert words in first
    assert "Since 2026-05-01: 1 crack grew, and 0 appeared. Together they add 0.50 m." in first
    assert "finer than about 0.60 mm" in first and "Last year's." not in first and "dry" not in first
    whole = " ".join([first, *rest])
    assert "fly closer" in " ".join(load(later).notes) and not re.search(r"\bfly\b|--[a-z]", whole, re.IGNORECASE)
    assert "Deck: top (F1)" in whole and re.search(r"Deck m² 2026-05-01 40\.00 23\.\d\d .* Change 0 -23\.", whole)
    with pypdfium2.PdfDocument(tmp_path / "r.pdf") as pdf:
        assert (np.abs(pdf[0].render().to_numpy()[..., :3] - np.array([0, 0, 255])) < 9).all(axis=2).mean() > 0.005

    page = html.unescape(re.sub("<.*?>", "", crackgis.report(later, tmp_path / "r.html").read_text("utf-8")))
    assert HOSTILE in page and "1 crack grew, and 0 appeared. Together they add 0.50 m." in page


def test_a_judged_state_is_filed_is_owned_up_to_and_lasts_for_one_survey(surveyed, tmp_path, run):
    before = filed(surveyed)["Deck"]
    assert (before["not_assessed"], before["judged"]) == ("172", "0")
    assert run("describe", surveyed, "--judge", "deck", "Fair: sounded by hand")[0] == 0
    mapped(surveyed, OLD, drawing=COARSE_END, overwrite=True)
    after = filed(surveyed)["Deck"]
    assert [after[key] for key in ("total", "cs2", "not_assessed", "judged")] == [before["total"], "172", "0", "172"]
    first, *rest = pages_of(crackgis.report(surveyed, tmp_path / "r.pdf", units="us"))
    assert "The inspector gave a state to what the photos could not assess of Deck." in first
    assert "Deck 172 ft² CS2 fair sounded by hand" in " ".join(rest).replace("\u2060", "")

    assert filed(mapped(tmp_path / "2027.gpkg", OLD, 2027, COARSE_END, previous=surveyed).output)["Deck"] == before
    crackgis.regrade(surveyed, "mlit")
    assert layer(surveyed, "quantities").judged_severity.isna().all()
    crackgis.regrade(surveyed, "aashto")
    assert filed(surveyed)["Deck"] == after
    crackgis.describe(surveyed, judge={"Deck": ""})
    assert filed(surveyed)["Deck"] == before


def test_tracked_surveys_are_compared_in_quantities_too(tmp_path):
    paths = [survey(tmp_path / f"{year}.gpkg", cracks, year) for year, cracks in ((2026, OLD), (2027, NEW))]
    growth = crackgis.track(paths, tmp_path / "growth.gpkg").output
    page = re.sub("<.*?>", " ", crackgis.report(growth, tmp_path / "r.html").read_text("utf-8"))
    # The crack has entered two more square feet, which is 0.19 m2.
    assert re.search(r"All faces.*Change +0 +-0\.1[89] +0 +\+0\.1[89] ", " ".join(page.split()))


def test_a_national_number_gives_its_material_and_a_conflict_is_named(surveyed):
    assert layer(surveyed).severity_label.tolist()[1] == "CS3 poor (AASHTO prestressed concrete)"
    sql(surveyed, "UPDATE bridge_elements SET unit = 'each' WHERE element = 'Deck'")
    assert any("national element 12 is reinforced and counted in 'm2'" in note for note in load(surveyed).notes)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--judge", "Pier", "1"), "It has Deck, Girder"),
        (("--judge", "Deck", "CS5"), "'CS5' is no state"),
        (("--temperature", "68"), "such as 18C or 64F"),
        (("--logo", "b.geojson"), "cannot be read as a picture"),
        (("--logo", "absent.png"), "absent.png"),
    ],
)
def test_a_mistake_in_the_particulars_is_named_and_changes_nothing(surveyed, run, monkeypatch, arguments, words):
    monkeypatch.chdir(surveyed.parent)
    status, printed = run("describe", surveyed, "--client", "A", *arguments)
    assert status == 2 and words in printed and not load(surveyed).particulars


def test_every_crack_in_the_worst_two_states_has_a_photo(tmp_path):
    cracks = [crack([(x / 2, 1), (x / 2, 1.5)], width_mm=2 if x < 14 else 0.5) for x in range(1, 19)]
    path = mapped(tmp_path / "a.gpkg", cracks).output
    mark(path, "C0018", severity_override=4)
    page = crackgis.report(path, tmp_path / "r.html").read_text("utf-8")
    assert set(re.findall(r'aria-label="(C\d+)"', page)) == {f"C{n:04}" for n in (*range(1, 14), 18)}


def test_a_pdf_is_never_replaced_unasked_since_it_may_be_signed(surveyed, tmp_path):
    (tmp_path / "r.pdf").write_bytes(b"signed")
    with pytest.raises(crackgis.InputError, match="--overwrite"):
        crackgis.report(surveyed, tmp_path / "r.pdf")


def test_every_script_prints_or_is_named(tmp_path):
    names = ["Γέφυρα", "גשר", "جسر", "पुल", "สะพาน", "橋はし", "ხიდი", "Կամուրջ", "Cầu", "a\x00b\tc"]
    write_document(tmp_path / "a.pdf", Document("Bridges", "", list(map(Paragraph, names))))
    assert all(name in pages_of(tmp_path / "a.pdf")[0] for name in ("Γέφυρα", "橋はし", "ხიდი", "Cầu", "a b c"))
    with pytest.raises(crackgis.InputError, match="Install a font"):
        write_document(tmp_path / "b.pdf", Document("Bridges", "", [Paragraph("\U000d1234")]))


@pytest.mark.parametrize(
    ("note", "facts"),
    [
        ("Sizes may be out by 4.5%. Fly a wider block, with RTK.", "Sizes may be out by 4.5%."),
        ("It is a guess. They may be swapped; draw the axis.", "It is a guess. They may be swapped."),
        ("Left out: 3 photos. Sizes hold.", "Left out: 3 photos. Sizes hold."),
        ("--face was not needed.", None),
    ],
)
def test_a_note_keeps_its_facts_and_loses_its_advice(note, facts):
    assert without_advice(note) == facts
