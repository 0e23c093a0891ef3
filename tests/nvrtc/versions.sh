#!/usr/bin/env bash
# usage: versions.sh SMFORGE FOLDER
# Builds with the real NVRTC releases that .ci/run puts in FOLDER: wheel-12, wheel-13, wheel-newest and conda-12.
set -euo pipefail
smforge=$1 installs=$2
for install in wheel-12 wheel-13 wheel-newest conda-12; do
    if [[ ! -d $installs/$install ]]; then
        echo "$installs/$install is absent; .ci/run installs it, with micromamba for conda-12"
        exit 77
    fi
done
cd "$(mktemp -d)"
work=$PWD
trap 'rm -rf "$work"' EXIT
set -x

cat >base.yaml <<'PROFILE'
tokens: {max: 256}
context: 256
ops:
  - {name: projection, gemm: {n: 4096, k: 4096}}
  - {name: attention, attention: {heads: 8, kv_heads: 2, head_dim: 128}}
PROFILE
cat >small.yaml <<'PROFILE'
tokens: {max: 8}
ops: [{name: projection, gemm: {n: 64, k: 64}}]
PROFILE

# Prints each target's NVRTC, as in "12.9 13.0".
build() { "$smforge" build "$@" -o e --json | sed -n 's/.*"nvrtc_version": "\(.*\)",/\1/p' | xargs; }
refuses() {
    local message=$1 status=0
    shift
    "$smforge" build "$@" -o refused 2>log || status=$?
    test "$status" = 3
    grep -F "$message" log
}

# The kernels are right from NVRTC 12 too, and then serve an older driver.
test "$(SMFORGE_NVRTC=$installs/wheel-12 build base.yaml --target 75,90,120)" = "12.9 12.9 12.9"
"$smforge" verify e
"$smforge" check e --device t4@535.183.01,h100@550,rtx-5090@570
test "$(SMFORGE_NVRTC=$installs/wheel-12 build small.yaml --target 100)" = 12.9
"$smforge" verify e
"$smforge" check e --device b200@570,b300@575
test "$(SMFORGE_NVRTC=$installs/conda-12 build base.yaml --target 86)" = 12.4
"$smforge" verify e
test "$(SMFORGE_NVRTC=$installs/wheel-13 build small.yaml --target 86)" = 13.0
if "$smforge" check e --device a10@550; then exit 1; fi

# sm_107 needs the newest, whose PTX only the newest drivers load.
test "$(SMFORGE_NVRTC=$installs/wheel-newest build base.yaml --target 88,107)" = "13.5 13.5"
"$smforge" verify e
test "$(SMFORGE_NVRTC=$installs/wheel-newest build small.yaml --target 80)" = 13.5
"$smforge" check e --device h100@620.70.06
if "$smforge" check e --device h100@580; then exit 1; fi

# min_driver chooses among the installs that are found, target by target.
export PYTHONPATH=$installs/wheel-12:$installs/wheel-13 CONDA_PREFIX=$installs/conda-12
cat small.yaml - >mixed.yaml <<'PROFILE'
min_driver: 550
overrides: {sm_120: {min_driver: 575}}
PROFILE
test "$(build mixed.yaml --target 86,120)" = "12.4 12.9"

SMFORGE_NVRTC=$installs/conda-12 refuses "sm_120 needs NVRTC 12.8 or later" small.yaml --target 120
SMFORGE_NVRTC=$installs/wheel-13 refuses "nvidia-cuda-nvrtc-cu12" mixed.yaml --target 86
mkdir lonely
cp "$installs/wheel-12/nvidia/cuda_nvrtc/lib/libnvrtc.so.12" lonely
SMFORGE_NVRTC=lonely refuses "libnvrtc-builtins.so.12.9; put it beside" small.yaml --target 86
