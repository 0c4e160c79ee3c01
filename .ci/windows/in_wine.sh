#!/usr/bin/env bash
# Runs a Windows program in the Wine that set_up.sh has prepared. Usage: .ci/windows/in_wine.sh PROGRAM [ARGUMENT...]
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
export WINEPREFIX=$root/.windows/wine WINEDEBUG=-all
export USER='Łucja 桥'  # so that the engine and its temporary files lie outside any one code page
export LC_ALL=C.UTF-8  # for the names of files; Windows' own code page is then 1252
# Wine 8's C runtime lacks functions that the wheels call, so they get Microsoft's, which comes with Python.
export WINEDLLOVERRIDES='ucrtbase,vcruntime140,vcruntime140_1,msvcp140=n,b;mscoree,mshtml,winedbg.exe='
/usr/lib/wine/wine64 "$@" </dev/null 2>&1 | cat  # Python cannot start there with a file as its output
