"""Checks the plugin's code as the QGIS plugin repository does, and checks the Qt names that it uses against Qt 6."""

import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[1]
PLUGIN = Path("qgis_plugin/crackgis_qgis")
# QGIS 4 keeps these where Qt 5 had them.
_KEPT_BY_QGIS = {"QtWidgets": "from PyQt6.QtGui import QAction as QAction, QShortcut as QShortcut\n"}
_QT_FAULTS = ("[attr-defined]", "[union-attr]", "[call-overload]", "[call-arg]", "[import-not-found]")


def findings_of(tool: str, *arguments: object) -> list[str]:
    """Runs one of the repository's scanners, and returns what it printed if it objects."""
    done = subprocess.run([sys.executable, "-m", tool, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True)
    return [f"{tool}:\n{done.stdout or done.stderr}"] if done.returncode else []


def missing_in_qt6(code: Path) -> list[str]:
    """Returns the uses of a class, method or constant that PyQt6 lacks, by checking types against its stubs."""
    with tempfile.TemporaryDirectory() as stubs:
        (modules := Path(stubs, "qgis/PyQt")).mkdir(parents=True)
        for package in (modules, modules.parent):
            (package / "__init__.pyi").touch()
        for stub in Path(find_spec("PyQt6").origin).parent.glob("*.pyi"):
            (modules / stub.name).write_text(f"from PyQt6.{stub.stem} import *\n{_KEPT_BY_QGIS.get(stub.stem, '')}")
        for name in ("core", "gui", "utils"):  # QGIS's own names are checked by the tests, in QGIS
            (modules.parent / f"{name}.pyi").write_text(
                "from typing import Any\ndef __getattr__(name: str) -> Any: ..."
            )
        options = ["--config-file=", "--no-strict-optional", "--check-untyped-defs", "--cache-dir=.mypy_cache/qt6"]
        done = subprocess.run(
            [sys.executable, "-m", "mypy", *options, code],
            cwd=ROOT,
            env=os.environ | {"MYPYPATH": stubs},
            capture_output=True,
            text=True,
        )
    if done.returncode > 1:
        return [done.stdout + done.stderr]
    return [f"In Qt 6: {line}" for line in done.stdout.splitlines() if line.endswith(_QT_FAULTS)]


def main() -> None:
    files = [path.relative_to(ROOT) for path in (ROOT / PLUGIN).iterdir() if path.is_file()]
    findings = [
        *findings_of("bandit", "--quiet", "--recursive", PLUGIN),
        *findings_of("detect_secrets.pre_commit_hook", "--no-verify", *files),
        *findings_of("flake8", "--isolated", "--jobs=1", "--extend-ignore=E203,E501", PLUGIN),
        *missing_in_qt6(PLUGIN),
    ]
    sys.exit("\n".join(findings) or None)


if __name__ == "__main__":
    main()
