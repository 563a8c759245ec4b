# shellcheck shell=bash
# shellcheck disable=SC2154 # common.sh has the variables.
# What it takes to build for other platforms on an x86 Debian 12, and to run the results.

sources=$root/build/sources

# Debian builds the dependencies only for the host, so this takes their source, through a private
# state of apt.
install_sources() {
  [[ ! -e $sources/complete ]] || return 0
  local mirror pair release work=$sources/apt
  local apt=(apt-get -qq -o Dir::Etc::SourceList="$work/list" -o Dir::Etc::SourceParts=-
    -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" -o APT::Sandbox::User="$(id -un)")
  rm -rf "$sources"
  mkdir -p "$work/lists/partial"
  mirror=$(apt-get indextargets --format "\$(REPO_URI)" 'Label: Debian' | sed -n 1p)
  for release in bookworm trixie; do
    echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $release main"
  done >"$work/list"
  "${apt[@]}" update
  for pair in fmt:fmtlib GTest:googletest nlohmann_json:nlohmann-json3 rapidcheck:rapidcheck re2:re2; do
    [[ $pair == rapidcheck:* ]] && release=trixie || release=bookworm
    (cd "$work" && "${apt[@]}" source --download-only "${pair#*:}/$release" >/dev/null)
    dpkg-source --no-check --no-copy -q -x "$work/${pair#*:}"_*.dsc "$sources/${pair%:*}"
  done
  ( # Debian leaves out what RE2's own scripts generate.
    cd "$sources/re2/re2" && perl make_perl_groups.pl >perl_groups.cc &&
      /usr/bin/python3 make_unicode_casefold.py >unicode_casefold.cc &&
      /usr/bin/python3 make_unicode_groups.py >unicode_groups.cc
  )
  # These two are only headers.
  mkdir -p "$sources"/{RapidJSON/include,xbyak}
  ln -s /usr/include/rapidjson "$sources/RapidJSON/include"
  ln -s /usr/include/xbyak "$sources/xbyak"
  touch "$sources/complete"
}

need_sources() {
  need_packages dpkg-dev python3-six unicode-data
  need_package_lists
  in_turn sources install_sources
}

need_aarch64_tools() {
  need_build_packages
  need_packages g++-aarch64-linux-gnu qemu-user
}

# Debian's QEMU spends memory on each page of addresses, so tensors with gaps of 4 GiB exhaust it.
need_recent_qemu() { need_conda_packages "$root/build/qemu" 'qemu-execve-aarch64 10.*'; }

need_windows_tools() {
  need_build_packages
  need_packages g++-mingw-w64-x86-64-posix wine wine64
  # NumPy needs conda-forge's copy of the C runtime, which is more complete than Wine's.
  export WINEPREFIX=$root/build/wine WINEDEBUG=-all WINEDLLOVERRIDES='ucrtbase=n,b;mscoree,mshtml,winedbg.exe='
  export LC_ALL=C.UTF-8
  [[ -d $WINEPREFIX ]] || wine winecfg -v win10 2>/dev/null
}

need_macos_tools() {
  need_build_packages
  need_python_packages ziglang
  local tool
  mkdir -p "$root/build/zig"
  for tool in ar c++ cc ranlib; do ln -sf "$root/tools/zig" "$root/build/zig/zig-$tool"; done
  export PATH=$root/build/zig:$PATH
}

# need_foreign_python CONDA_PLATFORM: in build/CONDA_PLATFORM, in the version of the host's.
need_foreign_python() {
  need_python_packages py-rattler # This makes the environment whose version is asked for.
  local version
  version=$("$venv/bin/python" -c 'import sys; print(*sys.version_info[:2], sep=".")')
  need_conda_packages "$root/build/$1" "python $version.*" --platform "$1"
}

# cross_wheel TOOLCHAIN CONDA_PLATFORM WHEEL_PLATFORM EXTENSION_SUFFIX [PACKAGE...]: it builds a wheel,
# and installs that and the packages in build/TOOLCHAIN-wheel/site. In the suffix, @ stands for
# Python's version.
cross_wheel() {
  local work=$root/build/$1-wheel python=$root/build/$2 version headers settings
  need_foreign_python "$2"
  version=$("$venv/bin/python" -c 'import sys; print(*sys.version_info[:2], sep="")')
  headers=$(find "$python/include" -maxdepth 2 -name Python.h -printf '%h')
  settings="CMAKE_TOOLCHAIN_FILE=$root/cmake/toolchains/$1.cmake;TILEFOLD_SOURCES=$sources"
  settings+=";Python_INCLUDE_DIR=$headers;CMAKE_CXX_FLAGS_RELEASE=-O2 -DNDEBUG"
  settings+=";CMAKE_COMPILE_WARNING_AS_ERROR=ON;CMAKE_UNITY_BUILD_BATCH_SIZE=64"
  if [[ $1 == windows ]]; then # There, nanobind would take the host's suffix.
    settings+=";NB_SUFFIX=${4/@/$version};CMAKE_FIND_ROOT_PATH=$python"
    settings+=";Python_LIBRARY=$python/libs/python$version.lib"
  fi
  need_python_packages nanobind py-rattler scikit-build-core
  rm -rf "$work"/{dist,site}
  _PYTHON_HOST_PLATFORM=$3 SETUPTOOLS_EXT_SUFFIX=${4/@/$version} SKBUILD_CMAKE_DEFINE=$settings \
    SKBUILD_BUILD_DIR=$work CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) "$venv/bin/pip" wheel --quiet \
    --disable-pip-version-check --no-build-isolation --no-deps --wheel-dir "$work/dist" "$root"
  local platforms=(--platform "${3//[-.]/_}")
  [[ $1 != aarch64 ]] || platforms+=(--platform=manylinux{_2_28,2014}_aarch64)
  "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile --only-binary=:all: \
    -c "$root/tools/constraints.txt" "${platforms[@]}" --target "$work/site" "$work"/dist/*.whl "${@:5}"
}

need_aarch64_wheel() {
  need_aarch64_tools
  need_sources
  need_onnxruntime_headers
  cross_wheel aarch64 linux-aarch64 linux-aarch64 .cpython-@-aarch64-linux-gnu.so
}
