// The steps that each row of an image goes through, for each instruction set. Both give the same values.
// Between the steps a value is a "level": an int16 that is 64 times the 8-bit value, which leaves room for overshoot.
// Except for `store`, the vector steps may read and write up to kPadding bytes past the end of a row.
#pragma once

#include <algorithm>
#include <array>
#include <type_traits>

#include "core/simd.h"
#include "image/taps.h"

namespace headrace {

constexpr int kLevelBits = 6;

enum class Bfloat16 : uint16_t {};

// A level becomes clamp(level * gain + bias, low, high). Entry i serves every kPeriod-th value from the i-th on.
struct alignas(32) Tone {
  static constexpr size_t kPeriod = 48;  // whole pixels, and whole vectors
  float gain[kPeriod], bias[kPeriod], low[kPeriod], high[kPeriod];
};

// Horizontal taps for groups of four RGB pixels.
struct ColumnTaps {
  struct alignas(32) Pair {
    int16_t weights[4][8];  // of two source pixels, once for each channel, for the group's pixels 0, 2, 1 and 3
  };
  static constexpr size_t kSlots[4] = {0, 2, 1, 3};

  size_t pairs = 0;            // for each group
  std::vector<uint32_t> from;  // for each pixel, the index of its first source level
  std::vector<Pair> table;

  void plan(const Taps& taps) {
    const size_t pixels = taps.first.size(), groups = (pixels + 3) / 4;
    pairs = (static_cast<size_t>(*std::max_element(taps.count.begin(), taps.count.end())) + 1) / 2;
    from.assign(4 * groups, 0);
    table.assign(groups * pairs, Pair{});
    for (size_t pixel = 0; pixel < pixels; ++pixel) {
      from[pixel] = 3 * static_cast<uint32_t>(taps.first[pixel] - taps.low);
      for (size_t pair = 0; pair < pairs; ++pair) {
        int16_t* const to = table[pixel / 4 * pairs + pair].weights[kSlots[pixel % 4]];
        for (size_t channel = 0; channel < 3; ++channel) {
          std::memcpy(to + 2 * channel, &taps.weights[pixel * taps.stride + 2 * pair], 2 * sizeof(int16_t));
        }
      }
    }
  }

  // One pixel's weighted sum for each channel.
  template <class Sum, class Level>
  std::array<Sum, 3> weigh(const Level* levels, size_t pixel) const {
    std::array<Sum, 3> sums{};
    levels += from[pixel];
    for (size_t pair = 0; pair < pairs; ++pair, levels += 6) {
      const int16_t* const weights = table[pixel / 4 * pairs + pair].weights[kSlots[pixel % 4]];
      for (size_t channel = 0; channel < 3; ++channel) {
        sums[channel] += levels[channel] * weights[0] + levels[channel + 3] * weights[1];
      }
    }
    return sums;
  }
};

// An integer is cut toward zero, so its tone adds a half.
template <class Value>
Value from_float(float value) {
  if constexpr (std::is_same_v<Value, Bfloat16>) {
    const auto bits = load<uint32_t>(reinterpret_cast<const uint8_t*>(&value));
    return static_cast<Bfloat16>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
  } else {
    return static_cast<Value>(value);
  }
}

// Written for compilers to vectorise.
struct PortableRows {
  using Level = int16_t;
  static constexpr int kBlendShift = kWeightBits - kLevelBits;

  // `rows` and `weights` have 2 * pairs entries.
  static void blend_rows(const uint8_t* const* rows, const int16_t* weights, size_t pairs, size_t size, int16_t* to) {
    constexpr size_t kStretch = 256;
    for (size_t start = 0; start < size; start += kStretch) {
      const size_t count = std::min(kStretch, size - start);
      int32_t sums[kStretch];
      std::fill_n(sums, count, 1 << (kBlendShift - 1));
      for (size_t tap = 0; tap < 2 * pairs; tap += 2) {
        const uint8_t *const upper = rows[tap] + start, *const lower = rows[tap + 1] + start;
        for (size_t at = 0; at < count; ++at) sums[at] += upper[at] * weights[tap] + lower[at] * weights[tap + 1];
      }
      for (size_t at = 0; at < count; ++at) to[start + at] = static_cast<int16_t>(sums[at] >> kBlendShift);
    }
  }

  static void blend_columns(const int16_t* levels, const ColumnTaps& taps, int16_t* to) {
    for (size_t pixel = 0; pixel < taps.from.size(); ++pixel) {
      for (const int32_t sum : taps.weigh<int32_t>(levels, pixel))
        *to++ = static_cast<int16_t>((sum + (1 << (kWeightBits - 1))) >> kWeightBits);
    }
  }

  template <class Level, class Value>
  static void store(const Level* __restrict levels, size_t size, const Tone& tone, Value* __restrict to) {
    for (size_t start = 0; start < size; start += Tone::kPeriod) {
      for (size_t at = 0, count = std::min(Tone::kPeriod, size - start); at < count; ++at) {
        const float value = levels[start + at] * tone.gain[at] + tone.bias[at];
        to[start + at] = from_float<Value>(std::min(std::max(value, tone.low[at]), tone.high[at]));
      }
    }
  }
};

// For 16-bit images. Here a level is the value itself, as a float.
struct DeepRows : PortableRows {
  using Level = float;
  static constexpr float kUnit = 1.0f / (1 << kWeightBits);

  static void blend_rows(const uint8_t* const* rows, const int16_t* weights, size_t pairs, size_t size, float* to) {
    std::fill_n(to, size, 0.0f);
    for (size_t tap = 0; tap < 2 * pairs; ++tap) {
      const float weight = weights[tap] * kUnit;
      for (size_t at = 0; at < size; ++at) to[at] += load<uint16_t>(rows[tap] + 2 * at) * weight;
    }
  }

  static void blend_columns(const float* levels, const ColumnTaps& taps, float* to) {
    for (size_t pixel = 0; pixel < taps.from.size(); ++pixel) {
      for (const float sum : taps.weigh<float>(levels, pixel)) *to++ = sum * kUnit;
    }
  }
};

template <class Ops>
struct RowsFor : PortableRows {};

#if defined(__x86_64__)
template <>
struct RowsFor<VectorOps> {
  using Level = int16_t;

  HR_VECTOR_TARGET static void blend_rows(const uint8_t* const* rows, const int16_t* weights, size_t pairs, size_t size,
                                          int16_t* to) {
    if (pairs == 1) return blend_two_rows(rows[0], rows[1], weights[1], size, to);
    if (pairs == 2) return blend_rows<2>(rows, weights, pairs, size, to);
    blend_rows<0>(rows, weights, pairs, size, to);
  }

  HR_VECTOR_TARGET static void blend_columns(const int16_t* levels, const ColumnTaps& taps, int16_t* to) {
    if (taps.pairs == 1) return blend_columns<1>(levels, taps, to);
    if (taps.pairs == 2) return blend_columns<2>(levels, taps, to);
    blend_columns<0>(levels, taps, to);
  }

  template <class Value>
  HR_VECTOR_TARGET static void store(const int16_t* levels, size_t size, const Tone& tone, Value* to) {
    const size_t whole = size - size % Tone::kPeriod;
    for (size_t start = 0; start < whole; start += Tone::kPeriod) {
      for (size_t at = 0; at < Tone::kPeriod; at += 16) {
        put(toned(levels + start, tone, at), toned(levels + start, tone, at + 8), to + start + at);
      }
    }
    PortableRows::store(levels + whole, size - whole, tone, to + whole);
  }

 private:
  HR_VECTOR_TARGET static __m128i half(const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); }
  HR_VECTOR_TARGET static void put(__m128i values, void* to) { _mm_storeu_si128(static_cast<__m128i*>(to), values); }
  HR_VECTOR_TARGET static void put(__m256i values, void* to) { _mm256_storeu_si256(static_cast<__m256i*>(to), values); }

  // The weights sum to 1, so one multiplication gives exactly what two would.
  HR_VECTOR_TARGET static void blend_two_rows(const uint8_t* upper, const uint8_t* lower, int16_t lower_weight,
                                              size_t size, int16_t* to) {
    const __m256i weight = _mm256_set1_epi16(lower_weight);
#pragma GCC unroll 2
    for (size_t at = 0; at < size; at += 16) {
      const __m256i base = _mm256_cvtepu8_epi16(half(upper + at)), other = _mm256_cvtepu8_epi16(half(lower + at));
      const __m256i change = _mm256_slli_epi16(_mm256_sub_epi16(other, base), 15 - PortableRows::kBlendShift);
      put(_mm256_add_epi16(_mm256_slli_epi16(base, kLevelBits), _mm256_mulhrs_epi16(change, weight)), to + at);
    }
  }

  // kPairs is 0 if the number is not known in advance.
  template <size_t kPairs>
  HR_VECTOR_TARGET static void blend_rows(const uint8_t* const* __restrict rows, const int16_t* __restrict weights,
                                          size_t pairs, size_t size, int16_t* __restrict to) {
    constexpr int kShift = PortableRows::kBlendShift;
    for (size_t at = 0; at < size; at += 16) {
      __m256i low = _mm256_set1_epi32(1 << (kShift - 1)), high = low;
      for (size_t tap = 0; tap < 2 * (kPairs ? kPairs : pairs); tap += 2) {
        const __m256i both = _mm256_set1_epi32(load<int32_t>(reinterpret_cast<const uint8_t*>(weights + tap)));
        const __m256i upper = _mm256_cvtepu8_epi16(half(rows[tap] + at));
        const __m256i lower = _mm256_cvtepu8_epi16(half(rows[tap + 1] + at));
        low = _mm256_add_epi32(low, _mm256_madd_epi16(_mm256_unpacklo_epi16(upper, lower), both));
        high = _mm256_add_epi32(high, _mm256_madd_epi16(_mm256_unpackhi_epi16(upper, lower), both));
      }
      put(_mm256_packs_epi32(_mm256_srai_epi32(low, kShift), _mm256_srai_epi32(high, kShift)), to + at);
    }
  }

  // The weighted sums, by channel, of the two pixels at `first` and of the two at `second`.
  HR_VECTOR_TARGET static __m256i weigh(const int16_t* first, const int16_t* second, const int16_t* weights) {
    const __m256i by_channel =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 6, 7, 2, 3, 8, 9, 4, 5, 10, 11, -1, -1, -1, -1));
    const __m256i pixels = _mm256_inserti128_si256(_mm256_castsi128_si256(half(first)), half(second), 1);
    return _mm256_madd_epi16(_mm256_shuffle_epi8(pixels, by_channel), *reinterpret_cast<const __m256i*>(weights));
  }

  template <size_t kPairs>
  HR_VECTOR_TARGET static void blend_columns(const int16_t* levels, const ColumnTaps& taps, int16_t* to) {
    const __m256i close_up =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 2, 3, 4, 5, 8, 9, 10, 11, 12, 13, -1, -1, -1, -1));
    const ColumnTaps::Pair* pair = taps.table.data();
    const size_t reach = 6 * (kPairs ? kPairs : taps.pairs);
    for (const uint32_t *from = taps.from.data(), *end = from + taps.from.size(); from != end; from += 4, to += 12) {
      __m256i even = _mm256_set1_epi32(1 << (kWeightBits - 1)), odd = even;
      for (size_t at = 0; at < reach; at += 6, ++pair) {
        even = _mm256_add_epi32(even, weigh(levels + at + from[0], levels + at + from[2], pair->weights[0]));
        odd = _mm256_add_epi32(odd, weigh(levels + at + from[1], levels + at + from[3], pair->weights[2]));
      }
      const __m256i packed =
          _mm256_packs_epi32(_mm256_srai_epi32(even, kWeightBits), _mm256_srai_epi32(odd, kWeightBits));
      const __m256i pixels = _mm256_shuffle_epi8(packed, close_up);
      put(_mm256_castsi256_si128(pixels), to);
      put(_mm256_extracti128_si256(pixels, 1), to + 6);
    }
  }

  HR_VECTOR_TARGET static __m256 toned(const int16_t* levels, const Tone& tone, size_t at) {
    const __m256 level = _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(half(levels + at)));
    const __m256 scaled = _mm256_mul_ps(level, _mm256_load_ps(tone.gain + at));
    const __m256 value = _mm256_add_ps(scaled, _mm256_load_ps(tone.bias + at));
    return _mm256_min_ps(_mm256_max_ps(value, _mm256_load_ps(tone.low + at)), _mm256_load_ps(tone.high + at));
  }

  HR_VECTOR_TARGET static __m256i narrow(__m256i first, __m256i second) {
    return _mm256_permute4x64_epi64(_mm256_packus_epi32(first, second), 0b11'01'10'00);
  }

  HR_VECTOR_TARGET static __m256i to_bfloat16(__m256 values) {
    const __m256i bits = _mm256_castps_si256(values);
    const __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    return _mm256_srli_epi32(_mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(0x7fff)), odd), 16);
  }

  HR_VECTOR_TARGET static void put(__m256 first, __m256 second, float* to) {
    _mm256_storeu_ps(to, first);
    _mm256_storeu_ps(to + 8, second);
  }
  HR_VECTOR_TARGET static void put(__m256 first, __m256 second, Bfloat16* to) {
    put(narrow(to_bfloat16(first), to_bfloat16(second)), to);
  }
  HR_VECTOR_TARGET static void put(__m256 first, __m256 second, uint16_t* to) {
    put(narrow(_mm256_cvttps_epi32(first), _mm256_cvttps_epi32(second)), to);
  }
  HR_VECTOR_TARGET static void put(__m256 first, __m256 second, uint8_t* to) {
    const __m256i values = narrow(_mm256_cvttps_epi32(first), _mm256_cvttps_epi32(second));
    put(_mm_packus_epi16(_mm256_castsi256_si128(values), _mm256_extracti128_si256(values, 1)), to);
  }
};
#endif

}  // namespace headrace
