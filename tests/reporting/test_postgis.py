"""The recipe for PostGIS, run as it is written against a server of the test's own."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.portfolio import HOSTILE
from tests.reporting.test_reports_and_exports import blocks
from tests.reviewer import mark
from tests.tools import tool

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name == "nt", reason="the recipe is run by a POSIX shell")]


@pytest.fixture
def server():
    """Yields the variables by which a client finds it. It listens only on a socket in its own folder."""
    programs = tool("bin/postgres").parent
    # PostgreSQL refuses to run as root, and pytest's own folders are closed to any other user.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="postgis", dir="/tmp") as folder:
        variables = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        variables |= {"PGHOST": folder, "PGDATA": f"{folder}/data", "PGUSER": "engineer", "PGDATABASE": "postgres"}
        variables["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), str(programs), os.environ["PATH"]])
        if user:
            shutil.chown(folder, user)

        def control(*arguments):
            subprocess.run(
                [programs / "pg_ctl", "--silent", *arguments], env=variables, user=user, cwd=folder, check=True
            )

        control("init", "-o", "--username engineer --auth trust --encoding UTF8 --no-locale --no-sync")
        control("start", "--log", f"{folder}/log", "-o", f"-h '' -k {folder} -F")
        try:
            yield variables
        finally:
            control("stop", "--mode", "immediate")


def test_an_index_loads_into_postgis_and_loads_again_under_a_view(index, server):
    def shell(script):
        subprocess.run(["bash", "-e", "-c", script], env=server, cwd=index.parents[1], check=True)

    def ask(query):
        command = ["psql", "--no-psqlrc", "--no-align", "--tuples-only", "--command", query]
        answer = subprocess.run(command, env=server, check=True, capture_output=True, encoding="utf-8").stdout
        return [line.split("|") for line in answer.splitlines()]

    set_up, load = blocks("postgis.md", "sh")
    shell(set_up + load)
    first, states, near = map(ask, blocks("postgis.md", "sql"))
    assert [row[:3] for row in first] == [
        ["1", HOSTILE, "CS3 poor"],
        ["2", "Ford", "CS3 poor"],
        ["3", "Weir", "CS2 fair"],
    ]
    ((number, unit, total, *amounts),) = states
    assert (number, unit, int(total), amounts[-1]) == ("12", "ft2", 4 * 161, "161") and sum(
        map(int, amounts)
    ) == 4 * 161
    assert near == [[HOSTILE, "1", "1.5"]]
    assert ask("SELECT DISTINCT ST_SRID(geom), ST_NDims(geom) FROM crackgis.cracks") == [["4326", "3"]]

    ask("CREATE VIEW poor AS SELECT name FROM crackgis.portfolio WHERE level >= 3")
    mark(index.parents[1] / "jobs/ford/2026.gpkg", "C0001", review="rejected")
    shell(load)
    assert ask("SELECT * FROM poor") == [[HOSTILE]] and ask("SELECT count(*) FROM crackgis.cracks") == [["3"]]
