"""The order of an archive's work, and what becomes of the rest when one survey fails or kills its worker."""

import json
import logging
import os
import time
from datetime import date

import pytest
import shapely

import crackgis
from crackgis.pipeline.archive import graph, visits
from crackgis.pipeline.archive.index import Entry
from crackgis.pipeline.archive.plan import Planned
from crackgis.pipeline.options import parse_options
from crackgis.pipeline.tasks import silent
from tests.archives import wait_for


def pretend_to_map(paths, output, options, visit, cores):
    """Writes what it was given in place of a GeoPackage, unless the survey's name calls for a mishap."""
    if "refused" in output.name:
        raise crackgis.InputError("No source of scale.")
    if "faulty" in output.name:
        raise KeyError("oops")
    if "fatal" in output.name:
        os._exit(1)
    began = time.time()
    time.sleep(0.2 * ("slow" in output.name))
    if "patient" in output.name:  # all but the first wait until two processes have had a survey
        (output.parent / f"{os.getpid()}.process").touch()
        wait_for(lambda: not list(output.parent.glob("*.gpkg")) or len(list(output.parent.glob("*.process"))) > 1)
    earlier = [path.stem for path in visit.earlier if path.exists()]
    facts = {"earlier": earlier, "cores": cores, "process": os.getpid(), "span": [began, time.time()]}
    output.write_text(json.dumps(facts))


def pretended_visit(*arguments):
    """A task that is sent to another process takes no patch along, so it makes its own."""
    visits.map_on_worker = pretend_to_map
    return visits.map_visit(*arguments)


def no_growth(folder, claim, *outcomes):
    return visits.Outcome([])


def mapped(folder, names, progress=silent, **options):
    """Runs the graph on surveys named `STRUCTURE YEAR ...`. Returns their entries, and what each was given."""
    entries = [
        Entry(Planned(name, name[0], [], {}), folder / f"{name}.gpkg", date(int(name[2:6]), 5, 1), 0, shapely.Point())
        for name in names
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(visits, "map_on_worker", pretend_to_map)
        patch.setattr(graph, "map_visit", pretended_visit)
        patch.setattr(graph, "track_growth", no_growth)
        entries = {
            each.plan.name: each
            for each in graph.map_surveys(entries, {}, {}, parse_options(options), progress, folder)
        }
    return entries, {name: json.loads(e.output.read_text()) for name, e in entries.items() if e.status == "done"}


def test_a_visit_follows_the_earlier_ones_that_were_mapped_and_a_failure_stops_none(tmp_path, caplog):
    names, events = ["A 2024", "A 2025 refused", "A 2026", "A 2026 too", "A 2027", "B 2024 faulty", "B 2025"], []
    with caplog.at_level(logging.ERROR, "crackgis"):
        entries, given = mapped(tmp_path, names, lambda *event: events.append(event), scheduler="threads", workers=3)
    assert {name: each["earlier"] for name, each in given.items()} == {
        "A 2024": [],
        "A 2026": ["A 2024"],
        "A 2026 too": ["A 2024"],
        "A 2027": ["A 2026 too", "A 2026", "A 2024"],
        "B 2025": [],
    }
    assert {(each["process"], each["cores"]) for each in given.values()} == {(os.getpid(), 3)}
    assert entries["A 2025 refused"].message == "No source of scale." and "oops" in entries["B 2024 faulty"].message
    assert "B 2024 faulty" in caplog.text and "in pretend_to_map" in caplog.text and "scale" not in caplog.text
    assert events == [("Mapping surveys", done, 7) for done in range(8)]


@pytest.mark.slow
def test_a_survey_that_kills_its_process_is_the_only_one_to_fail(tmp_path):
    entries, given = mapped(tmp_path, ["A 2024 fatal", "A 2025", "B 2024 slow", "B 2025"], workers=2, device="cpu")
    assert {name: each["earlier"] for name, each in given.items()} == {
        "A 2025": [],
        "B 2024 slow": [],
        "B 2025": ["B 2024 slow"],
    }
    assert entries["A 2024 fatal"].status == "failed" and "Its worker stopped" in entries["A 2024 fatal"].message
