#!/usr/bin/env bash
# Has the plugin's installer make an engine in Wine, maps two surveys with it, and then runs the quick tests on it.
# Usage: .ci/windows/test.sh [FILE OR FOLDER OF QUICK TESTS...]
set -uo pipefail
cd "$(dirname "$0")/../.."
export WINEPREFIX=$PWD/.windows/wine
/usr/lib/wine/wineserver --persistent
trap '/usr/lib/wine/wineserver --kill' EXIT  # which ends the programs of this prefix alone
.ci/windows/in_wine.sh cmd /c exit >/dev/null &  # Windows' services start with the first program, and keep its output open

status=0
.venv/bin/pytest tests/windows -o faulthandler_timeout=900 || status=1
# Appending the clone to the path leaves the installed engine ahead of the source. Linux's programs are not to be had there.
env -u CI_RUN PYTHONPATH='C:\tools' .ci/windows/in_wine.sh 'C:\users\Łucja 桥\AppData\Local\crackgis\engine-a\Scripts\python.exe' \
    -P -m pytest --import-mode=append -p no:cacheprovider -m 'not slow' "$@" || status=1
exit $status
