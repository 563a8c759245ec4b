# shellcheck shell=bash
# What tools/bench and tools/test share. All that is not a Debian package goes under build/.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/build/venv
onednn=$root/build/onednn
onnxruntime=$root/build/onnxruntime
pytorch=$root/build/pytorch
models=$root/build/models

die() {
  echo "tools/${0##*/}: $*" >&2
  exit 1
}

# The comment that heads the script.
show_usage() {
  sed -n '1d; /^#/!q; s/^# \?//p' "$0"
  exit
}

# in_turn NAME COMMAND...: stages run side by side, but not two commands with one NAME.
in_turn() {
  mkdir -p "$root/build"
  (
    flock 9
    "${@:2}" 9>&-
  ) 9>"$root/build/$1.lock"
}

apt_get() {
  local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@")
  if ((EUID == 0)); then
    in_turn apt "${command[@]}"
  elif command -v sudo >/dev/null; then
    in_turn apt sudo "${command[@]}"
  else
    die "as root, run: apt-get $*"
  fi
}

# need_packages DEBIAN_PACKAGE...
need_packages() {
  command -v dpkg-query >/dev/null || return 0 # Elsewhere, the step that lacks a tool will say so.
  local package missing=()
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}" >&2
  apt_get update >&2
  apt_get install --no-install-recommends "${missing[@]}" >/dev/null
}

# Container images come without them.
need_package_lists() {
  [[ -n $(apt-get indextargets 'Label: Debian') ]] || apt_get update
}

need_build_packages() {
  need_packages ca-certificates cmake g++ libfmt-dev libre2-dev libxbyak-dev ninja-build \
    nlohmann-json3-dev python3-venv rapidjson-dev
}

install_python_packages() {
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check -c "$root/tools/constraints.txt" "$@"
}

# need_python_packages NAME..., in the versions of tools/constraints.txt
need_python_packages() { in_turn venv install_python_packages "$@"; }

# need_conda_packages PREFIX ARGUMENT...: the arguments go to conda_install.py.
need_conda_packages() {
  [[ ! -e $1/complete ]] || return 0
  echo "Installing from conda-forge in $1" >&2
  need_python_packages py-rattler
  "$venv/bin/python" "$root/tools/conda_install.py" "$@"
  touch "$1/complete"
}

install_onednn() { need_conda_packages "$onednn" 'onednn 3.* omp*'; }

# Debian 12's oneDNN is 2.6, which would flatter us.
need_onednn() { in_turn onednn install_onednn; }

install_onnxruntime() { need_conda_packages "$onnxruntime" 'onnxruntime-cpp 1.24.* *cpu' --no-deps; }

# Every later build finds them.
need_onnxruntime_headers() {
  in_turn onnxruntime install_onnxruntime
  export CMAKE_PREFIX_PATH=$onnxruntime${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}
}

# It takes a fraction of the time and the space that PyPI's does, and brings LLVM's OpenMP.
need_conda_pytorch() { need_conda_packages "$pytorch" 'pytorch-cpu 2.14.*' pip; }

# need_pypi_pytorch [PACKAGE...]: an environment with this checkout, and GCC's OpenMP.
# shellcheck disable=SC2120
need_pypi_pytorch() {
  need_build_packages
  need_packages python3-dev
  [[ -x $models/bin/pip ]] || python3 -m venv "$models"
  SKBUILD_BUILD_DIR=$models/wheel "$models/bin/pip" install --quiet --disable-pip-version-check \
    "${root}[test]" timm torchvision transformers "$@"
}

# Both take PRESET [CMAKE_OPTION...]
configure() { cmake -S "$root" --preset "$@" --log-level=WARNING >/dev/null; }

build() {
  configure "$@"
  cmake --build "$root/build/$1" --parallel "$(nproc)"
}

build_with_onednn() {
  need_onednn
  build "$@" -Ddnnl_DIR="$onednn/lib/cmake/dnnl"
}
