"""Answers the plugin's requests. Each names its file as `survey`, and what is wanted as `do`."""

from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from crackgis.assessment.crack_edits import crack_named
from crackgis.assessment.sightlines import views_of
from crackgis.errors import file_errors_explained
from crackgis.pipeline.drafts import held
from crackgis.pipeline.editing import bridge, cracks, defects, particulars
from crackgis.pipeline.editing.editor import Edited, Editor, Step
from crackgis.pipeline.editing.overview import layout, overview
from crackgis.pipeline.editing.request import Request
from crackgis.records.inspection import Inspection
from crackgis.reporting.facets import Facets
from crackgis.store.geopackage import Content, content_of, edited
from crackgis.store.histories import history_in, write_history
from crackgis.store.surveys import differing_ids

_EDITS: dict[str, Callable[[Inspection, Request], Edited]] = {
    edit.__name__: edit
    for edit in (
        *(cracks.mark, cracks.draw_crack, cracks.split, cracks.trim, cracks.merge, cracks.delete_crack),
        *(cracks.review_change, defects.draw_defect, defects.describe_defect, defects.delete_defect),
        *(bridge.propose, bridge.draw_axis, bridge.set_station, bridge.draw_element, bridge.assign_face),
        *(bridge.describe_element, bridge.delete_element, particulars.describe, particulars.judge),
    )
}
_OTHERS = ("refresh", "undo", "redo", "photos", "facets", "marks")


class Session:
    """Keeps the survey that was last asked about."""

    def __init__(self) -> None:
        self._editor: Editor | None = None
        self._facets: Facets | None = None

    def answer(self, line: bytes | str) -> dict[str, Any]:
        request = Request(line)
        path, wanted = Path(request.needed("survey")).resolve(), request.choice("do", [*_EDITS, *_OTHERS])
        with file_errors_explained(path):
            if wanted == "review_change" and content_of(path) is Content.HISTORY:
                return {"words": _review_tracked(path, request)}
            fresh = self._editor is None or self._editor.path != path
            if self._editor is None or fresh:
                self._editor = Editor(path)
            editor, before = self._editor, self._editor.inspection
            if wanted == "photos":
                views = views_of(before, crack_named(before, request.needed("crack_id")))
                return {"views": [asdict(view) for view in views]}
            if wanted in ("facets", "marks"):
                if self._facets is None or self._facets.faces is not before.faces:
                    self._facets = Facets(before.faces)
                return (self._facets.described() if wanted == "facets" else {}) | self._facets.marks(before)
            if wanted == "refresh":
                if not fresh:
                    editor.refresh()
                return _outcome(editor, before, None) | layout(editor.inspection) | ({"cracks": None} if fresh else {})
            if wanted in _EDITS:
                return _outcome(editor, before, editor.edit(lambda inspection: _EDITS[wanted](inspection, request)))
            step = editor.undo() if wanted == "undo" else editor.redo()
            return _outcome(editor, before, replace(step, words=f"{wanted.capitalize()}ne: {step.words}"))


def _outcome(editor: Editor, before: Inspection, step: Step | None) -> dict[str, Any]:
    """Says how the survey stands after a step. `cracks` names those whose rows differ, or is None if any may."""
    now = editor.inspection
    same_bridge = before.bridge is now.bridge
    return {
        "words": step and step.words,
        "subject": step and step.subject,
        "undo": editor.undoable[-1].words if editor.undoable else None,
        "redo": editor.redoable[-1].words if editor.redoable else None,
        "cracks": sorted(differing_ids(before.cracks, now.cracks)) if same_bridge else None,
        **overview(now),
        **({} if same_bridge else layout(now)),
    }


def _review_tracked(path: Path, request: Request) -> str:
    """Reviews a change in a result of `track`, which has no grades to follow it."""
    with held(path), edited(path, Content.HISTORY) as package:
        history = history_in(package)
        changes, words = cracks.reviewed_changes(history.changes, request)
        write_history(package, replace(history, changes=changes))
    return words
