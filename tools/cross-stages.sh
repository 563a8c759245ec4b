# shellcheck shell=bash
# shellcheck disable=SC2154 # The scripts that come before it have the variables.
# The stages of tools/test for other platforms.

qemu=(qemu-aarch64 -L /usr/aarch64-linux-gnu)

# QEMU's least CPU for each back end, so that an instruction from a later set faults.
declare -A qemu_cpus=([neon]=cortex-a72 [neon_dot]=neoverse-n1 [neon_i8mm]=max [neon_bf16]=max)

need_x86_host() { [[ $(uname -m) == x86_64 ]] || skip "it needs an x86-64 host"; }

stage_aarch64-short() {
  need_x86_host
  need_aarch64_tools
  need_packages googletest
  build aarch64-short
  local folder=$root/build/aarch64-short isa program
  local work=$folder/trial
  rm -rf "$work"
  cmake --install "$folder" --prefix "$work/prefix" >/dev/null
  examples_by_cmake "$work/prefix" "$work/cmake" tilefold::tilefold \
    --toolchain "$root/cmake/toolchains/aarch64.cmake"
  for program in "$work"/cmake/first_conv_*; do run_example "${qemu[@]}" "$program"; done

  # Debian has GoogleTest built only for the host. The filter leaves out what takes QEMU too long.
  local gtest=/usr/src/googletest/googletest
  printf '#include "%s"\n' src/gtest{-all,_main}.cc tests/api/{lrn,pool,reorder}_test.cpp \
    tests/api/{errors,layer,training,types,winograd}_test.cpp tests/jit/{convention,types}_test.cpp \
    reference/{guarded_buffer,pages}.cpp >"$work/tests.cpp"
  aarch64-linux-gnu-g++ -std=c++20 -I. -Iinclude -Isrc -I$gtest -I$gtest/include "$work/tests.cpp" \
    "$folder/src/libtilefold.a" -o "$work/tests"
  for isa in "${neon_back_ends[@]}"; do
    TILEFOLD_ISA=$isa run_gtest "*/$isa:Errors.*:*Known*:*Worked*:*Empty*:Transposed*:*Api.*:-*SameBits*:$(others "$isa")" \
      "${qemu[@]}" -cpu "${qemu_cpus[$isa]}" "$work/tests"
    ran "$isa" "under QEMU (${qemu_cpus[$isa]})"
  done
}

# others ISA: a filter for the tests of NEON's other back ends.
others() { printf '*/%s\n' "${neon_back_ends[@]}" | grep -vxF "*/$1" | paste -sd :; }

# side_by_side COMMAND ARGUMENT...: it runs the command for each argument, two at a time or so.
side_by_side() {
  local argument status=0 running=0
  for argument in "${@:2}"; do
    if ((running++ >= $(nproc))); then wait -n || status=1; fi
    "$1" "$argument" &>"$notes/$stage.$argument" &
  done
  for ((running = running < $(nproc) ? running : $(nproc); running > 0; --running)); do
    wait -n || status=1
  done
  for argument in "${@:2}"; do cat "$notes/$stage.$argument"; done
  return "$status"
}

test_neon() {
  local run=(env TILEFOLD_ISA="$1" "${qemu[@]}" -cpu "${qemu_cpus[$1]}") folder=build/aarch64
  "${run[@]}" $folder/tilefold info | grep -E "^isa +$1,"
  "${run[@]}" $folder/tests/tilefold_emulated_tests --gtest_brief=1 "${TILEFOLD_TEST_EFFORT:-0.1}" "$1"
  # QEMU cannot start the program again, nor a thread after a fork among other threads.
  "${run[@]}" $folder/tests/tilefold_api_tests --gtest_brief=1 \
    --gtest_filter='-Host.AFork*:Host.AChild*:Host.Exits*:Host.Finds*'
  [[ $1 != neon ]] || "${run[@]}" $folder/tests/tilefold_network_tests --gtest_brief=1
  [[ $1 == neon_i8mm ]] || "${run[@]}" $folder/tilefold check --threads=1 --batch=tests/hard-cases
  ran "$1" "under QEMU (${qemu_cpus[$1]})"
}

stage_aarch64() {
  need_x86_host
  need_aarch64_wheel
  need_recent_qemu
  qemu[0]=build/qemu/bin/qemu-execve-aarch64
  write_readme_example "$notes/example.py"
  PYTHONPATH=build/aarch64-wheel/site "${qemu[@]}" build/linux-aarch64/bin/python "$notes/example.py"
  configure aarch64
  cmake --build build/aarch64 --parallel "$(nproc)" \
    --target tilefold_{command,api_tests,emulated_tests,network_tests,plans}
  side_by_side test_neon "${neon_back_ends[@]}"
}

stage_windows() {
  need_x86_host
  need_windows_tools
  need_sources
  need_onnxruntime_headers
  build windows
  local folder=build/windows program
  export TILEFOLD_TEST_EFFORT=${TILEFOLD_TEST_EFFORT:-0.2}
  # MinGW's own sine, by which a test would judge ours, is wrong far from 0.
  wine $folder/tests/tilefold_tests.exe --gtest_brief=1 \
    --gtest_filter='-NeonEncoding.*:*/interpreter*:Math.SinAndCos*'
  for program in api network; do wine "$folder/tests/tilefold_${program}_tests.exe" --gtest_brief=1; done
  wine $folder/tilefold.exe check --batch=tests/hard-cases
  echo mb1ic8oc8ih8kh3 >"$notes/слои 層.txt"
  wine $folder/tilefold.exe check --batch="$(winepath -w "$notes/слои 層.txt")"
  x86_64-w64-mingw32-objdump -p $folder/src/libtilefold.dll | grep -oP '\] \Ktilefold_\w+$' |
    diff - <(sed -n 's/^symbol //p' tests/abi.txt | LC_ALL=C sort)

  cross_wheel windows win-64 win-amd64 .cp@-win_amd64.pyd ml_dtypes onnx onnxruntime pytest
  install -Dt build/win-64/Scripts build/windows-wheel/site/bin/tilefold.exe # As pip would there.
  write_readme_example "$notes/example.py"
  PYTHONPATH=$(winepath -w build/windows-wheel/site)
  export PYTHONPATH
  # Python needs its standard streams to be pipes there.
  wine build/win-64/python.exe "$notes/example.py" </dev/null 2>&1 | cat
  wine build/win-64/python.exe -m pytest --quiet -p no:cacheprovider tests/python tests/onnx \
    --module-only </dev/null 2>&1 | cat
}

stage_macos() {
  need_x86_host
  need_macos_tools
  need_sources
  need_onnxruntime_headers
  need_packages file
  build macos
  cross_wheel macos osx-arm64 macosx-13.0-arm64 .cpython-@-darwin.so
  local built
  for built in build/macos/{src/libtilefold.dylib,tilefold} build/macos-wheel/site/tilefold/{,onnx/}*.so; do
    file -L "$built" | grep 'Mach-O 64-bit arm64'
  done
}
