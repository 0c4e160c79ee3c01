import shutil
import threading
import zipfile
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from crackgis_qgis import engine, installer
from crackgis_qgis.process import run
from desktop import ENGINE, press
from qgis.core import QgsNetworkAccessManager
from qgis.PyQt.QtNetwork import QNetworkProxy

# An engine that passes its trial unless it is broken, and cannot map on a GPU without torch.
SOURCE = """
import importlib.util, json, sys
def say(event, **fields): print(json.dumps({"event": event, **fields}))
def main():
    if "--version" in sys.argv: print("crackgis 2.13.0")
    elif BROKEN: import sqlite4
    elif "self-test" in sys.argv: say("self-test", device="cpu", notes=[])
    elif "--device=cuda" in sys.argv:
        say("error", kind="InputError" if importlib.util.find_spec("torch") else "NoTorch", message="It has torch.")
        return 2
"""


def wheel(folder, name, needs="", broken=False):
    info = f"{name}-2.13.0.dist-info"
    with zipfile.ZipFile(path := folder / f"{name}-2.13.0-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{name}/__init__.py", f"BROKEN = {broken}{SOURCE}")
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 2.13.0\n{needs}")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/entry_points.txt", f"[console_scripts]\n{name} = {name}:main\n")
        archive.writestr(f"{info}/RECORD", "")
    return path


@pytest.fixture
def wheels(dock, tmp_path):
    (folder := tmp_path / "колёса 1").mkdir()
    dock.setup.offline.setFilePath(str(folder))
    dock.setup.torch.setChecked(False)
    yield folder
    shutil.rmtree(engine.home(), ignore_errors=True)


@pytest.fixture
def proxy(wheels):
    """A proxy in QGIS's settings, which asks for a password and answers for an index of the folder's wheels."""

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            allowed = self.headers["Proxy-Authorization"] == f"Basic {b64encode(b'a b:p@ss').decode()}"
            file, links = wheels / Path(self.path).name, (f'<a href="/{p.name}">.</a>' for p in wheels.iterdir())
            self.send_response(200 if allowed else 407)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(file.read_bytes() if file.is_file() else "".join(links).encode())

    manager = QgsNetworkAccessManager.instance()
    before = QNetworkProxy(manager.fallbackProxy())
    with HTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        setting = QNetworkProxy(QNetworkProxy.ProxyType.HttpProxy, *server.server_address, "a b", "p@ss")
        manager.setFallbackProxyAndExcludes(setting, [], ["https://intranet.invalid/wheels"])
        yield
        manager.setFallbackProxyAndExcludes(before, [], [])
        server.shutdown()


def test_an_engine_from_a_folder_is_ready_only_once_it_has_passed_its_trial(dock, wheels):
    dock.setup.wheel.setFilePath(str(wheel(wheels, "crackgis", "Requires-Dist: needed\n", broken=True)))
    assert "missing from the folder" in press(dock, dock.setup.install_button) and "needed" in dock.activity.details
    wheel(wheels, "needed")
    assert (
        "could not map a trial flight" in press(dock, dock.setup.install_button) and "sqlite4" in dock.activity.details
    )
    assert engine.executable() == ENGINE and not list(engine.home().glob("engine-*"))
    assert installer.carried_wheel().name.startswith("crackgis-")


def test_a_gpu_without_torch_leads_to_an_offer_that_adds_it(dock, wheels, tmp_path):
    extra = "Provides-Extra: torch\nRequires-Dist: torch; extra == 'torch'\n"
    dock.setup.wheel.setFilePath(str(wheel(wheels, "crackgis", extra)))
    wheel(wheels, "torch")
    assert "ready" in press(dock, dock.setup.install_button) and not engine.has_torch()
    dock.analyse.photos.setFilePath(str(tmp_path))
    device = dock.analyse.options["device"][1]
    device.setCurrentIndex(device.findData("cuda"))
    try:
        assert "needs torch" in press(dock, dock.analyse.analyse_button)
        assert dock.stack.currentWidget() is dock.setup and dock.setup.torch.isChecked()
        assert "ready" in press(dock, dock.setup.install_button) and engine.has_torch()
        assert "It has torch" in press(dock, dock.analyse.analyse_button)
    finally:
        device.setCurrentIndex(0)
    assert [path.name for path in engine.home().glob("engine-*")] == ["engine-b"]


def test_it_installs_through_qgis_s_proxy(dock, wheels, proxy, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
    monkeypatch.setenv("PIP_INDEX_URL", "http://index.invalid/simple")  # which only the proxy can reach
    monkeypatch.setenv("PIP_TRUSTED_HOST", "index.invalid")
    monkeypatch.setenv("PIP_TARGET", str(tmp_path / "elsewhere"))
    dock.setup.offline.setFilePath("")
    dock.setup.wheel.setFilePath(str(wheel(tmp_path, "crackgis", "Requires-Dist: needed\n")))
    wheel(wheels, "needed")
    assert installer.proxy_variables()["NO_PROXY"] == "intranet.invalid"
    assert "ready" in press(dock, dock.setup.install_button) and Path(engine.executable()).with_name("needed").exists()


def test_qgis_s_libraries_are_not_handed_on(monkeypatch):
    for name, value in (("PYTHONHOME", "/q"), ("PROJ_DATA", "/q"), ("OSGEO4W_ROOT", "/q"), ("PATH", "/q/bin:/qq")):
        monkeypatch.setenv(name, value)
    assert run(["/usr/bin/printenv", "PYTHONHOME", "PROJ_DATA", "PATH"])[1] == "/qq"
