"""What the steps of one run share."""

from dataclasses import dataclass
from pathlib import Path

from crackgis.engine.cache import RunCache
from crackgis.engine.options import Options
from crackgis.engine.tasks import Workers
from crackgis.inputs.survey import SurveyInputs


@dataclass(frozen=True)
class Job:
    inputs: SurveyInputs
    options: Options  # with the device resolved
    workers: Workers
    cache: RunCache
    image: Path  # where the face's image will be published
    image_draft: Path  # and where to write it
