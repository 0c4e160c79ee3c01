"""The requests of the plugin, on drawn surveys whose answers are known exactly."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import crackgis
from crackgis.errors import InputError
from crackgis.pipeline.editing.session import Session
from crackgis.pipeline.loading import load
from crackgis.store.database import query
from tests import reviewer
from tests.drawn_survey import FRAME, UTM, bridge_file, crack, mapped, survey
from tests.helpers import layer

DECK, WALL = None, "F2"


def tapering(*line, face=0):
    """Returns a crack that is 0.2 mm wide in its first half, and 2 mm in its second."""
    whole = crack(line, face=face)
    widths_mm = np.where(np.arange(len(whole.widths_mm)) < len(whole.widths_mm) / 2, 0.2, 2.0)
    return replace(whole, widths_mm=widths_mm, width_mean_mm=1.1, width_max_mm=2.0)


class Panel:
    """Sends requests as the plugin does, with points in the drawn survey's metres."""

    def __init__(self, path):
        self.path, self.session = path, Session()

    def __call__(self, do, *points, **values):
        if points and not values.get("face"):
            points = FRAME.to_map(np.array(points, float), UTM).tolist()
        request = {"survey": str(self.path), "do": do, "points": points, "reviewer": "Åsa", **values}
        return json.loads(json.dumps(self.session.answer(json.dumps(request)), default=str))

    def rows(self):
        return reviewer.rows(self.path)

    def assert_graded(self):
        """The file must hold what a command would work out from it afresh."""
        tables = ("cracks", "off_structure", "set_aside", "widths", "defects", "quantities", "elevations", "changes")

        def contents():
            present = {name for (name,) in query(self.path, "SELECT name FROM sqlite_master")}.intersection(tables)
            rows = {name: [row[1:] for row in query(self.path, f"SELECT * FROM {name}")] for name in present}
            return {name: sorted(own, key=repr) for name, own in rows.items() if own}

        before = contents()
        crackgis.regrade(self.path)
        assert contents() == before and before["cracks"]


@pytest.fixture
def panel(tmp_path):
    cracks = [tapering((1, 1), (3, 1)), crack([(3.2, 1), (4, 1)]), tapering((5, 0.1), (5, 0.9), face=1)]
    return Panel(survey(tmp_path / "a.gpkg", cracks))


def test_looking_at_a_survey_leaves_its_file_as_it_is_and_closed(panel):
    before = panel.path.read_bytes(), panel.path.stat().st_mtime_ns
    reply = panel("refresh")
    assert [face["face"] for face in reply["faces"]] == ["deck", "wall"] and reply["undo"] is None
    assert sum(row["quantity"] for row in reply["quantities"]) == pytest.approx(50, abs=0.01)
    assert (panel.path.read_bytes(), panel.path.stat().st_mtime_ns) == before
    panel("mark", crack_id="C0001", review="confirmed")
    assert [each.name for each in panel.path.parent.iterdir()] == ["a.gpkg"]


def test_a_mark_is_signed_and_graded_and_an_override_can_be_taken_off(panel):
    reply = panel("mark", crack_id="C0002", gauged_width_mm=1.5, note=" l'été ")
    row = panel.rows().loc["C0002"]
    assert (row.severity, row.note, row.reviewer, reply["cracks"]) == (3, "l'été", "Åsa", ["C0002"])
    worst = [row for row in panel("mark", crack_id="C0002", severity_override=4)["quantities"] if row["severity"] == 4]
    assert [(row["cracks"], row["crack_length_m"]) for row in worst] == [(1, 0.8)]
    panel("mark", crack_id="C0002", severity_override=None, gauged_width_mm=0)
    panel("split", (3.5, 1))  # a grade that has changed in memory must not pass for one that was typed
    assert panel.rows().loc["C0002"].severity == 2 and panel.rows().severity_override.isna().all()
    panel.assert_graded()


@pytest.mark.parametrize(
    ("face", "point", "name", "lengths_m"),
    [(DECK, (1.8, 1.03), "C0001", (1.2, 0.8)), (WALL, (5.02, 0.4), "C0003", (0.5, 0.3))],
)
def test_a_split_gives_each_half_its_own_width_and_the_gauge_to_the_wider(panel, face, point, name, lengths_m):
    panel("mark", crack_id=name, gauged_width_mm=2.2, note="by the joint")
    assert panel("split", point, face=face)["words"] == f"Split C0004 off {name}"
    halves = panel.rows().loc[[name, "C0004"]]
    assert list(halves.length_m) == pytest.approx(lengths_m, abs=0.003) and set(halves.note) == {"by the joint"}
    assert list(halves.width_graded_mm) == [2.2, 0.2] and list(halves.severity) == [3, 1]
    panel.assert_graded()


@pytest.mark.parametrize(
    ("face", "points", "name", "left_m"),
    [(DECK, [(1.9, 1), (2.8, 1.2)], "C0001", 0.9), (WALL, [(5, 0.45), (5, 0.8)], "C0003", 0.35)],
)
def test_a_trim_removes_the_side_that_is_clicked_and_its_grade(panel, face, points, name, left_m):
    panel("trim", *points, face=face)
    row = panel.rows().loc[name]
    assert row.length_m == pytest.approx(left_m, abs=0.003) and row.severity == 1
    assert list(layer(panel.path, "set_aside").crack_id) == [name]
    assert face is DECK or layer(panel.path, "elevations").length.sum() == pytest.approx(left_m, abs=0.003)
    panel.assert_graded()


def test_a_branch_goes_with_its_side_and_a_mesh_loses_one_line(tmp_path):
    fork = crack([(1, 1), (2, 1)], [(2, 1), (3, 1)], [(2, 1), (2, 1.5)])
    mesh = crack([(5, 1), (6, 1)], [(6, 1), (6, 2)], [(6, 2), (5, 2)], [(5, 2), (5, 1)])
    panel = Panel(survey(tmp_path / "a.gpkg", [fork, mesh]))
    panel("split", (1.5, 1))
    with pytest.raises(InputError, match="closed mesh"):
        panel("split", (5.4, 1))
    panel("trim", (5.4, 1), (5.8, 1))
    assert list(panel.rows().length_m) == pytest.approx([2, 3.4, 0.5], abs=0.003)


def test_a_merge_lets_no_word_on_one_part_hide_the_other(panel):
    panel("mark", crack_id="C0002", gauged_width_mm=0.4, severity_override=1, review="sealed", note="old")
    assert panel("merge", (2, 1), crack_id="C0002")["subject"] == "C0001"
    row = panel.rows().loc["C0001"]
    assert (row.length_m, row.severity, row.review) == (pytest.approx(2.8, abs=0.002), 3, "confirmed")
    assert "old" in row.note and "C0002 was gauged at 0.4 mm and set to CS1 good and marked as sealed" in row.note
    assert "C0002" not in panel.rows().index
    panel.assert_graded()


def test_undo_and_redo_retrace_every_kind_of_edit_and_give_no_number_twice(panel):
    def state():
        found = load(panel.path)
        cracks = sorted(
            (c.crack_id, c.standing, c.size, c.review.note, len(c.widths)) for c in found.cracks if c.counts
        )
        return cracks, found.quantities, [d.area_m2 for d in found.defects], len(found.bridge.elements)

    states = [state()]
    for do, points, values in [
        ("split", [(2, 1)], {}),
        ("delete_crack", [], {"crack_id": "C0003"}),
        ("draw_defect", [(6, 2), (7, 2), (7, 3)], {"kind": "spall", "severity": 3}),
        ("propose", [], {}),
    ]:
        panel(do, *points, **values)
        states.append(state())
    for expected in states[-2::-1]:
        panel("undo")
        assert state() == expected
    assert panel("redo")["words"] == "Redone: Split C0004 off C0001" and state() == states[1]
    panel("undo")
    reply = panel("split", (2, 1))
    assert reply["words"] == "Split C0005 off C0001" and reply["redo"] is None


def test_an_edit_in_another_program_is_taken_in_and_cannot_be_undone_away(panel):
    panel("mark", crack_id="C0001", review="confirmed")
    reviewer.mark(panel.path, "C0001", note="typed in the table")
    with pytest.raises(InputError, match="changed outside the panel"):
        panel("undo")
    reviewer.trim(panel.path, "C0002", 0.5)
    assert panel("mark", crack_id="C0001", review="sealed")["cracks"] is None  # any may have changed
    rows = panel.rows()
    assert rows.note["C0001"] == "typed in the table" and rows.length_m["C0002"] == pytest.approx(0.4, abs=0.002)


@pytest.mark.parametrize(("face", "name"), [(DECK, "F1"), (WALL, "F2")])
def test_a_defect_has_its_true_area_on_any_face(panel, face, name):
    reply = panel("draw_defect", (7, 0.2), (7.5, 0.2), (7.5, 0.6), (7, 0.6), face=face, kind="spall", severity=4)
    (defect,) = reply["defects"]
    assert (defect["area_m2"], defect["face_id"], reply["words"]) == (0.2, name, "Drew D0001, of 0.200 m²")
    assert 0.2 <= sum(row["quantity"] for row in reply["quantities"] if row["severity"] == 4) <= 0.6
    reply = panel("describe_defect", defect_id="D0001", severity=2, note="hollow")
    assert not [row for row in reply["quantities"] if row["severity"] == 4]
    panel.assert_graded()
    assert panel("delete_defect", defect_id="D0001")["defects"] == [] and layer(panel.path, "defects").empty


def test_the_bridge_is_proposed_corrected_and_drawn(panel):
    def totals(reply):
        names = [each["name"] for each in reply["elements"]]
        return {name: sum(row["quantity"] for row in reply["quantities"] if row["element"] == name) for name in names}

    reply = panel("propose")
    assert totals(reply) == pytest.approx({"Deck": 40, "Girder": 10}, rel=0.01)
    assert [each["element_number"] for each in reply["elements"]] == ["12", "110"]
    panel("set_station", start_station_m=100)
    panel("describe_element", element="Girder", name="G1", element_number="109")
    row = panel.rows().loc["C0003"]
    assert (row.element, row.station_m) == ("G1", pytest.approx(105, abs=0.02)) and "prestressed" in row.severity_label

    reply = panel("assign_face", face="F2", element="Edge beam")
    assert [face["element"] for face in reply["faces"]] == ["Deck", "Edge beam"] and list(totals(reply)) == [
        "Deck",
        "Edge beam",
    ]
    reply = panel("draw_element", (0, 0.5), (3.1, 0.5), (3.1, 4), (0, 4), element="Deck")
    assert reply["off_structure"] == 1 and totals(reply)["Deck"] == pytest.approx(3.1 * 3.5, abs=0.01)
    panel("draw_axis", (10, 2), (0, 2))
    assert panel.rows().station_m["C0001"] == pytest.approx(108, abs=0.01)
    panel.assert_graded()
    assert panel("assign_face", face="F1", element="Deck")["off_structure"] == 0


def test_a_drawn_element_gives_up_a_face_and_keeps_the_rest(panel, tmp_path):
    whole = bridge_file(tmp_path / "b.gpkg", Slab=(0, -0.05, 10, 4, {}), Kerb=(0, -0.01, 10, 0.01, {"face": "wall"}))
    crackgis.regrade(panel.path, bridge=whole)
    assert [face["element"] for face in panel("assign_face", face="F2", element="Web")["faces"]] == ["Slab", "Web"]
    crackgis.regrade(panel.path, bridge=whole)  # the same file again does not undo it
    assert list(panel.rows().element) == ["Slab", "Slab", "Web"]


@pytest.mark.parametrize("seed", range(3))
def test_any_run_of_edits_leaves_what_a_whole_regrade_would(tmp_path, seed):
    rng = np.random.default_rng(seed)
    starts = [(0.4 + 0.27 * n + rng.uniform(0, 0.1), rng.uniform(0.2, 2)) for n in range(30)]
    cracks = [crack([(x, y), (x + 0.02, y + 1.5)], width_mm=rng.uniform(0.1, 1.5)) for x, y in starts]
    panel = Panel(survey(tmp_path / "a.gpkg", cracks))
    panel("propose") if seed else None
    order = rng.permutation(29).tolist()
    for n, do in zip(order, ["split", "trim", "delete_crack", "mark", "undo", "merge", "trim", "mark"], strict=False):
        (x, y), name = starts[n], f"C{n + 1:04}"
        cut = (x, y + rng.uniform(0.3, 1.2))
        panel(do, cut, (x, y), crack_id=f"C{order.pop() + 1:04}" if do == "merge" else name, review="rejected")
    panel.assert_graded()


@pytest.mark.slow
def test_edits_and_the_review_of_changes_survive_a_rerun_and_carry_into_the_next_year(tmp_path):
    first, second = tmp_path / "2026.gpkg", tmp_path / "2027.gpkg"
    same = [
        crack([(1, 1), (3, 1)], width_mm=2),
        crack([(2, 0.1), (2, 0.9)], face=1, width_mm=2),
        crack([(5, 3), (6, 3)]),
    ]
    before, after = [*same, crack([(8, 1), (8, 2)], width_mm=2)], [*same, crack([(8, 1), (8, 3)], width_mm=2)]
    mapped(first, before)
    panel = Panel(first)
    panel("propose")
    panel("split", (2.2, 1))
    panel("trim", (2, 0.6), (2, 0.9), face=WALL)
    panel("delete_crack", crack_id="C0002")
    panel("draw_defect", (7, 0.2), (7.5, 0.2), (7.5, 0.6), face=WALL, kind="spall", severity=3)
    edited = panel.rows().length_m.sort_index()
    mapped(first, before, overwrite=True)
    assert dict(panel.rows().length_m) == pytest.approx(dict(edited), abs=0.03)

    mapped(second, after, 2027, previous=first)
    panel = Panel(second)
    assert dict(panel.rows().length_m) == pytest.approx(dict(edited) | {"C0003": 2}, abs=0.03)
    assert [(d["element"], d["area_m2"]) for d in panel("refresh")["defects"]] == [("Girder", pytest.approx(0.1, 0.02))]
    panel("review_change", crack_id="C0003", new_date="2027-05-01", review="dismissed")
    panel("review_change", crack_id="C0001", new_date="2027-05-01", review="accepted")
    panel.assert_graded()
    with pytest.raises(InputError, match="accepted or dismissed"):
        mapped(second, after, 2027, overwrite=True)
    mapped(second, after, 2027, previous=first, overwrite=True)
    crackgis.track([first, second], tmp_path / "growth.gpkg")
    for path in (second, tmp_path / "growth.gpkg"):
        standing, withdrawn = (layer(path, name).set_index("crack_id") for name in ("changes", "withdrawn_changes"))
        assert "grown" not in set(standing.change) and standing.change_review["C0001"] == "accepted"
        assert list(withdrawn.loc["C0003", ["change", "change_review", "change_reviewer"]]) == [
            "grown",
            "dismissed",
            "Åsa",
        ]
        Panel(path)("review_change", crack_id="C0003", new_date="2027-05-01", review="unreviewed")
        assert layer(path, "new_stretches").length_m.sum() == pytest.approx(1, abs=0.05)
    assert "C0003" in panel.rows().index


@pytest.mark.parametrize(
    ("do", "points", "values", "words"),
    [
        ("split", [(6, 3)], {}, "No crack is within 10 cm"),
        ("split", [(1.005, 1)], {}, "the tip of C0001"),
        ("split", [(60, 3)], {}, "on no deck"),
        ("trim", [(2, 1)], {}, "2 or more"),
        ("merge", [(2, 1)], {"crack_id": "C0001"}, "No other crack"),
        ("mark", [], {"crack_id": "C0009"}, "no crack C0009"),
        ("mark", [], {"crack_id": "C0001", "severity_override": 7}, "Use one of: 1, 2, 3, 4"),
        ("mark", [], {"crack_id": "C0001", "gauged_width_mm": -1}, "from 0 to 500"),
        ("draw_defect", [(1, 1), (2, 2), (2, 1), (1, 2)], {}, "crosses itself"),
        ("draw_element", [(50, 1), (52, 1), (52, 2)], {"element": "Far"}, "on any face"),
        ("paint", [], {}, "Use one of: mark"),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(panel, do, points, values, words):
    before = panel.path.read_bytes()
    with pytest.raises(InputError, match=words):
        panel(do, *points, **values)
    assert panel.path.read_bytes() == before and panel("refresh")["undo"] is None


def test_the_facets_of_the_3d_view_cover_the_faces_and_carry_the_cracks(panel):
    reply = panel("facets")
    planes = np.array([facet["plane"] for facet in reply["facets"]])
    assert {tuple(each) for each in np.cross(planes[:, 1], planes[:, 2]).round(3) + 0.0} == {(0, 0, 1), (0, -1, 0)}
    on_wall = [np.array(line) for n, name, _, lines in reply["lines"] if name == "C0003" for line in lines]
    assert 0.8 <= sum(np.ptp(line[:, 1]) for line in on_wall) <= 0.85 and len(reply["pictures"]) == 2


@pytest.mark.slow
def test_the_command_answers_line_by_line_and_outlives_a_mistake(panel):
    lines = ["not JSON", json.dumps({"survey": str(panel.path), "do": "mark", "crack_id": "C0001", "note": "桥"})]
    done = subprocess.run(
        [sys.executable, "-m", "crackgis", "edit"], input="\n".join(lines).encode(), capture_output=True
    )
    assert [json.loads(line)["event"] for line in done.stdout.splitlines()] == [
        "error",
        "reply",
    ] and not done.returncode
    assert panel.rows().note["C0001"] == "桥"
