#include "core/cpu.h"

#include <cstdlib>
#include <cstring>

#if defined(__aarch64__) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace headrace {
namespace {

Cpu detect() {
  Cpu found;
  const char* portable = std::getenv("HEADRACE_PORTABLE");
  if (portable && std::strcmp(portable, "1") == 0) return found;
#if defined(__x86_64__)
  __builtin_cpu_init();
  found.crc32c = __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("pclmul");
  found.wide = found.crc32c && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2") &&
               __builtin_cpu_supports("vpclmulqdq");
  found.vectors = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
#elif defined(__aarch64__) && defined(__linux__)
  found.crc32c = getauxval(AT_HWCAP) & HWCAP_CRC32;
  found.vectors = getauxval(AT_HWCAP) & HWCAP_ASIMD;
#elif defined(__aarch64__) && defined(__APPLE__)
  found.crc32c = found.vectors = true;
#endif
  return found;
}

}  // namespace

const Cpu& cpu() {
  static const Cpu detected = detect();
  return detected;
}

}  // namespace headrace
