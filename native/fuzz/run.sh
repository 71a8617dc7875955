#!/usr/bin/env bash
# Runs the native tests under ASan, UBSan and TSan, and then the fuzz targets. Needs clang with libFuzzer, zlib, CMake.
#
#   run.sh short [TARGET...]           a fixed number of inputs from a fixed seed
#   run.sh long SECONDS [TARGET...]    so long for each target, going on from the inputs that earlier runs kept
#
# A failing input is saved in build/fuzz/failures. To replay it: build/fuzz/fuzz_TARGET FILE
set -euo pipefail
cd "$(dirname "$0")/../.."
build=build/fuzz

mode=${1:-}
case $mode in
  # Compared values include addresses, so a run that learnt from them would differ each time.
  short) limits=(-seed=1 -runs=20000 -use_cmp=0 -use_memmem=0); shift ;;
  long) limits=(-max_total_time="${2:?how many seconds for each target?}"); shift 2 ;;
  *) sed -n '2,7s/^# \{0,1\}//p' native/fuzz/run.sh >&2; exit 2 ;;
esac

if ! compgen -G "$(clang++ -print-runtime-dir 2>/dev/null)/libclang_rt.fuzzer*" >/dev/null; then
  echo "This needs clang with libFuzzer. On Debian or Ubuntu: apt-get install clang libclang-rt-dev" >&2
  exit 1
fi
targets=("$@")
if ((!$#)); then
  for source in native/fuzz/*.cpp; do targets+=("$(basename "$source" .cpp)"); done
fi
cmake -S native/fuzz -B $build -DCMAKE_CXX_COMPILER=clang++ >/dev/null
cmake --build $build --parallel "$(getconf _NPROCESSORS_ONLN)" >/dev/null
mkdir -p $build/failures
export UBSAN_OPTIONS=print_stacktrace=1

$build/native_tests
HEADRACE_PORTABLE=1 $build/native_tests

cmake -S native/fuzz -B $build/threads -DCMAKE_CXX_COMPILER=clang++ -DHEADRACE_SANITIZERS=thread -DHEADRACE_FUZZ=OFF >/dev/null
cmake --build $build/threads --target threads_test --parallel "$(getconf _NPROCESSORS_ONLN)" >/dev/null
# ThreadSanitizer cannot start where the kernel spreads addresses over more bits than it expects.
fixed_addresses=()
if setarch -R true 2>/dev/null; then fixed_addresses=(setarch -R); fi
TSAN_OPTIONS=halt_on_error=1 ${fixed_addresses[@]+"${fixed_addresses[@]}"} $build/threads/threads_test

failed=0
for target in "${targets[@]}"; do
  # The targets build their data from the input, so they need no seed files, and long inputs help from the start.
  arguments=("${limits[@]}" -max_len=1024 -len_control=0 -timeout=60 -malloc_limit_mb=256 -print_funcs=0)
  if [[ $mode == long ]]; then
    mkdir -p "$build/inputs/$target"
    arguments+=("$build/inputs/$target")
  fi
  log=$build/$target.log
  if "$build/fuzz_$target" -artifact_prefix="$build/failures/$target-" "${arguments[@]}" >"$log" 2>&1; then
    printf '%-14s %s\n' "$target" "$(sed -n 's/^#\([0-9]*\).*DONE *cov: \([0-9]*\).*/passed \1 inputs, \2 edges/p' "$log")"
  else
    grep -v '^#[0-9]*\s.*cov:' "$log" | tail -n 60
    printf '%-14s FAILED\n' "$target"
    failed=1
  fi
done
exit $failed
