#!/usr/bin/env bash
# Everything that needs a GPU: benchmarks/gpu.sh [FOLDER]
# Run it from the repository's root, with pvcap's `dev` extra and one of its CUDA extras installed.
#
# Each part has a time limit, and the limits add up to under 10 minutes. A part that fails or runs
# out of time does not stop the others. FOLDER gets each part's log, and profiles of training steps.
set -uo pipefail
out=${1:-pvcap-work/gpu}
mkdir -p "$out" || exit
scratch=$(mktemp -d) || exit
trap 'rm -rf "$scratch"' EXIT
failed=()

# part NAME SECONDS ARGUMENTS_OF_PYTHON...
part() {
    local name=$1 limit=$2 start=$SECONDS status
    shift 2
    echo "== $name"
    timeout --signal=KILL "$limit" python -u "$@" </dev/null 2>&1 | tee "$out/$name.log"
    status=$?
    echo "== $name: exit status $status after $((SECONDS - start)) of $limit s" | tee -a "$out/$name.log"
    ((status == 0)) || failed+=("$name")
}

part device 10 -c 'import torch; print(torch.cuda.get_device_name(), "with torch", torch.__version__)'
db=$scratch/rooms.zarr
# By way of meshes, so that the scans have normals, as ScanNet's do.
part rooms 35 -m pvcap_cli synth "$scratch/rooms" --scenes 20 --spacing 0.014
part database 25 -c 'import sys, pvcap.db; pvcap.db.build_database(*sys.argv[1:])' "$scratch/rooms" "$db"

training=(-m benchmarks.training "$db" --profile "$out")
part sparseunet 105 "${training[@]}" --preset pvcap-sparseunet
part pseudocap 70 "${training[@]}" --preset large --stages mle,pseudocap --points 0
part sorted 75 -m benchmarks "$db" --only sorted
part swin3d 70 "${training[@]}" --preset pvcap-swin3d --set batch_size=1 --warm-up 15 --steps 3
part tests 110 -m pytest -q -n 8 -m gpu tests/model tests/train
part kernels 25 -m benchmarks "$db" --only points,decoding
# Last, since spconv-triton may tune its kernels for longer than this.
part spconv 50 -m benchmarks "$db" --only network

if ((${#failed[@]})); then
    echo "These failed or ran out of time (status 137): ${failed[*]}. Their logs are in $out."
    exit 1
fi
