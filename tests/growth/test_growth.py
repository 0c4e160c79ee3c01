import shutil
from dataclasses import replace
from datetime import datetime
from unittest import mock

import fiona
import numpy as np
import pytest

import crackgis
from crackgis.simulation.ageing import aged, score_growth
from crackgis.simulation.flight import write_flight
from crackgis.simulation.scene import Cracking, Optics
from tests import drawn_survey
from tests.drawn_survey import FACES, crack, survey
from tests.helpers import SMALL_FLIGHT, layer, sql
from tests.real_growth import changes_between, mapped

SHIFT_M = (3, 0, 40)
FIRST = replace(SMALL_FLIGHT, strips=3, photos_per_strip=7, cracking=Cracking(6, (0.8, 3), (0.3, 0.6)), seed=520)
SECOND = replace(
    FIRST,
    strips=4,
    overlap=(0.7, 0.73),
    date=datetime(2027, 5, 12),
    datum_shift_m=SHIFT_M,
    exposure=0.7,
    optics=Optics(0.9, 3, 1.45),
    seed=521,
)


@pytest.fixture(scope="module")
def years(tmp_path_factory):
    folder = tmp_path_factory.mktemp("years")
    before, after, fates = aged(FIRST.scene(np.random.default_rng(0)))
    truths = [
        write_flight(folder / n, plan, revisit=(FIRST, scene))
        for n, plan, scene in (("1", FIRST, before), ("2", SECOND, after))
    ]
    for name in "12":
        crackgis.map_survey(folder / name, folder / f"{name}.gpkg")
    return folder, truths, fates


@pytest.mark.slow
def test_two_flights_in_other_datums_given_in_the_wrong_order(years, tmp_path):
    folder, truths, fates = years
    for name in "12":  # without their images
        shutil.copy(folder / f"{name}.gpkg", tmp_path)
    growth = crackgis.track([tmp_path / "2.gpkg", tmp_path / "1.gpkg"], tmp_path / "g.gpkg")
    found = score_growth(folder / "1.gpkg", growth.output, *truths, fates, np.array(SHIFT_M))
    assert (
        len(set(fates)) == 5 and found.ids_kept >= 0.95 and found.changes_named >= 0.9 and found.false_changes <= 0.05
    ), found


@pytest.mark.slow
def test_the_next_survey_keeps_ids_and_reviews_unless_the_crack_changed(years, tmp_path):
    folder = years[0]
    old = shutil.copy(folder / "1.gpkg", tmp_path / "old.gpkg")
    changes = layer(crackgis.track([old, folder / "2.gpkg"], tmp_path / "g.gpkg").output, "changes")
    (kept, rejected, *_), (grown, *_) = (changes.crack_id[changes.change == each] for each in ("stable", "grown"))
    sql(
        old,
        f"""ALTER TABLE cracks ADD COLUMN job INTEGER;
        UPDATE cracks SET review = 'confirmed', note = 'Riß', gauged_width_mm = 1.1, severity_override = 4, job = 7,
            reviewer = 'inspector 1', review_date = '2026-06-01' WHERE crack_id IN ('{kept}', '{grown}');
        UPDATE cracks SET review = 'rejected' WHERE crack_id = '{rejected}';""",
    )
    with fiona.open(old, "a", layer="cracks") as cracks:
        x, y = (
            layer(old, "faces")
            .buffer(-0.2)[0]
            .difference(layer(old).buffer(0.1).union_all())
            .point_on_surface()
            .coords[0]
        )
        line = {"type": "MultiLineString", "coordinates": [[(x, y, 0), (x + 0.03, y, 0)]]}
        cracks.write({"geometry": line, "properties": dict.fromkeys(cracks.schema["properties"]) | {"note": "drawn"}})
    for _ in range(2):
        summary = crackgis.map_survey(folder / "2", tmp_path / "new.gpkg", previous=old, overwrite=True)
        rows = layer(summary.output).set_index("crack_id")
        marks = rows[["review", "note", "gauged_width_mm", "severity", "reviewer", "job"]]
        assert marks.loc[kept].tolist() == ["confirmed", "Riß", 1.1, 4, "inspector 1", 7] and rows.index.is_unique
        assert marks.loc[grown].tolist()[:2] == ["unreviewed", "Riß"] and rows.severity[grown] < 4
        assert rows.review[rejected] == "rejected" and rejected not in set(layer(summary.output, "changes").crack_id)
        assert rows[rows.note == "drawn"].centroid.item().coords[0] == pytest.approx((x + 3.015, y + 0.1), abs=0.04)
    assert set(changes.crack_id[changes.change.isin(["stable", "grown"])]) <= set(rows.index)
    assert not set(changes.crack_id[changes.change == "not_found"]) & set(rows.index)
    with pytest.raises(crackgis.InputError, match="later than this survey"):
        crackgis.map_survey(folder / "1", tmp_path / "x.gpkg", previous=summary.output)


def tracked(tmp_path, *surveys):
    paths = [
        survey(tmp_path / f"{i}.gpkg", cracks, 2026 + 2 * i, **options) for i, (cracks, options) in enumerate(surveys)
    ]
    return layer(crackgis.track(paths, tmp_path / "g.gpkg").output, "changes").sort_values(["new_date", "crack_id"])


def across(x, from_m=1.0, to_m=2.0, width_mm=2.0):
    return crack([(x, from_m), (x, to_m)], width_mm=width_mm, sigma_mm=0.1)


def test_extension_branching_merging_and_crossing(tmp_path):
    old = [across(1), across(2), across(3, 0.5, 1.5), across(3.001, 1.8, 2.4), across(4), across(5), across(6)]
    new = [
        across(1, 1, 2.4),
        crack([(2, 1), (2, 1.5)], [(2, 1.5), (2, 2)], [(2, 1.5), (2.3, 1.5)], width_mm=2, sigma_mm=0.1),
        across(3, 0.5, 2.4),
        across(4, width_mm=2.5),
        across(5, 1, 2.02, width_mm=2.1),
        across(6),
        crack([(5.6, 1.5), (6.4, 1.5)], width_mm=2),
    ]
    rows = tracked(tmp_path, (old, {}), (new, {}))
    assert rows.set_index("crack_id").change.to_dict() == dict.fromkeys(
        ["C0001", "C0002", "C0003", "C0005"], "grown"
    ) | {
        "C0006": "stable",
        "C0007": "stable",
        "C0008": "new",
    }
    assert (
        list(rows.length_change_m[:3]) == pytest.approx([0.4, 0.3, 0.3], abs=0.005)
        and rows.merged_ids.dropna().item() == "C0004"
    )
    assert list(rows.length_rate_m_per_year[:5]) == pytest.approx(
        [0.2, 0.15, 0.15, np.nan, np.nan], abs=0.005, nan_ok=True
    )
    assert list(rows.width_rate_mm_per_year[2:5]) == pytest.approx([np.nan, 0.25, np.nan], abs=0.005, nan_ok=True)
    assert list(layer(tmp_path / "g.gpkg", "new_stretches").length) == pytest.approx([0.4, 0.3, 0.3], abs=0.04)


def test_what_a_survey_could_not_see_is_no_change(tmp_path):
    hairline = crack([(1, 2), (1, 3)], width_mm=0.3)
    tapering = replace(across(2, 1, 3), widths_mm=np.r_[np.full(50, 2.0), np.full(51, 0.3)])
    old = [across(2), across(3), across(9)], {"searched": [(0, 10, 0.5)]}
    rows = tracked(tmp_path, old, ([hairline, tapering], {"searched": [(0, 8, 0.2)], "pictured": [across(2)]}))
    assert list(rows.change) == ["stable", "not_found", "not_observed", "first_seen"]


def test_what_an_older_model_missed_is_no_change(tmp_path):
    there = [across(1, 1, 3, 3), across(2, width_mm=3)]
    old = [across(1, 1, 2, 3)], {"pictured": there}
    rows = tracked(tmp_path, old, ([*there, across(4, width_mm=3)], {"model": "newer"}))
    assert list(rows.change) == ["stable", "first_seen", "new"]


def test_a_crack_keeps_its_id_through_a_survey_that_left_it_out(tmp_path):
    rows = tracked(
        tmp_path,
        ([across(1), across(9)], {}),
        ([across(0.5), across(1)], {"searched": [(0, 8, 0.2)]}),
        ([across(0.5), across(1), across(9, width_mm=3)], {}),
    )
    assert list(rows.crack_id) == ["C0001", "C0002", "C0003"] * 2
    assert list(rows.change) == ["stable", "not_observed", "new", "stable", "grown", "stable"]
    assert rows.width_rate_mm_per_year.dropna().item() == pytest.approx(0.25, abs=0.005)


def test_surveys_without_cracks(tmp_path):
    assert list(tracked(tmp_path, ([], {}), ([], {}), ([across(1)], {}), ([], {})).change) == ["new", "not_found"]


def test_mistakes_get_one_plain_message(mosaic, tmp_path, run):
    first, other = survey(tmp_path / "a.gpkg", [across(1)]), survey(tmp_path / "b.gpkg", [across(1)], 2027, texture=1)
    third = shutil.copy(other, tmp_path / "c.gpkg")
    for arguments, words in [
        ((first,), "two or more"),
        ((first, first), "each once"),
        ((first, other), "no surface in common"),
        ((first, mosaic.summary.output), "has no date"),
        ((first, mosaic.source), "not a survey from crackgis"),
        ((first, tmp_path / "absent.gpkg"), "no such file"),
    ]:
        status, printed = run("track", *arguments, "-o", tmp_path / "g.gpkg")
        assert status == 2 and words in printed and not (tmp_path / "g.gpkg").exists()
    assert "not from crackgis track" in run("track", first, other, "-o", third, "--overwrite")[1]


def test_surveys_of_different_places_are_refused(flight, tmp_path):
    write_flight(tmp_path / "photos", replace(SMALL_FLIGHT, site=(11.7, 48.1)))
    elsewhere = crackgis.map_survey(tmp_path / "photos", tmp_path / "o.gpkg").output
    with pytest.raises(crackgis.InputError, match="different places, 7.4 km apart"):
        crackgis.track([flight.summary.output, elsewhere], tmp_path / "g.gpkg")


@pytest.mark.slow
def test_every_face_of_a_bridge_is_tracked(bridge, tmp_path):
    summary = crackgis.map_survey(
        bridge.source, tmp_path / "again.gpkg", date="2027-01-01", previous=bridge.summary.output, crs=4326
    )
    changes = layer(summary.output, "changes")
    assert set(changes.change) == {"stable"} and set(changes.crack_id) == set(layer(bridge.summary.output).crack_id)


def test_a_crack_that_opens_in_one_place_has_grown(tmp_path):
    before = across(1, 0.5, 3.5)
    opened = np.abs(before.widths_at[:, 1] - 2) < 0.1
    after = replace(before, widths_mm=np.where(opened, 4.0, 2.0))
    rows = tracked(tmp_path, ([before], {}), ([after], {"pictured": [before, across(1, 1.9, 2.1, 4)]}))
    assert list(rows.change) == ["grown"] and rows.width_change_mm.item() == pytest.approx(2, abs=0.01)


def test_a_width_that_reads_greater_is_no_growth_unless_the_picture_is_darker(tmp_path):
    rows = tracked(tmp_path, ([across(1)], {}), ([across(1, width_mm=3)], {"pictured": [across(1)]}))
    assert list(rows.change) == ["stable"] and abs(rows.width_change_mm.item()) < 0.1


def test_a_longer_line_that_neither_picture_shows_is_not_called_stable(tmp_path):
    rows = tracked(tmp_path, ([across(1)], {}), ([across(1, 1, 3)], {"pictured": [across(1)]}))
    assert list(rows.change) == ["not_observed"] and rows.length_change_m.isna().all()


def test_a_crack_on_a_narrow_face_is_compared(tmp_path):
    def on_kerb(to_m):
        return [crack([(2, 0.12), (to_m, 0.12)], face=1, width_mm=3)], {"sizes_m": ((10, 4), (10, 0.24))}

    with mock.patch.object(drawn_survey, "FACES", (FACES[0], replace(FACES[1], origin=np.array([0, 0, 99.76])))):
        rows = tracked(tmp_path, on_kerb(3), on_kerb(3.6))
    assert list(rows.change) == ["grown"] and rows.length_change_m.item() == pytest.approx(0.6, abs=0.02)


def test_a_face_that_did_not_register_is_not_compared(tmp_path):
    def on_wall(x, width_mm):
        return crack([(x, 0.1), (x, 0.9)], face=1, width_mm=width_mm)

    rows = tracked(tmp_path, ([on_wall(1, 2), on_wall(2, 2)], {}), ([on_wall(1, 3), on_wall(3, 3)], {"repainted": 1}))
    assert list(rows.change) == ["not_observed", "not_observed", "first_seen"]


@pytest.mark.slow
def test_a_real_beam_shows_its_growth_and_no_other(data, tmp_path):
    dark, bright, after = (
        mapped(data / f"close_ups/beam/{n}.tif", tmp_path) for n in ("before_dark", "before_bright", "after")
    )
    for pair in ((dark, bright), (bright, dark)):
        assert changes_between(*pair)["stable"] >= 3 and not changes_between(*pair).keys() & {
            "grown",
            "new",
            "not_found",
        }
    assert changes_between(dark, after)["grown"] and changes_between(bright, after)["grown"]
