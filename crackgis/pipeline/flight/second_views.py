"""Asking other photos about the traces that may stand in front of their face."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from crackgis.geometry.arrays import Array
from crackgis.geometry.camera import Camera
from crackgis.inputs.pixels import decode_grey
from crackgis.measurement.dropping.parallax import Question, doubtful_traces, still_there, without_contradicted
from crackgis.measurement.dropping.reasons import DropList
from crackgis.measurement.dropping.witnesses import Witnesses
from crackgis.pipeline.flight.orientation import Orientation
from crackgis.pipeline.job import Job
from crackgis.pipeline.tasks import task
from crackgis.records.observation import Observation
from crackgis.records.photo import Photo

_MARGIN_PX = 256  # below a trace, which holds the profiles across the widest


def on_the_faces(
    observations: Sequence[Observation], oriented: Orientation, job: Job, drops: DropList
) -> list[Observation]:
    """Drops what a second photo could have shown and does not. What only one photo shows stays."""
    if not observations:
        return []
    index, photos = {name: i for i, name in enumerate(job.inputs.photos)}, list(job.inputs.photos.values())
    placed, firsts = oriented.exterior.placed, [index[seen.source] for seen in observations]
    witnesses, asked = Witnesses(oriented.plans, placed, oriented.pictures), defaultdict[int, list[Question]](list)
    centres = np.array([placed[i].camera.centre for i in firsts])
    for trace in doubtful_traces(observations, centres, oriented.misregistration_m):
        for i, question in witnesses.questions(trace, firsts[trace.observation], asked).items():
            asked[i].append(question)

    tasks = [
        task(_answers, photos[i], placed[i].camera, questions, oriented.misregistration_m, reads=[photos[i].path])
        for i, questions in asked.items()
    ]
    verdicts = defaultdict(list)
    for questions, answers in zip(asked.values(), job.workers.compute("Asking second views", tasks), strict=True):
        for question, verdict in zip(questions, answers, strict=True):
            verdicts[question.trace.observation].append((question.trace, verdict))
    return [
        without_contradicted(seen, verdicts[k], drops) if k in verdicts else seen for k, seen in enumerate(observations)
    ]


def _answers(photo: Photo, camera: Camera, questions: Sequence[Question], misregistration_m: float) -> list[Array]:
    """Looks in one photo for the trace of each question."""
    rows = camera.rows_to(np.concatenate([each.trace.points[each.clear] for each in questions]), _MARGIN_PX)
    grey = decode_grey(photo, rows=rows)
    return [still_there(question, grey, camera, misregistration_m) for question in questions]
