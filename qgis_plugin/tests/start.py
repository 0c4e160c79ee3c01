"""Run by QGIS at start: installs the plugin from its zip as a user would, then runs the script and quits."""

import os
import runpy
import sys
import traceback
from pathlib import Path

from qgis.PyQt.QtCore import QTimer


def crackgis_start():
    import pyplugin_installer

    root, status = Path(os.environ["CRACKGIS_ROOT"]), 1
    sys.stdout, sys.stderr = (open(number, "w", buffering=1, closefd=False, encoding="utf-8") for number in (1, 2))  # noqa: SIM115
    sys.dont_write_bytecode = True
    try:
        installer = pyplugin_installer.instance()
        installer.fetchAvailablePlugins = lambda *arguments, **options: None  # it would ask the official repository
        installer.installFromZipFile(str(root / "dist/crackgis_qgis.zip"))
        sys.path.insert(0, str(root / "qgis_plugin/tests"))
        sys.argv = [os.environ["CRACKGIS_SCRIPT"], *os.environ["CRACKGIS_ARGUMENTS"].split()]
        runpy.run_path(sys.argv[0], run_name="__main__")
        status = 0
    except SystemExit as exit:
        status = int(exit.code or 0)
    except BaseException:
        traceback.print_exc()
    Path(os.environ["QGIS_CUSTOM_CONFIG_PATH"], "status").write_text(str(status))
    os._exit(0)


QTimer.singleShot(500, crackgis_start)
