# shellcheck shell=bash
# Sourced by tools/run, tools/test, tools/wheel and .ci/run: installs what is missing, after saying so, and builds.
# Everything that it prints goes to standard error.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034 # for the scripts that source this
build_dir=${SMF_BUILD_DIR:-$root/build}
pytest_dir=$root/.deps/pytest
torch_env=$root/.deps/torch
aarch64_sysroot=$root/.deps/aarch64 # cmake/aarch64.cmake knows it too

library_packages=(libyaml-dev libjson-c-dev libxxhash-dev libzstd-dev libpthreadpool-dev libcsv-dev libpcre2-dev)
# NVIDIA's own wheels. cmake/Dependencies.cmake knows where they unpack.
cuda_wheels=(nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-runtime==13.0.96)
# The oldest toolkit that compiles for every target in configs/llama-3-8b.yaml.
oldest_toolkit=12080

say() { printf 'smforge: %s\n' "$*" >&2; }

fail() {
    say "error: $*"
    exit 3
}

# Ends a test with the status that ctest takes for a skip.
skip() {
    say "skipped: $*"
    exit 77
}

# skip_without_modules PYTHON MODULE...
skip_without_modules() {
    "$1" -c 'import importlib.util as u, sys; exit(not all(map(u.find_spec, sys.argv[1:])))' "${@:2}" ||
        skip "this needs the Python modules ${*:2}"
}

# Runs a command, and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) && return
    printf '%s\n' "$output" >&2
    return 1
}

is_installed() { dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed; }

# Each argument is PACKAGE, or PACKAGE:PROGRAM where any such program on PATH will do.
need_packages() {
    # Elsewhere CMake names what is missing.
    command -v dpkg-query >/dev/null || return 0
    local entry missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q)
    for entry; do
        if [[ $entry == *:* ]] && command -v "${entry#*:}" >/dev/null; then continue; fi
        is_installed "${entry%:*}" || missing+=("${entry%:*}")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        command -v sudo >/dev/null ||
            fail "packages are missing and there is no sudo; as root, run: apt-get install ${missing[*]}"
        apt=(sudo "${apt[@]}")
    fi
    say "installing with apt-get: ${missing[*]}"
    # One unreachable source need not stop the packages that come from the others.
    quietly "${apt[@]}" update || true
    quietly "${apt[@]}" install -y --no-install-recommends "${missing[@]}" ||
        fail "apt-get could not install ${missing[*]}; see its message above"
}

# need_wheels FOLDER [PIP OPTION...] REQUIREMENT...
need_wheels() {
    local folder=$1
    shift
    [[ -f $folder/installed && $(<"$folder/installed") == "$*" ]] && return
    python3 -m pip --version >/dev/null 2>&1 || need_packages python3-pip ca-certificates
    say "installing with pip into $folder: $*"
    quietly python3 -m pip install --upgrade --only-binary :all: --target "$folder" "$@" ||
        fail "pip could not install $*; see its message above"
    printf '%s' "$*" >"$folder/installed"
}

has_toolkit() {
    local folder target version
    for folder in "${CUDA_HOME:-}" "${CUDA_PATH:-}" "${CONDA_PREFIX:-}" /usr/local/cuda /opt/cuda; do
        # A toolkit calls an Arm server sbsa, and a Jetson aarch64.
        for target in "$(uname -m)" sbsa; do
            [[ ! -f $folder/include/cuda.h && -d $folder/targets/$target-linux/include ]] &&
                folder+=/targets/$target-linux
        done
        [[ -n $folder && -f $folder/include/cuda.h ]] || continue
        version=$(sed -n 's/^#define CUDA_VERSION \([0-9]*\).*/\1/p' "$folder/include/cuda.h")
        # CMake takes the first cuda.h too.
        ((${version:-0} >= oldest_toolkit)) && compgen -G "$folder/lib*/libnvrtc.so.*" >/dev/null
        return
    done
    return 1
}

need_libraries() { need_packages gcc:cc libc6-dev make:make cmake:cmake "${library_packages[@]}" "$@"; }

need_python_headers() {
    need_packages python3:python3
    python3 -c 'import os, sysconfig; exit(not os.path.exists(sysconfig.get_path("include") + "/Python.h"))' ||
        need_packages python3-dev
}

need_build_dependencies() {
    need_libraries "$@"
    has_toolkit || need_wheels "$root/.deps" --no-deps "${cuda_wheels[@]}"
}

need_test_dependencies() {
    need_build_dependencies libcriterion-dev python3:python3 g++:c++
    need_python_headers
    need_wheels "$pytest_dir" --no-compile 'numpy>=2.1' 'pytest>=8' jsonschema pyyaml markdown-it-py
}

# One environment holds PyTorch, transformers, PEFT and vLLM. PyPI's PyTorch and vLLM's other GPU requirements
# bring gigabytes of CUDA libraries, so conda-forge's PyTorch comes first, and a test platform stands in for a GPU.
need_torch() {
    local torch=2.14 vllm=vllm==0.36.0 others=(transformers==5.27.1 peft==0.22.0 'pytest>=8')
    local wanted="$torch $vllm ${others[*]}" pip=("$torch_env/bin/python" -m pip install --no-compile)
    [[ -f $torch_env/installed && $(<"$torch_env/installed") == "$wanted" ]] && return
    say "installing PyTorch, transformers and vLLM into $torch_env"
    rm -rf "$torch_env"
    if command -v micromamba >/dev/null; then
        quietly micromamba create -y -p "$torch_env" -c conda-forge python=3.13 "pytorch-cpu=$torch" 'numpy<2.5' pip
    else
        need_venv "$torch_env" && quietly "${pip[@]}" "torch==$torch.*"
    fi || fail "could not create $torch_env; see the message above"
    cp -r "$root/tests/python/vllm-test-platform" "$torch_env" # pip builds inside the folder
    {
        quietly "${pip[@]}" --no-deps "$vllm" &&
            "$torch_env/bin/python" "$root/tests/python/with_vllm/requirements.py" >"$torch_env/needs.txt" &&
            quietly "${pip[@]}" -r "$torch_env/needs.txt" "${others[@]}" "$torch_env/vllm-test-platform"
    } || fail "pip could not install transformers and vLLM; see its message above"
    printf '%s' "$wanted" >"$torch_env/installed"
}

# The packages that write the tests' quantised checkpoints. compressed-tensors comes with vLLM. These would
# bring other releases of PyTorch, so they get a folder and no dependencies. AutoGPTQ has no wheel for a newer
# Python, and only its Python code is used.
need_quantisers() {
    local folder=$root/.deps/quantisers packers=(autoawq==0.2.7 auto-gptq==0.7.1)
    local modelopt=(nvidia-modelopt==0.49.0 nvidia-ml-py==13.620.70 omegaconf==2.4.0 pulp==3.3.2 scipy==1.18.1)
    local pip=("$torch_env/bin/python" -m pip install --no-compile --no-deps --only-binary :all:)
    local wanted="${packers[*]} ${modelopt[*]}"
    [[ -f $folder/installed && $(<"$folder/installed") == "$wanted" ]] && return
    say "installing with pip into $folder: $wanted"
    rm -rf "$folder"
    {
        quietly "${pip[@]}" --target "$folder" "${modelopt[@]}" &&
            quietly "${pip[@]}" --target "$folder" --python-version 3.11 "${packers[@]}"
    } || fail "pip could not install $wanted; see its message above"
    printf '%s' "$wanted" >"$folder/installed"
}

# Debian's cross compiler and emulator, and the arm64 libraries. Those are unpacked into a folder, by an apt with
# lists of its own, so that the host gets no foreign architecture.
need_aarch64_toolchain() {
    need_packages gcc-aarch64-linux-gnu:aarch64-linux-gnu-gcc libc6-dev-arm64-cross qemu-user:qemu-aarch64
    local packages=("${library_packages[@]}" libcriterion-dev) state=$aarch64_sysroot/apt file
    [[ -f $aarch64_sysroot/installed && $(<"$aarch64_sysroot/installed") == "${packages[*]}" ]] && return
    local apt=(apt-get -q -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Acquire::Languages=none
        -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
        -o Dir::Cache::pkgcache=packages.bin -o Debug::NoLocking=true)
    say "unpacking arm64 packages into $aarch64_sysroot: ${packages[*]}"
    rm -rf "$aarch64_sysroot"
    mkdir -p "$state"/{lists,archives}/partial
    touch "$state/status"
    quietly "${apt[@]}" update || true
    quietly "${apt[@]}" install -y --download-only --no-install-recommends "${packages[@]}" ||
        fail "apt-get could not download ${packages[*]} for arm64; see its message above"
    for file in "$state"/archives/*.deb; do dpkg-deb --extract "$file" "$aarch64_sysroot"; done
    rm -rf "$state"
    # An absolute link would lead out of the folder.
    find "$aarch64_sysroot" -type l -lname '/*' | while read -r file; do
        ln -sfnr "$aarch64_sysroot$(readlink "$file")" "$file"
    done
    printf '%s' "${packages[*]}" >"$aarch64_sysroot/installed"
}

need_venv() {
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
    quietly python3 -m venv --clear "$1"
}

# configure FOLDER [CMAKE OPTION...]
configure() { quietly cmake -S "$root" -B "$@" || fail "CMake failed; see its message above"; }

# build FOLDER [CMAKE OPTION...]
build() { quietly cmake --build "$@" --parallel "$(nproc)" || fail "the build failed; see the messages above"; }
