// The few vector steps that decoding needs, for each instruction set. All may read up to kPadding bytes past a record.
#pragma once

#include "core/bytes.h"
#include "core/cpu.h"

#if defined(__x86_64__)
#include <immintrin.h>
#define HR_VECTOR_TARGET __attribute__((target("avx2,bmi,bmi2,lzcnt")))
#elif defined(__aarch64__)
#include <arm_neon.h>
#define HR_VECTOR_TARGET
#endif

namespace headrace {

using Bytes16 = uint8_t __attribute__((vector_size(16)));
// It may lie at any address. Clang would ignore that in an alias declaration, and use loads that fault.
typedef uint64_t Bytes32 __attribute__((vector_size(32), aligned(1), may_alias));
static_assert(alignof(Bytes32) == 1);

// `pick` gives from[indices[i]] at each i, or 0 where the index is kPickZero.
constexpr uint8_t kPickZero = 0x80;

struct PortableOps {
  static Bytes16 pick(Bytes16 from, Bytes16 indices) {
    Bytes16 picked;
    for (int i = 0; i < 16; ++i) picked[i] = indices[i] == kPickZero ? 0 : from[indices[i]];
    return picked;
  }

  static bool all_zero(Bytes16 bytes) {
    uint64_t words[2];
    std::memcpy(words, &bytes, sizeof words);
    return (words[0] | words[1]) == 0;
  }

  // One bit for each of 64 bytes, set where the byte's top bit is.
  static uint64_t top_bits(const uint8_t* data) {
    uint64_t bits = 0;
    for (int at = 0; at < 64; at += 8) {
      bits |= (((load<uint64_t>(data + at) & 0x8080808080808080) * 0x0002040810204081) >> 56) << at;
    }
    return bits;
  }
};

#if defined(__x86_64__)
struct VectorOps {
  HR_VECTOR_TARGET static Bytes16 pick(Bytes16 from, Bytes16 indices) {
    return Bytes16(_mm_shuffle_epi8(__m128i(from), __m128i(indices)));
  }

  HR_VECTOR_TARGET static bool all_zero(Bytes16 bytes) { return _mm_testz_si128(__m128i(bytes), __m128i(bytes)); }

  HR_VECTOR_TARGET static uint64_t top_bits(const uint8_t* data) {
    const uint64_t low = static_cast<uint32_t>(_mm256_movemask_epi8(at(data)));
    return low | uint64_t{static_cast<uint32_t>(_mm256_movemask_epi8(at(data + 32)))} << 32;
  }

 private:
  HR_VECTOR_TARGET static __m256i at(const uint8_t* data) {
    return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(data));
  }
};
#elif defined(__aarch64__)
struct VectorOps {
  static Bytes16 pick(Bytes16 from, Bytes16 indices) {
    return Bytes16(vqtbl1q_u8(uint8x16_t(from), uint8x16_t(indices)));
  }

  static bool all_zero(Bytes16 bytes) { return vmaxvq_u32(uint32x4_t(bytes)) == 0; }

  static uint64_t top_bits(const uint8_t* data) {
    const uint8x16_t weights = vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201));
    const auto weighed = [&](int at) { return vandq_u8(vcltzq_s8(vreinterpretq_s8_u8(vld1q_u8(data + at))), weights); };
    const uint8x16_t sums = vpaddq_u8(vpaddq_u8(weighed(0), weighed(16)), vpaddq_u8(weighed(32), weighed(48)));
    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
  }
};
#endif

#ifdef HR_VECTOR_TARGET
template <class Function>
HR_VECTOR_TARGET __attribute__((flatten, noinline)) auto with_vector_ops(Function function) {
  return function(VectorOps{});
}
#endif

// Calls `function` with the best operations that this processor supports.
template <class Function>
auto with_ops(Function function) {
#ifdef HR_VECTOR_TARGET
  if (cpu().vectors) return with_vector_ops(function);
#endif
  return function(PortableOps{});
}

}  // namespace headrace
