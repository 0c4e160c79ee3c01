#!/usr/bin/env bash
# Trains every model from nothing, the papers' networks at full size. Run it again to resume.
# Usage: workflows/train_models.sh DATA OUTPUT [more options for `crackgis train`]
set -euo pipefail
data=$1 output=$2
shift 2
sets=("$data"/cracks/{concrete,deck_vehicle,pavement_uav,uav75,walls,masonry})
# What is named again is drawn more often.
sets+=("$data"/cracks/{concrete,masonry,deck_vehicle{,},pavement_uav{,,},uav75{,,,}})
backgrounds=(--backgrounds "$data"/backgrounds/{concrete,ground,panoramas} "$data"/structures/arch/{photos,photos})

train() {
    local model=$output/$1.safetensors
    shift
    if [[ ! -e $model || -e $model.checkpoint ]]; then
        crackgis train --data "${sets[@]}" -o "$model" "$@"
    fi
}

python "$(dirname "$0")/natural_crops.py" "$data" "$output/natural"
if [[ ! -e $output/width.safetensors ]]; then
    python -m crackgis.training.widths --data "$data"/cracks/{concrete,deck_vehicle,pavement_uav,uav75,walls} \
        --backgrounds "$data"/backgrounds/concrete -o "$output/width.safetensors"
fi
train structure-filter --network structure-filter --backgrounds "$output"/natural/* --steps 2500 "$@"
train first-stage "${backgrounds[@]}" --steps 80000 --batch 24 "$@"
if [[ ! -e $output/default.safetensors ]]; then
    python -m crackgis.training.distillation --from "$output/first-stage.safetensors" -o "$output/default.safetensors" \
        --data "${sets[@]}" "$data"/cracks/masonry{,,} "${backgrounds[@]}" --steps "${DISTILLING_STEPS:-11000}"
fi
if [[ ! -e $output/default.limits.txt ]]; then
    law=$(python -m crackgis.training.finest_crack "$data" "$output/default.safetensors")
    echo "$law" >"$output/default.limits.txt"
fi
for network in cfm-net bc-dunet; do
    train "$network" --network "$network" "${backgrounds[@]}" --steps 30000 --batch 8 --tile 256 "$@"
    train "$network-as-published" --network "$network" --recipe "$network" "$@"
done
