// What this processor offers, asked once at run time. HEADRACE_PORTABLE=1 turns all of it off.
#pragma once

namespace headrace {

struct Cpu {
  bool crc32c = false;   // SSE 4.2 with carry-less multiplication, or the Arm CRC extension
  bool wide = false;     // AVX-512 with byte permutations and carry-less multiplication
  bool vectors = false;  // AVX2 with BMI and LZCNT, or NEON
};

const Cpu& cpu();

}  // namespace headrace
