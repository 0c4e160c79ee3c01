#!/usr/bin/env bash
# Prepares .windows/: Wine with Windows' own Python, the engine's dependencies as wheels, and the tests' tools.
set -euo pipefail
cd "$(dirname "$0")/../.."
version=3.12
drive=.windows/wine/drive_c

if [[ ! -x /usr/lib/wine/wine64 ]] || ! command -v x86_64-w64-mingw32-ld >/dev/null; then
    apt-get update -qq
    apt-get install -qq --yes --no-install-recommends wine wine64 binutils-mingw-w64-x86-64 >/dev/null
fi

if [[ ! -e $drive/windows/system32/bcryptprimitives.dll ]]; then
    rm -rf .windows && mkdir .windows
    .ci/windows/in_wine.sh winecfg -v win10
    mkdir .windows/second_drive && ln -s ../../second_drive .windows/wine/dosdevices/d:
    micromamba create --yes --quiet --prefix "$PWD/$drive/Python" --platform win-64 --channel conda-forge python=$version
    rm -r $drive/Python/lib $drive/Python/DLLs/_wmi.pyd  # the one is laid out for Linux, and Wine 8 cannot serve the other
    echo 'import _winapi; del _winapi.CopyFile2' >$drive/Python/Lib/sitecustomize.py  # which Wine 8 lacks too
    cp .venv/lib/python*/site-packages/matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf $drive/windows/Fonts  # in place of Arial, by which a drawing's text is measured
    cp $drive/Python/Library/bin/*.dll $drive/Python/DLLs  # where a Python from python.org has them
    .ci/windows/in_wine.sh reg add "HKCU\\Software\\Python\\PythonCore\\$version\\InstallPath" /ve /d 'C:\Python' /f >/dev/null
    # Wheels written in Rust load this library, which Wine 8 lacks, for one function that it has under another name.
    printf 'EXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >.windows/random.def
    x86_64-w64-mingw32-ld --shared --entry 0 -o $drive/windows/system32/bcryptprimitives.dll .windows/random.def
fi

# pip would judge the dependencies' conditions by this machine, so uv chooses them and pip only fetches them.
for_windows=(--quiet --python .venv --python-platform x86_64-pc-windows-msvc --python-version $version --only-binary :all:)
.venv/bin/uv pip compile "${for_windows[@]}" pyproject.toml --upgrade --output-file .windows/engine.txt
rm -rf .windows/wheels $drive/tools
.venv/bin/pip download --quiet --quiet --no-deps --platform win_amd64 --python-version $version --only-binary :all: \
    --requirement .windows/engine.txt --dest .windows/wheels
.venv/bin/uv pip install "${for_windows[@]}" --constraint .windows/engine.txt --target $drive/tools \
    fiona openpyxl pypdfium2 pyqt5 pytest
