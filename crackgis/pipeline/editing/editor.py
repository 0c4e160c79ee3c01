"""Holds one survey in memory between edits, with what is needed to undo them."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from crackgis.assessment.edits import apply_edits
from crackgis.assessment.reassessment import Assessment, reassess
from crackgis.errors import InputError
from crackgis.pipeline.drafts import held
from crackgis.records.crack import Crack
from crackgis.records.defect import Defect
from crackgis.records.inspection import Inspection
from crackgis.store.geopackage import Content, GeoPackage, edited, opened
from crackgis.store.surveys import differing_ids, read_inspection, write_inspection, write_revision

_MOST_STEPS = 200  # that can be undone


@dataclass(frozen=True)
class Edited:
    """What an edit made of an inspection, which has yet to be assessed."""

    inspection: Inspection
    words: str  # what was done, as a sentence without its full stop
    subject: str | None = None  # the crack, defect or element to show next


@dataclass(frozen=True)
class Step:
    """One edit, and the survey on the other side of it."""

    assessment: Assessment
    words: str
    subject: str | None


class Editor:
    """The file is open only during a call. If another program has changed it since the last, it is read again."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.undoable: deque[Step] = deque(maxlen=_MOST_STEPS)
        self.redoable: deque[Step] = deque()
        self._state: int | None = None  # the checksum of the file, when it last held just what is in memory
        self._assessment: Assessment
        self.refresh()

    @property
    def inspection(self) -> Inspection:
        return self._assessment.inspection

    def refresh(self) -> None:
        """Takes in what other programs have saved, and grades it. A file that cannot be written is only read."""
        try:
            with held(self.path), edited(self.path, Content.SURVEY) as package:
                found = package.checksum()
                if (state := self._caught_up(package, found)) == found:
                    package.discard()  # only looking at a survey must not change its file
            self._state = state
        except OSError:
            with opened(self.path, Content.SURVEY) as package:
                self._assessment, self._state = reassess(apply_edits(read_inspection(package))), None

    def edit(self, change: Callable[[Inspection], Edited]) -> Step:
        """Makes an edit, grades it and saves it, all or nothing."""

        def revise() -> Step:
            done = change(self.inspection)
            return Step(reassess(done.inspection, self._assessment), done.words, done.subject)

        step = self._take(revise, self.undoable)
        self.redoable.clear()
        return step

    def undo(self) -> Step:
        return self._retrace(self.undoable, self.redoable, "undo")

    def redo(self) -> Step:
        return self._retrace(self.redoable, self.undoable, "redo")

    def _retrace(self, source: deque[Step], trail: deque[Step], verb: str) -> Step:
        def last() -> Step:
            if not source:
                raise InputError(f"There is nothing to {verb} since {self.path.name} was changed outside the panel.")
            step = source[-1]
            # A number that has been given is not given again, though the edit that gave it is undone.
            then = replace(step.assessment.inspection, retired_number=self.inspection.last_number)
            return replace(step, assessment=replace(step.assessment, inspection=then))

        step = self._take(last, trail)
        source.pop()
        return step

    def _take(self, next_step: Callable[[], Step], trail: deque[Step]) -> Step:
        """Saves a step in one transaction, so that no other program's edit can come in between and be lost."""
        with held(self.path), edited(self.path, Content.SURVEY) as package:
            state = self._caught_up(package, package.checksum())
            step = next_step()
            before, after = self.inspection, step.assessment.inspection
            names = differing_ids([*before.cracks, *before.changes], [*after.cracks, *after.changes])
            state -= package.checksum(names)
            write_revision(package, after, before)
            state += package.checksum(names)
        if step.assessment.groundwork is not self._assessment.groundwork:
            self._assessment.groundwork.clear()  # it is large, and is laid again if the step is undone
        trail.append(replace(step, assessment=self._assessment))
        self._assessment, self._state = step.assessment, state
        return step

    def _caught_up(self, package: GeoPackage, found: int) -> int:
        """Makes the memory agree with a file that was `found` in some state, and returns the state it is left in."""
        if found == self._state:
            return found
        stored, self._state = read_inspection(package), None
        # Going back to an earlier step would take back the other program's edit too.
        self.undoable.clear()
        self.redoable.clear()
        assessment = reassess(apply_edits(stored))
        write_inspection(package, assessment.inspection, stored)
        self._assessment = _without_rows(assessment)
        return package.checksum()


def _without_rows(assessment: Assessment) -> Assessment:
    """Forgets what each crack's row held when it was read. A grade that then changed would pass for a typed one."""
    inspection = assessment.inspection
    bare: dict[Crack | Defect, Crack] = {crack: replace(crack, saved=None) for crack in inspection.cracks}
    damage = {bare.get(record, record): own for record, own in assessment.damage.items()}
    return replace(assessment, inspection=replace(inspection, cracks=list(bare.values())), damage=damage)
