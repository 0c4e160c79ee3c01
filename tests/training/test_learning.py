import gzip
import json
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

import crackgis
from crackgis.networks.model_file import load_model, save_model
from crackgis.pipeline.loading import load
from crackgis.segmentation.segmenter import segmenter_for
from crackgis.training import fine_tuning, learning, trial
from crackgis.training.lessons import distances_px, kept_aside, read_lessons
from crackgis.training.review_pictures import SurveyPictures
from crackgis.training.reviews import Verdict, reviewed_cracks
from crackgis.training.setup import Settings
from crackgis.training.trial import Scores, Trial
from tests import reviewer
from tests.drawn_survey import crack, survey
from tests.helpers import layer, sql
from tests.taped_wall import review, taped_wall


@pytest.fixture(scope="module")
def unreviewed(tmp_path_factory):
    return taped_wall(tmp_path_factory.mktemp("wall"))


@pytest.fixture
def wall(unreviewed, tmp_path):
    """The survey with its first eight lines reviewed, and the IDs of all twelve."""
    path, names = shutil.copytree(unreviewed[0].parent, tmp_path / "wall") / "wall.gpkg", unreviewed[1]
    review(path, names[0:8:2], names[1:8:2])
    return path, names


@pytest.fixture
def short_trial(monkeypatch):
    monkeypatch.setattr(trial, "_RENDERED_PICTURES", 4)


def lessons_of(path):
    reviewed = reviewed_cracks(load(path))
    return read_lessons(np.random.default_rng(0), reviewed, segmenter_for(None, "cpu", "seamless", 1), lambda *_: None)


def darkness(rgb, points_xy):
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    return 1 - grey[*np.rint(points_xy).astype(int).T[::-1]].mean() / np.median(grey)


def test_each_kind_of_review_gives_its_verdict_and_the_rest_none(tmp_path):
    path = survey(tmp_path / "a.gpkg", [crack([(x, 1), (x, 2)]) for x in range(1, 10)])
    for name, state in (("C0001", "confirmed"), ("C0002", "sealed"), ("C0003", "rejected"), ("C0007", "rejected")):
        reviewer.mark(path, name, review=state)
    reviewer.delete(path, "C0004")
    reviewer.trim(path, "C0005", 0.6)
    reviewer.split(path, "C0006", 0.5)
    reviewer.draw(path, [(7.01, 1), (7.01, 2)])  # so C0007 was rejected for its line, and not for being no crack
    reviewer.mark(path, "C0008", gauged_width_mm=0.3)
    found = sorted(
        (round(each.crack.lines[0][0, 0]), each.verdict.value, round(each.crack.size.length_m, 1))
        for each in reviewed_cracks(load(path))
    )
    assert found == [
        (1, "confirmed", 1),
        (2, "confirmed", 1),
        (3, "false", 1),
        (4, "false", 1),
        (5, "confirmed", 0.6),
        (5, "false", 0.4),
        (7, "drawn", 1),
        (8, "confirmed", 1),
    ]


def test_an_unreviewed_trace_teaches_nothing():
    before = torch.tensor([0.9, 0.9, 0.9, 0.01, 0.01])  # unreviewed, rejected, painted, drawn, and plain ground
    crack, sound, trusted = (torch.arange(5) == n for n in (3, 1, 2))
    logits = torch.zeros(5, requires_grad=True)
    fine_tuning._loss(logits, before, crack, sound, trusted).backward()
    assert (-logits.grad).sign().tolist() == [0, -1, 1, 1, -1]


def test_lessons_lie_on_their_lines_and_no_crack_is_on_both_sides(wall):
    path, names = wall
    rough = reviewer.lines_of(path, names[8])[0][::15] + (0.005, 0, 0)  # ten pixels beside it
    reviewer.delete(path, names[8])
    sql(path, f"DELETE FROM widths WHERE crack_id = '{names[8]}'")
    reviewer.draw(path, rough)
    lessons, notes = lessons_of(path)
    assert not notes and len({lesson.of for lesson in lessons}) == 9
    assert all(darkness(lesson.rgb, lesson.stretch_xy) > 0.3 for lesson in lessons)
    assert sum(x.length_m for x in lessons if x.of.verdict is Verdict.FALSE) == pytest.approx(4 * 0.12, rel=0.1)
    for seed in range(10):
        taught, aside = kept_aside(np.random.default_rng(seed), lessons)
        assert {x.of.verdict for x in aside} == {Verdict.CONFIRMED, Verdict.FALSE} and len(taught) > len(aside)
        assert not {x.of for x in aside} & {x.of for x in taught}


@pytest.mark.slow
def test_an_edited_crack_is_found_in_the_photos_though_their_stored_aim_is_off(flight):
    whole = load(flight.summary.output)
    off = [replace(row, angles=tuple(np.add(row.angles, (0, 2, 0)))) for row in whole.photos]
    pictures, segmenter = SurveyPictures(replace(whole, photos=off)), segmenter_for(None, "cpu", "seamless", 1)
    cuttings = [cut for each in whole.cracks for cut in pictures.cuttings(replace(each, edit="this survey"), 1)]
    assert len(cuttings) == len(whole.cracks) and np.mean([cut.original for cut in cuttings]) >= 0.8
    for cut in cuttings:
        traced = np.argwhere(segmenter.runtime(cv2.copyMakeBorder(cut.rgb, *[0, 512] * 2, 0)[:512, :512]) > 127)
        assert np.median(distances_px(np.concatenate(cut.lines_xy)[cut.stretch], traced[:, ::-1])) <= 1.5


@pytest.mark.slow
def test_a_flight_is_read_from_its_photos_or_else_from_its_face_image_with_a_note(flight, tmp_path):
    folder = shutil.copytree(flight.source.parent, tmp_path / "moved")
    sql(folder / "deck.gpkg", "UPDATE cracks SET review = 'confirmed'; DELETE FROM cracks WHERE crack_id = 'C0001'")
    lessons, notes = lessons_of(folder / "deck.gpkg")
    assert not notes and {x.of.verdict for x in lessons} == {Verdict.CONFIRMED, Verdict.FALSE}
    assert all(darkness(x.rgb, x.stretch_xy) > 0.05 for x in lessons)
    assert sum(x.length_m for x in lessons) == pytest.approx(layer(flight.summary.output).length_m.sum(), rel=0.15)
    shutil.rmtree(folder / "photos")
    lessons, notes = lessons_of(folder / "deck.gpkg")
    assert lessons and not any(lesson.original for lesson in lessons)
    assert "coarser" in " ".join(notes) and str(folder / "photos") in notes[-1]


@pytest.mark.slow
def test_a_review_of_some_lines_clears_the_others_of_the_look_alike(wall, run):
    path, names = wall
    content, model = path.read_bytes(), path.with_name("mine.safetensors")
    options = "--steps", 250, "--tile", 64, "--progress", "json"
    status, said = run("train", "--data", path, "-o", model, *options)
    result = json.loads(said.splitlines()[-1])
    assert status == 0 and result["output"] == str(model) and path.read_bytes() == content, result["text"]
    assert result["before"]["false_m"] > 0.1 and result["after"]["false_m"] < 0.05
    assert "3 confirmed cracks and 3 false lines" in result["text"]
    assert load_model(model).training["start_from"] == load_model(None).version

    crackgis.map_survey(path.with_suffix(".tif"), path.with_name("again.gpkg"), model=model, workers=1)
    first, again = layer(path).set_index("crack_id"), layer(path.with_name("again.gpkg")).union_all().buffer(0.002)
    kept = (first.intersection(again).length / first.length)[names[8:]].to_numpy()
    assert kept[0::2].min() >= 0.95 and kept[1::2].mean() <= 0.5
    own, notes = learning._starting_model(None, load(path.with_name("again.gpkg")), Path("elsewhere/next"))
    assert own.version == load_model(model).version and not notes


def test_a_model_that_is_no_better_is_not_written_and_time_ends_the_run(wall, run, short_trial):
    model = wall[0].with_name("mine.safetensors")
    save_model(load_model(None), model)
    content = model.read_bytes()
    status, said = run("train", "--data", wall[0], "-o", model, "--overwrite", "--minutes", 1e-6, "--batch", 2)
    assert status == 4 and "in 1 step." in said and "No model was written, because it is no better" in said
    assert model.read_bytes() == content


def test_labelled_folders_are_learnt_from_and_tried_beside_a_survey(wall, tmp_path, short_trial):
    for split in ("train", "val"):
        for kind, picture in (("images", 150 - 120 * np.eye(200)), ("masks", 255 * np.eye(200))):
            (folder := tmp_path / "mine" / split / kind).mkdir(parents=True)
            cv2.imwrite(str(folder / "a.png"), picture.astype(np.uint8))
    result = learning.learn(Settings([wall[0], tmp_path / "mine"], steps=1, tile=64), tmp_path / "m.safetensors")
    assert "mine" in result.after.centreline_f1 and "Score on mine" in result.findings


@pytest.mark.parametrize(
    ("change", "objection"),
    [
        ({"false_m": 0.2}, None),
        ({"drawn_m": 0.8}, None),
        ({}, "no better"),
        ({"false_m": 1.2}, "no better"),
        ({"false_m": 0, "confirmed_m": 0.9}, "loses 10%"),
        ({"false_m": 0, "drawn_m": 0}, "drawn"),
        ({"false_m": 0, "centreline_f1": {"walls": 0.7}}, "worse on walls"),
        ({"false_m": 0, "rendered_share": 0.7}, "other concrete"),
        ({"drawn_m": 1, "unreviewed_px": 2000}, "new lines"),
    ],
)
def test_only_a_better_model_passes_its_trial(change, objection, monkeypatch):
    monkeypatch.setattr(Trial, "length_m", lambda self, verdict: 1.0)
    before = Scores(1.0, 1.0, 0.2, 1000, 500, 0.8, {"walls": 0.8}, {})
    found = Trial([], [], {}).objection(before, replace(before, **change))
    assert found is None if objection is None else objection in found


@pytest.mark.parametrize(
    ("stretches_m", "passes"),
    [
        ({"C1": [0.0, 0.2, 0.2], "C2": [0.2, 0.2], "C3": [0.2]}, True),
        ({"C1": [0.0, 0.2, 0.2], "C2": [0.2, 0.1], "C3": [0.2]}, False),
        ({"C1": [0.2, 0.2, 0.2], "C2": [0.2, 0.2], "C3": [0.0]}, False),
    ],
    ids=["one stretch", "two stretches", "a whole crack"],
)
def test_one_lost_stretch_of_a_crack_is_named_and_any_more_is_refused(stretches_m, passes):
    before = Scores(1.0, 1.2, 0.0, 1000, 500, 0.8, {}, {"C1": [0.2] * 3, "C2": [0.2] * 2, "C3": [0.2]})
    after = replace(before, false_m=0, confirmed_m=sum(map(sum, stretches_m.values())), stretches_m=stretches_m)
    trial = Trial([], [], {})
    assert (trial.objection(before, after) is None) == passes
    assert not passes or "no longer traces 0.20 m of crack C1" in trial.in_words(before, after)


def test_the_least_changed_model_that_keeps_the_gain_is_chosen():
    before = Scores(1.0, 1.0, 0.0, 1000, 500, 0.8, {}, {})
    harmful = replace(before, false_m=0, confirmed_m=0.5)
    scores = [harmful, *(replace(before, false_m=false_m) for false_m in (0.1, 0.15, 0.6))]
    assert learning._least_changed(Trial([], [], {}), before, scores) == 2
    assert learning._least_changed(Trial([], [], {}), before, [harmful, before]) == 0


@pytest.mark.parametrize(
    ("edit", "options", "words"),
    [
        ("review = 'unreviewed'", [], "with no reviewed crack. Confirm at least 3"),
        ("review = 'rejected'", [], "with 12 false lines. Confirm at least 3"),
        ("review = 'confirmed'", [], "Reject, trim or draw at least 3"),
        ("note = ''", ["--recipe", "masks"], "--recipe does not apply"),
        ("note = ''", ["--minutes", "0"], "above zero"),
        ("note = ''", ["--from", "structure-filter"], "draws centrelines"),
        ("note = ''", ["-o", "other.gpkg"], "the output is a model"),
        ("note = ''", ["--data", "absent.gpkg"], "absent.gpkg"),
    ],
)
def test_what_cannot_be_learnt_from_is_refused_in_words(wall, run, edit, options, words):
    sql(wall[0], f"UPDATE cracks SET {edit}")
    status, said = run("train", "--data", wall[0], "-o", wall[0].with_name("mine.safetensors"), *options)
    assert status == 2 and words in said


def test_a_stopped_run_does_not_promise_to_resume(wall, run, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(learning, "read_lessons", stop)
    status, said = run("train", "--data", wall[0], "-o", wall[0].with_name("mine.safetensors"))
    assert status == 130 and "starts from the beginning" in said and "resume" not in said


def test_a_missing_orthomosaic_is_named(tmp_path, run):
    path = survey(tmp_path / "a.gpkg", [crack([(x, 1), (x, 2)]) for x in range(1, 7)])
    review(path, ["C0001", "C0002", "C0003"], ["C0004", "C0005", "C0006"])
    sql(path, "UPDATE faces SET image = 'gone.tif'")
    status, said = run("train", "--data", path, "-o", tmp_path / "mine.safetensors")
    assert status == 2 and "no picture shows them finely enough: 6" in said and "gone.tif" in said


@pytest.mark.parametrize("name", ["format1", "format2"])
def test_a_file_of_an_earlier_release_is_read_and_left_as_it_is(tmp_path, name):
    path = tmp_path / "old.gpkg"
    path.write_bytes(gzip.decompress((Path(__file__).parents[1] / f"data/{name}.gpkg.gz").read_bytes()))
    sql(path, "UPDATE cracks SET review = 'confirmed'")
    content, (lessons, notes) = path.read_bytes(), lessons_of(path)
    assert len(reviewed_cracks(load(path))) >= len(layer(path)) > 0 and (lessons or notes)
    assert path.read_bytes() == content
