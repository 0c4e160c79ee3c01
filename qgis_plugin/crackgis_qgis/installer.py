"""Installing the engine into an environment of its own, without admin rights."""

from __future__ import annotations

import os
import platform
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Sequence
from urllib.parse import quote

from qgis.core import Qgis, QgsNetworkAccessManager, QgsSettings
from qgis.PyQt.QtNetwork import QNetworkProxy

from . import engine
from .process import Failure, run

PYTHONS = ("3.12", "3.13", "3.11")
_TORCH = "torch==2.13.0"
_ASK_VERSION = "import sys, venv, ensurepip; print('%d.%d' % sys.version_info[:2] if sys.maxsize > 2**32 else 32)"
_USUAL_PACKAGES = 75
_CAUSES = {
    "No space left": "The disk is full. Free about 3 GB and try again.",
    "ProxyError": "The proxy refused the connection. Check Settings > Options > Network.",
    "CERTIFICATE_VERIFY_FAILED": "The network's certificate is not trusted. Use a folder of wheels instead.",
    "Connection": "The packages could not be downloaded. Check the network and proxy, or use a folder of wheels.",
    "No matching distribution": "A package is not available for this Python, or is missing from the folder of wheels.",
    "Permission denied": "A file could not be written. Check that your QGIS profile is writable.",
}


@dataclass(frozen=True)
class Request:
    wheel: Path
    offline_folder: Path | None = None
    cuda: bool = False
    proxy: str | None = None


def carried_wheel() -> Path | None:
    return next(Path(__file__).parent.glob("crackgis-*.whl"), None)


def has_nvidia_gpu() -> bool:
    return shutil.which("nvidia-smi") is not None


def proxy_url() -> str | None:
    proxy = QgsNetworkAccessManager.instance().fallbackProxy()
    if not proxy.hostName() or proxy.type() == QNetworkProxy.ProxyType.NoProxy:
        return None
    scheme = "socks5" if proxy.type() == QNetworkProxy.ProxyType.Socks5Proxy else "http"
    login = f"{quote(proxy.user(), safe='')}:{quote(proxy.password(), safe='')}@" if proxy.user() else ""
    return f"{scheme}://{login}{proxy.hostName()}:{proxy.port()}"


def diagnostics(details: str) -> str:
    return f"QGIS {Qgis.version()}, Python {sys.version.split()[0]}, {platform.platform()}\n{details}"


class Installation:
    def __init__(self, request: Request, report: Callable[[float, str], None], cancelled: Callable[[], bool]) -> None:
        self.request, self.report, self.cancelled = request, report, cancelled
        self.variables = (
            dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), request.proxy)
            if request.proxy
            else {}
        )
        self.variables["UV_PYTHON_INSTALL_DIR"] = str(engine.home() / "python")
        folder = request.offline_folder
        self.pip_install = ["-m", "pip", "install", "--disable-pip-version-check", "--no-input", "--only-binary=:all:"]
        self.pip_install += ["--no-index", "--find-links", folder.resolve().as_uri()] if folder else []

    def run(self) -> str:
        """Returns the engine's version. An engine that was there works until the new one does."""
        if not self.request.wheel.is_file() or self.request.wheel.suffix != ".whl":
            raise Failure("Choose the engine's wheel, a file named like crackgis-0.4.0-py3-none-any.whl.")
        # An environment cannot be moved, so two folders take turns.
        in_use = Path(QgsSettings().value(engine.SETTING, "", str)).parent.parent
        target, other = sorted((engine.home() / name for name in ("engine-a", "engine-b")), key=lambda p: p == in_use)
        shutil.rmtree(target, ignore_errors=True)
        try:
            engine.home().mkdir(parents=True, exist_ok=True)
            self._create(target)
            self._install(str(engine.program_in(target, "python")))
            self.report(97, "Trying the engine")
            version = engine.adopt(str(engine.program_in(target, "crackgis")), self.cancelled)
        except BaseException:
            shutil.rmtree(target, ignore_errors=True)
            raise
        shutil.rmtree(other, ignore_errors=True)
        return version

    def _create(self, target: Path) -> None:
        self.report(2, "Looking for Python")
        found = [(python, version) for python in _pythons() if (version := self._version(python))]
        if python := next((python for python, version in found if version in PYTHONS), None):
            self.report(5, "Creating the environment")
            self._step([*python, "-m", "venv", str(target)], "The environment could not be created.")
        elif found and not self.request.offline_folder:
            self.report(5, f"Fetching Python {PYTHONS[0]}")
            helper = engine.home() / "helper"
            self._step([*found[0][0], "-m", "venv", "--clear", str(helper)], "The environment could not be created.")
            self._step(
                [str(engine.program_in(helper, "python")), *self.pip_install, "uv"], "uv could not be installed."
            )
            fetch = [str(engine.program_in(helper, "uv")), "venv", "--seed", "--python", PYTHONS[0], str(target)]
            self._step(fetch, f"Python {PYTHONS[0]} could not be fetched. Install it for your user, and try again.")
        else:
            raise Failure(
                "No 64-bit Python 3.11 to 3.13 with venv was found. Install one for your user, and try again."
            )

    def _install(self, python: str) -> None:
        (constraints := engine.home() / "constraints.txt").write_text("" if self.request.offline_folder else _TORCH)
        collected = []

        def follow(line: str) -> None:
            if line.startswith(("Collecting", "Processing")):
                collected.append(line)
                self.report(
                    10 + 60 * min(len(collected) / _USUAL_PACKAGES, 1), f"Fetching {Path(line.split()[1]).name}"
                )
            elif line.startswith("Installing collected"):
                self.report(72, "Unpacking. This takes a few minutes")

        # By its file, never by its name: no public index has it, so whatever bears that name there is not ours.
        wheel = ["--constraint", str(constraints), str(self.request.wheel)]
        self._step([python, *self.pip_install, *wheel], "The engine could not be installed.", follow)
        if self.request.cuda and not self.request.offline_folder:
            self.report(85, "Fetching torch for the GPU")
            self._step([python, *self.pip_install, "uv"], "uv could not be installed.")
            for_gpu = ["--python", python, "--torch-backend=auto", "--reinstall-package=torch", _TORCH]
            self._step([python, "-m", "uv", "pip", "install", *for_gpu], "torch for the GPU could not be installed.")

    def _version(self, python: Sequence[str]) -> str | None:
        status, log = run([*python, "-I", "-c", _ASK_VERSION], cancelled=self.cancelled)
        return None if status else log.strip().rpartition("\n")[2]

    def _step(self, command: Sequence[str], what: str, on_line: Callable[[str], None] = lambda line: None) -> None:
        status, log = run(command, on_line, self.cancelled, self.variables)
        if status:
            cause = next((words for sign, words in _CAUSES.items() if sign in log), "The diagnostics say why.")
            log = log.replace(self.request.proxy, "(the proxy)") if self.request.proxy else log
            raise Failure(f"{what} {cause}", f"{list(command)}\n{log}")


def _pythons() -> list[list[str]]:
    """Never `sys.executable`, which on Windows and macOS can be QGIS itself."""
    names = [f"python{version}" for version in PYTHONS] + ["python3", "python"]
    # A program started from the macOS Dock has hardly any PATH.
    folders = [os.environ.get("PATH", ""), "/opt/homebrew/bin", "/usr/local/bin", sys.exec_prefix]
    folders += [str(Path(sys.exec_prefix, "bin")), str(Path(sys.executable).parent)]
    paths = (shutil.which(name, path=folder) for name in names for folder in folders)
    # In WindowsApps is only a stub that opens the Store.
    found = [[path] for path in dict.fromkeys(paths) if path and "WindowsApps" not in path]
    launcher = shutil.which("py") if os.name == "nt" else None
    return [[launcher, f"-{version}"] for version in PYTHONS if launcher] + found
