#!/usr/bin/env bash
# Runs a Python file inside the real QGIS desktop, in a clean profile with the plugin's zip installed.
# Usage: qgis_plugin/in_qgis.sh FILE [ARGUMENT...]
# QGIS_PREFIX is a conda environment that holds QGIS; /usr means the system's. SCREEN=1 draws on a virtual screen.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
prefix=${QGIS_PREFIX:-$root/.qgis}
profiles=$(mktemp -d)
trap 'rm -rf "$profiles"' EXIT
mkdir -p "$profiles/profiles/default/QGIS"
cp "$root/qgis_plugin/tests/offline.ini" "$profiles/profiles/default/QGIS/QGIS3.ini"

launch=(env QT_QPA_PLATFORM=offscreen DISPLAY=none)  # QGIS wants one named, though it draws on none
# QGIS 3.22 crashes without a screen, asking for the clipboard.
[[ -z ${SCREEN:-} && $prefix != /usr ]] || launch=(xvfb-run -a -s "-screen 0 1500x940x24")
[[ $prefix == /usr ]] || launch=(micromamba run -p "$prefix" "${launch[@]}")
export CRACKGIS_ROOT=$root CRACKGIS_SCRIPT=$1 CRACKGIS_ARGUMENTS="${*:2}" CRACKGIS_CACHE=$profiles/cache
export QGIS_CUSTOM_CONFIG_PATH=$profiles
timeout 600 "${launch[@]}" env PROJ_NETWORK=OFF "$prefix/bin/qgis" --profiles-path "$profiles" --nologo \
    --noversioncheck --code "$root/qgis_plugin/tests/start.py" 2> >(grep -v propagateSizeHints >&2)
# QGIS exits with 0 whatever became of the script.
[[ $(cat "$profiles/status") == 0 ]]
