"""Which photos show a crack, with cameras whose view is known."""

from dataclasses import replace

import numpy as np
import pytest

from crackgis.assessment.sightlines import views_of
from crackgis.geometry.camera import Camera, Lens, rotation_from_gimbal
from crackgis.pipeline.loading import load
from crackgis.records.survey import PhotoRow
from crackgis.store.geopackage import Content, drafted
from crackgis.store.surveys import write_inspection
from tests.drawn_survey import crack, survey

LENS = Lens(1001, 1001, 1000, 1000, 500, 500)


def photo(name, centre, yaw, pitch):
    camera = Camera(LENS, rotation_from_gimbal(yaw, pitch, 0), np.array(centre, float))
    return PhotoRow(name, world=camera.centre, camera=camera)


def test_a_crack_is_shown_by_the_photos_that_face_it_and_have_nothing_in_between(tmp_path):
    drawn = load(survey(tmp_path / "a.gpkg", [crack([(2, 1), (3, 1)])]))
    photos = [
        photo("far.jpg", (2.5, 1, 104), 0, -90),
        photo("half.jpg", (3.5, 1, 102), 0, -90),
        photo("near.jpg", (2.5, 1, 102), 0, -90),
        photo("elsewhere.jpg", (8, 1, 102), 0, -90),
        photo("from below.jpg", (2.5, 1, 98), 0, 90),
    ]
    with drafted(path := tmp_path / "b.gpkg", path, Content.SURVEY) as package:
        write_inspection(package, replace(drawn, photos=photos))
    found = load(path)
    measured_in, *views = views_of(
        found, replace(found.cracks[0], evidence=replace(found.cracks[0].evidence, photo="far.jpg"))
    )
    assert [(view.photo, view.share) for view in views] == [("near.jpg", 1), ("half.jpg", 0.5)]
    assert (measured_in.gsd_mm, views[0].gsd_mm) == pytest.approx((4, 2), rel=0.02)
    (line,) = measured_in.lines_px
    assert [*line[0], *line[-1]] == pytest.approx([375, 500, 625, 500], abs=2)

    deck = found.faces[0]
    roof = replace(deck, face_id="F3", face=replace(deck.face, origin=deck.face.origin + (0, 0, 3)))
    covered = replace(found, faces=[*found.faces, roof])
    assert [view.photo for view in views_of(covered, found.cracks[0])] == ["near.jpg", "half.jpg"]
