"""The requests that say what the report should say."""

from crackgis.pipeline.describing import ENTRIES, described
from crackgis.pipeline.editing.editor import Edited
from crackgis.pipeline.editing.request import Request
from crackgis.records.inspection import Inspection


def describe(inspection: Inspection, request: Request) -> Edited:
    """Sets whichever of the particulars are given."""
    given = {name: request.text(name) or "" for name in ENTRIES if name in request}
    return Edited(described(inspection, given, {}), f"Saved the {' and '.join(given).replace('_', ' ')}")


def judge(inspection: Inspection, request: Request) -> Edited:
    """Gives a state to what could not be assessed of an element, or without a severity takes that back."""
    element, severity = request.needed("element"), request.text("severity")
    verdict = f"{severity}: {request.text('reason') or ''}" if severity else ""
    words = f"Gave a state to the rest of {element}" if severity else f"Left the rest of {element} unassessed"
    return Edited(described(inspection, {}, {element: verdict}), words, element)
