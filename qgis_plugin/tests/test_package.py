"""What the QGIS plugin repository asks of the zip, and the part of the Qt 6 check that needs QGIS's own names."""

import ast
import re
import zipfile
from pathlib import Path

import qgis.core
import qgis.gui
import qgis.utils
from crackgis_qgis import engine
from desktop import ROOT
from qgis.core import QgsApplication
from qgis.PyQt import QtCore, QtGui, QtNetwork, QtWidgets

METADATA = "name description version qgisMinimumVersion author email about homepage tracker repository license icon"
BINARY_ENDINGS = {".exe", ".dll", ".so", ".dylib", ".pyd", ".pyc", ".bat", ".sh", ".ps1", ".cmd"}


def attributes():
    """Yields each `owner.name` in the plugin's code."""
    for path in Path(engine.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Attribute):
                yield node.value, node.attr, f"{path.name}:{node.lineno} {node.attr}"


def classes(*modules):
    return {name: value for module in modules for name, value in vars(module).items() if isinstance(value, type)}


def test_the_zip_meets_the_repositorys_rules():
    archive = zipfile.ZipFile(path := ROOT / "dist/crackgis_qgis.zip")
    names = archive.namelist()
    assert path.stat().st_size <= 25e6 and {name.split("/")[0] for name in names} == {"crackgis_qgis"}
    assert {"LICENSE", "README.md", "metadata.txt", "__init__.py"} <= {Path(name).name for name in names}
    (wheel,) = (name for name in names if name.endswith("-none-any.whl"))
    for name in map(Path, names + zipfile.ZipFile(archive.open(wheel)).namelist()):
        assert name.suffix not in BINARY_ENDINGS and not name.name.startswith(".")
    assert not any(each.external_attr >> 16 & 0o111 for each in archive.infolist())
    for key in METADATA.split():
        assert qgis.utils.pluginMetadata("crackgis_qgis", key) not in ("", "__error__")
    assert str(Path(engine.__file__)).startswith(QgsApplication.qgisSettingsDirPath())


def test_no_name_is_used_that_only_qt_5_has():
    """This covers objects whose type the check in `make lint` cannot know, such as an event or a layer."""
    stubs = "".join(path.read_text("utf-8") for path in ROOT.glob(".venv/lib/*/site-packages/PyQt6/Qt*.pyi"))
    in_qt5 = {name for kind in classes(QtCore, QtGui, QtNetwork, QtWidgets).values() for name in dir(kind)}
    in_qgis = {
        name for kind in classes(qgis.core, qgis.gui).values() if kind.__name__[:3] == "Qgs" for name in vars(kind)
    }
    gone = {name for name in in_qt5 - in_qgis - set(re.findall(r"\w+", stubs)) if re.search("[a-z][A-Z]|[a-z]_$", name)}
    assert {"exec_", "posF", "setMargin"} & gone and not [where for _, name, where in attributes() if name in gone]


def test_qgis_s_constants_are_named_with_their_enums_as_qt_6_needs():
    owners, bare = classes(qgis.core, qgis.gui), []
    for owner, name, where in attributes():
        if isinstance(owner, ast.Name) and owner.id in owners:
            value = getattr(owners[owner.id], name)
            bare += [where] * (type(type(value)).__name__ == "enumtype")
    assert type(type(qgis.core.QgsTask.CanCancel)).__name__ == "enumtype" and not bare
