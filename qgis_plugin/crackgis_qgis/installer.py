"""Installing the engine into an environment of its own, without admin rights."""

from __future__ import annotations

import os
import platform
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Mapping, Sequence
from urllib.parse import quote, urlsplit

from qgis.core import Qgis, QgsNetworkAccessManager
from qgis.PyQt.QtNetwork import QNetworkProxy

from . import engine, pythons
from .process import Failure, run

_TORCH = "torch==2.13.0"
_USUAL_PACKAGES = 70
_PIP_INSTALL = ("-m", "pip", "install", "--disable-pip-version-check", "--no-input", "--no-user", "--only-binary=:all:")
_GET_PYTHON = "Install 64-bit Python 3.11 to 3.13 for your user, which needs no admin rights, and try again."
# By what pip or uv prints. The first that is found counts.
_CAUSES = {
    "No space left": "The disk is full. Free 2 GB, or 8 GB with torch, and try again.",
    "Long Path": "A path is too long for Windows. Have long paths switched on in Windows, and try again.",
    "SOCKS": "It cannot download through a SOCKS proxy. Give QGIS an HTTP proxy, or use a folder of wheels.",
    "ProxyError": "The proxy refused the connection. Check Settings > Options > Network.",
    "CERTIFICATE_VERIFY_FAILED": "The network's certificate is not trusted. Use a folder of wheels instead.",
    "Connection": "The packages could not be downloaded. Check the network and proxy, or use a folder of wheels.",
    "No matching distribution": "A package is not made for this computer, or is missing from the folder of wheels.",
    "Permission denied": "A file could not be written. Check that your user's folders are writable.",
}


@dataclass(frozen=True)
class Request:
    wheel: Path
    offline_folder: Path | None = None
    torch: bool = False
    proxy: Mapping[str, str] = field(default_factory=dict)  # as environment variables


def carried_wheel() -> Path | None:
    return next(Path(__file__).parent.glob("crackgis-*.whl"), None)


def has_nvidia_gpu() -> bool:
    return shutil.which("nvidia-smi") is not None


def proxy_variables() -> dict[str, str]:
    """Returns QGIS's proxy as pip and uv read it. Where QGIS has none, they use the system's."""
    manager = QgsNetworkAccessManager.instance()
    proxy = manager.fallbackProxy()
    if not proxy.hostName() or proxy.type() == QNetworkProxy.ProxyType.NoProxy:
        return {}
    scheme = "socks5" if proxy.type() == QNetworkProxy.ProxyType.Socks5Proxy else "http"
    login = f"{quote(proxy.user(), safe='')}:{quote(proxy.password(), safe='')}@" if proxy.user() else ""
    variables = dict.fromkeys(("http_proxy", "https_proxy"), f"{scheme}://{login}{proxy.hostName()}:{proxy.port()}")
    if direct := [urlsplit(url).hostname or url for url in manager.noProxyList() if url]:
        variables["no_proxy"] = ",".join(direct)
    return {**variables, **{name.upper(): value for name, value in variables.items()}}


def diagnostics(details: str) -> str:
    return f"QGIS {Qgis.version()}, Python {sys.version.split()[0]}, {platform.platform()}\n{details}"


class Installation:
    def __init__(self, request: Request, report: Callable[[float, str], None], cancelled: Callable[[], bool]) -> None:
        self.request, self.report, self.cancelled = request, report, cancelled
        self.variables = {
            **request.proxy,
            "UV_PYTHON_INSTALL_DIR": str(engine.home() / "python"),
            "UV_SYSTEM_CERTS": "1",  # a company's proxy signs with its own
        }
        folder = request.offline_folder
        # Python compiles a module when it is first used, and the engine uses few of those that are installed.
        self.pip_install = [*_PIP_INSTALL, "--no-compile"]
        self.pip_install += ["--no-index", "--find-links", folder.resolve().as_uri()] if folder else []

    def run(self) -> str:
        """Returns the words that say it is ready. An engine that was there works until the new one does."""
        if not self.request.wheel.is_file() or self.request.wheel.suffix != ".whl":
            raise Failure("Choose the engine's wheel, a file named like crackgis-VERSION-py3-none-any.whl.")
        target, other = sorted(engine.environments(), key=lambda folder: folder == engine.installed())
        _remove(target)
        try:
            engine.home().mkdir(parents=True, exist_ok=True)
            self._create(target)
            self._install(str(engine.program_in(target, "python")))
            self.report(90, "Mapping a trial flight")
            words = engine.adopt(str(engine.program_in(target, "crackgis")), self.cancelled)
        except BaseException:
            _remove(target)
            raise
        finally:
            shutil.rmtree(engine.home() / "uv", ignore_errors=True)
        (target / engine.READY).touch()
        _remove(other)
        return words

    def _create(self, target: Path) -> None:
        """Makes the environment from the first Python that passes its trial there, or else from one that uv fetches."""
        self.report(2, "Looking for Python")
        found, faults = pythons.candidates(), []
        for python in found:
            fault = pythons.fault_of(python, self.cancelled) or self._fault_of_environment(python, target)
            if fault is None:
                return
            faults.append(f"{python}: {fault}")
        if self.request.offline_folder or (uv := self._uv(found, faults)) is None:
            raise Failure(f"No Python here can run the engine. {_GET_PYTHON}", "\n".join(faults))
        self.report(5, f"Fetching Python {pythons.VERSIONS[0]}")
        wanted = f"cpython-{pythons.VERSIONS[0]}" + ("-windows-x86_64-none" if os.name == "nt" else "")
        _remove(target)
        status, log = self._run([uv, "venv", "--no-project", "--seed", "--managed-python", "-p", wanted, str(target)])
        if status or (log := pythons.fault_of(str(engine.program_in(target, "python")), self.cancelled) or ""):
            raise Failure(f"Python could not be fetched. {_GET_PYTHON}", "\n".join([*faults, log]))

    def _fault_of_environment(self, python: str, target: Path) -> str | None:
        self.report(5, "Creating the environment")
        status, log = self._run([python, "-I", "-m", "venv", "--clear", str(target)])
        if status:
            return log or f"exit status {status}"
        return pythons.fault_of(str(engine.program_in(target, "python")), self.cancelled)

    def _uv(self, found: Sequence[str], faults: list[str]) -> str | None:
        """Fetches uv with the first of these Pythons that can, and returns its program."""
        folder = engine.home() / "uv"
        for python in found:
            # QGIS's own Python reaches the network only with QGIS's variables, which would lead any other astray.
            for as_qgis in (False, True):
                with suppress(Failure):
                    command = [python, *self.pip_install, "--upgrade", "--target", str(folder), "uv"]
                    status, log = self._run(command, as_qgis=as_qgis)
                    if status == 0:
                        return shutil.which("uv", path=os.pathsep.join(str(folder / n) for n in ("bin", "Scripts")))
                    faults.append(f"{python} could not fetch uv: {log[-1000:]}")
        return None

    def _install(self, python: str) -> None:
        collected = []

        def follow(line: str) -> None:
            if line.startswith(("Collecting", "Processing")):
                collected.append(line)
                self.report(
                    10 + 50 * min(len(collected) / _USUAL_PACKAGES, 1), f"Fetching {Path(line.split()[1]).name}"
                )
            elif line.startswith("Installing collected"):
                self.report(62, "Unpacking")

        # By its file, never by its name: no public index has it, so whatever bears that name there is not ours.
        self._step([python, *self.pip_install, str(self.request.wheel)], "The engine could not be installed.", follow)
        if self.request.torch:
            self.report(75, "Fetching torch")
            self._install_torch(python)

    def _install_torch(self, python: str) -> None:
        """Installs the extra, with the build that suits the graphics driver if uv can, or else the usual one."""
        online = not self.request.offline_folder
        # The usual build has no CUDA on Windows, and on Linux it has gigabytes of it.
        if online and sys.platform != "darwin" and (uv := self._uv([python], [])):
            self._run([uv, "pip", "install", "--python", python, "--torch-backend=auto", _TORCH])
        wanted = [f"{self.request.wheel}[torch]", *[_TORCH] * online]  # pip keeps the build that uv has installed
        self._step([python, *self.pip_install, *wanted], "torch could not be installed. Mapping works without it.")

    def _step(self, command: Sequence[str], what: str, on_line: Callable[[str], None] = lambda line: None) -> None:
        status, log = self._run(command, on_line)
        if status:
            cause = next((words for sign, words in _CAUSES.items() if sign in log), "The diagnostics say why.")
            raise Failure(f"{what} {cause}", f"{list(command)}\n{log}")

    def _run(
        self, command: Sequence[str], on_line: Callable[[str], None] = lambda line: None, as_qgis: bool = False
    ) -> tuple[int, str]:
        """Returns a program's exit status and its output, without the proxy's password."""
        status, log = run(command, on_line, self.cancelled, self.variables, as_qgis)
        proxy = self.request.proxy.get("https_proxy")
        return status, log.replace(proxy, "(the proxy)") if proxy else log


def _remove(environment: Path) -> None:
    """Removes what it can. Windows keeps the files of an engine that is running, which is then no longer ready."""
    (environment / engine.READY).unlink(missing_ok=True)
    shutil.rmtree(environment, ignore_errors=True)
