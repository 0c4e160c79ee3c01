"""What the steps of one run share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from crackgis.engine.cache import RunCache
from crackgis.engine.options import Options
from crackgis.engine.tasks import Workers
from crackgis.inputs.survey import SurveyInputs
from crackgis.outputs.check_report import Check


@dataclass(frozen=True)
class Job:
    inputs: SurveyInputs
    options: Options  # with the device resolved
    workers: Workers
    cache: RunCache
    output: Path
    drafts: Path  # the folder in which images wait to be published, under their final names
    on_check: Callable[[Check], None] | None
