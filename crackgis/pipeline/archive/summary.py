"""What became of an archive, in numbers and in plain words."""

from dataclasses import dataclass
from pathlib import Path

from crackgis.inputs.survey import commonest_reasons
from crackgis.pipeline.archive.index import Entry
from crackgis.text import counted

_MOST_REASONS = 8


@dataclass(frozen=True)
class Archive:
    """What `map` did with an archive."""

    index: Path | None  # None after a dry run
    plan: Path | None  # only after a dry run
    surveys: list[Entry]
    left_out: dict[str, str]  # the files that are in no survey, with the reason

    @property
    def failed(self) -> list[Entry]:
        """The surveys that could not be mapped."""
        return [entry for entry in self.surveys if entry.status == "failed"]


def facts(archive: Archive) -> dict[str, object]:
    """Returns the archive as the fields of its JSON event."""
    fields = ("output", "date", "photos", "status", "message", "unchanged", "growth")
    surveys = [
        {"name": entry.plan.name, "structure": entry.plan.structure} | {name: getattr(entry, name) for name in fields}
        for entry in archive.surveys
    ]
    return vars(archive) | {"surveys": surveys}


def in_words(archive: Archive) -> str:
    """Returns the lines that the command prints at its end."""
    structures = {entry.plan.structure for entry in archive.surveys}
    lines = [f"{counted(len(archive.surveys), 'survey')} of {counted(len(structures), 'structure')}:"]
    for entry in archive.surveys:
        what = counted(entry.photos, "photo") if entry.photos and not entry.plan.finished else entry.plan.inputs[0].name
        state = "finished already" if entry.plan.finished else "unchanged" if entry.unchanged else entry.status
        state = "FAILED" if entry.status == "failed" else state
        lines.append(f"  {entry.plan.name}: {what}, {state}" + (f". {entry.message}" if entry.message else ""))
    if archive.left_out:
        lines.append(f"In no survey: {counted(len(archive.left_out), 'file')}")
        lines += commonest_reasons(archive.left_out, _MOST_REASONS)
    if archive.plan:
        return "\n".join([*lines, f"The plan is {archive.plan}. Edit it if need be, and give it to map as the input."])
    return "\n".join([*lines, f"Open {archive.index} in QGIS. Review each survey in its own GeoPackage."])
