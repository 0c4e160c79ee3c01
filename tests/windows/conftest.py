"""These tests run on Linux, and drive Windows programs in Wine. `make test-windows` prepares it."""

import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
IN_WINE = ROOT / ".ci/windows/in_wine.sh"
DRIVE_C, DRIVE_D = ROOT / ".windows/wine/drive_c", ROOT / ".windows/second_drive"
USER = DRIVE_C / "users/Łucja 桥"
# As OSGeo4W's batch files set them. Its Python finds its libraries by that PATH alone.
OSGEO4W = {
    "OSGEO4W_ROOT": r"C:\OSGeo4W",
    "WINEPATH": r"C:\OSGeo4W\bin",
    "PYTHONHOME": r"C:\OSGeo4W\apps\Python312",
    "PYTHONEXECUTABLE": r"C:\OSGeo4W\bin\python3.exe",
    "PYTHONPATH": r"C:\OSGeo4W\plugins;C:\tools",
    "PYTHONUTF8": "1",
    "GDAL_DATA": r"C:\OSGeo4W\apps\gdal\share\gdal",
    "GDAL_DRIVER_PATH": r"C:\OSGeo4W\apps\gdal\lib\gdalplugins",
    "PROJ_DATA": r"C:\OSGeo4W\share\proj",
}
_LIBRARIES_BY_PATH = "import os\n[os.add_dll_directory(p) for p in os.environ['PATH'].split(';') if os.path.isdir(p)]\n"


def windows_name(path):
    """Returns a path as Windows programs know it."""
    drive, top = next(pair for pair in (("C", DRIVE_C), ("D", DRIVE_D), ("Z", "/")) if path.is_relative_to(pair[1]))
    return f"{drive}:\\" + "\\".join(path.relative_to(top).parts)


def start(*command, **variables):
    own = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "PIP_", "CRACKGIS"))}
    words = [windows_name(word) if isinstance(word, Path) else word for word in command]
    return subprocess.Popen([IN_WINE, *words], env=own | variables, stdout=subprocess.PIPE, encoding="utf-8")


def finish(*command, **variables):
    with start(*command, **variables) as process:
        output = process.stdout.read()
    return process.returncode, output


@pytest.fixture(scope="session")
def as_qgis():
    """Lays out a QGIS as OSGeo4W does, with the plugin from its zip, and returns a function that runs a job there."""
    shutil.rmtree(root := DRIVE_C / "OSGeo4W", ignore_errors=True)
    python = root / "apps/Python312"
    not_its_own = shutil.ignore_patterns("Library", "sitecustomize*")
    shutil.copytree(DRIVE_C / "Python", python, copy_function=os.link, ignore=not_its_own)
    for folder in ("bin", "share/proj"):
        (root / folder).mkdir(parents=True)
    for library in (python / "DLLs").glob("*.dll"):
        library.rename(root / "bin" / library.name)
    (python / "Lib/sitecustomize.py").write_text(_LIBRARIES_BY_PATH)
    (root / "share/proj/proj.db").write_text("another release's, which the engine must not open")
    with zipfile.ZipFile(ROOT / "dist/crackgis_qgis.zip") as plugin:
        plugin.extractall(root / "plugins")

    def as_qgis(*job):
        status, output = finish(python / "python.exe", Path(__file__).with_name("as_qgis.py"), *job, **OSGEO4W)
        assert status == 0, output
        return json.loads(output.splitlines()[-1])

    return as_qgis


@pytest.fixture(scope="session")
def installed(as_qgis):
    """What the plugin's installer said, and the engine's program."""
    shutil.rmtree(USER / "AppData/Local/crackgis", ignore_errors=True)
    return as_qgis("install", ROOT / ".windows/wheels")
