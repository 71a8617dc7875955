#include "core/numbers.h"

#include <algorithm>
#include <array>
#include <limits>

#include "core/simd.h"

namespace headrace {
namespace {

template <class T>
const int64_t* narrow(const int64_t* values, size_t count, uint8_t* to) {
  constexpr int64_t low = static_cast<int64_t>(std::numeric_limits<T>::min());
  constexpr int64_t high = sizeof(T) == 8 ? INT64_MAX : static_cast<int64_t>(std::numeric_limits<T>::max());
  for (size_t i = 0; i < count; ++i) {
    if (HR_UNLIKELY(values[i] < low || values[i] > high)) return values + i;
    store(to + i * sizeof(T), static_cast<T>(values[i]));
  }
  return nullptr;
}

template <class T>
const int64_t* to_float(const int64_t* values, size_t count, int precision, uint64_t largest, uint8_t* to) {
  for (size_t i = 0; i < count; ++i) {
    const uint64_t bits = static_cast<uint64_t>(values[i]), magnitude = values[i] < 0 ? 0 - bits : bits;
    if (HR_UNLIKELY(magnitude >> precision)) {
      if (magnitude > largest || magnitude >> __builtin_ctzll(magnitude) >> precision) return values + i;
    }
    store(to + i * sizeof(T), static_cast<T>(values[i]));
  }
  return nullptr;
}

#if defined(__x86_64__)
// Unpacks eight values with each few steps, and returns how many. It leaves `run` at the first 64 bytes that hold a
// value of more than eight.
__attribute__((target("avx512f,avx512bw,avx512vbmi,avx512vbmi2,bmi,bmi2,popcnt"))) size_t unpack_short_varints(
    View& run, int64_t* to) {
  using Bytes64 = uint8_t __attribute__((vector_size(64)));
  Bytes64 places;
  for (uint8_t place = 0; place < 64; ++place) places[place] = place;
  int64_t* out = to;
  while (!run.empty()) {
    const __m512i bytes = _mm512_loadu_si512(run.begin);
    const uint64_t within = _bzhi_u64(UINT64_MAX, static_cast<unsigned>(std::min<size_t>(run.size(), 64)));
    const uint64_t continued = _mm512_movepi8_mask(bytes) & within, ends = ~continued & within;
    uint64_t eight = continued & continued >> 1;
    eight &= eight >> 2;
    if (HR_UNLIKELY((eight & eight >> 4) || !ends)) break;
    const int count = __builtin_popcountll(ends);
    const __m512i starts = _mm512_maskz_compress_epi8(ends << 1 | 1, __m512i(places));
    for (int done = 0; done < count; done += 8) {
      const __m512i start =
          _mm512_maskz_permutexvar_epi8(UINT64_MAX, __m512i(places / 8 + static_cast<uint8_t>(done)), starts);
      const __m512i words = _mm512_maskz_permutexvar_epi8(UINT64_MAX, __m512i(Bytes64(start) + places % 8), bytes);
      const __m512i lasts = ~words & 0x8080808080808080;
      const __m512i digits = words & (lasts ^ (lasts - 1)) & 0x7f7f7f7f7f7f7f7f;
      const __m512i halves =
          _mm512_madd_epi16(_mm512_maddubs_epi16(_mm512_set1_epi16(-0x7fff), digits), _mm512_set1_epi32(0x40000001));
      const __m512i values = (halves & 0xfffffff) | (halves >> 4 & 0xfffffff0000000);
      _mm512_mask_storeu_epi64(out + done, static_cast<__mmask8>(_bzhi_u32(0xff, count - done)), values);
    }
    out += count;
    run.begin += 64 - __builtin_clzll(ends);
  }
  return static_cast<size_t>(out - to);
}

// For each byte of flags, the places of those that are set.
constexpr auto kPlaces = [] {
  std::array<uint64_t, 256> places{};
  for (size_t flags = 1; flags < 256; ++flags)
    places[flags] = places[flags & (flags - 1)] << 8 | __builtin_ctzll(flags);
  return places;
}();

// The same without AVX-512, and for values of up to four bytes. Each step takes those that start within eight bytes.
HR_VECTOR_TARGET size_t unpack_shorter_varints(View& run, int64_t* to) {
  constexpr size_t kStarts = 56;  // bytes in which they may, of the 64 that are looked at
  using Words8 = uint32_t __attribute__((vector_size(32)));
  const auto each_place = __m256i(Words8{0, 1, 2, 3, 4, 5, 6, 7} * 0x01010101);
  int64_t* out = to;
  const uint8_t* at = run.begin;
  for (const uint8_t* const end = run.end; at < end;) {
    const auto left = static_cast<unsigned>(std::min<ptrdiff_t>(end - at, 64));
    const uint64_t continued = _bzhi_u64(VectorOps::top_bits(at), left), pairs = continued & continued >> 1;
    if (HR_UNLIKELY(pairs & pairs >> 2)) break;
    const unsigned size = std::min<unsigned>(left, kStarts);
    const uint64_t starts = ~(continued << 1);
    uint64_t flags = _bzhi_u64(starts, size);
    for (const uint8_t* from = at; flags; flags >>= 8, from += 8) {
      const __m256i places =
          _mm256_shuffle_epi8(_mm256_set1_epi64x(static_cast<int64_t>(kPlaces[flags & 0xff])), each_place);
      const __m256i bytes = _mm256_broadcastsi128_si256(__m128i(load<Bytes16>(from)));
      const auto words = Words8(_mm256_shuffle_epi8(bytes, __m256i(Words8(places) + 0x03020100)));
      const Words8 lasts = ~words & 0x80808080, digits = words & (lasts ^ (lasts - 1)) & 0x7f7f7f7f;
      const __m256i values = _mm256_madd_epi16(_mm256_maddubs_epi16(_mm256_set1_epi16(-0x7fff), __m256i(digits)),
                                               _mm256_set1_epi32(0x40000001));
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(out), _mm256_cvtepu32_epi64(_mm256_castsi256_si128(values)));
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + 4),
                          _mm256_cvtepu32_epi64(_mm256_extracti128_si256(values, 1)));
      out += __builtin_popcountll(flags & 0xff);
    }
    at += size + __builtin_ctzll(starts >> size);
  }
  run.begin = at;
  return static_cast<size_t>(out - to);
}
#endif

}  // namespace

size_t size_of(Number type) {
  constexpr uint8_t kSizes[] = {8, 4, 8, 4, 4, 4, 2, 1, 8, 4, 2, 1, 1};
  return kSizes[static_cast<int>(type)];
}

ptrdiff_t unpack_varints(View run, int64_t* to) {
  int64_t* first = to;
#if defined(__x86_64__)
  if (cpu().wide) {
    first += unpack_short_varints(run, to);
  } else if (cpu().vectors) {
    first += unpack_shorter_varints(run, to);
  }
  if (run.empty()) return first - to;
#endif
  return with_ops([run, to, first](auto ops) -> ptrdiff_t {
    int64_t* out = first;
    const uint8_t* start = run.begin;
    // Each value is stored with the bytes after it, then cut and packed by a loop that compiles to vector steps.
    int64_t* packed = first;
    const auto pack = [&] {
      for (; packed < out; ++packed) {
        const uint64_t word = static_cast<uint64_t>(*packed), lasts = ~word & 0x8080808080808080;
        *packed = static_cast<int64_t>(pack_varint(word & (lasts ^ (lasts - 1))));
      }
    };
    // Finding the ends of 64 bytes' worth at once frees each value from waiting on the one before.
    for (const uint8_t* block = run.begin; block < run.end; block += 64) {
      uint64_t ends = ~ops.top_bits(block);
      if (run.end - block < 64) ends &= (uint64_t{1} << (run.end - block)) - 1;
      for (; ends; ends &= ends - 1) {
        const uint8_t* const next = block + __builtin_ctzll(ends) + 1;
        const size_t size = static_cast<size_t>(next - start);
        uint64_t value = load<uint64_t>(start);
        if (HR_UNLIKELY(size > 8)) {
          if (size > 10) return -1;
          pack();
          ++packed;
          value = pack_varint(value) | uint64_t{start[8] & 0x7fu} << 56 | uint64_t{size == 10 ? start[9] : 0u} << 63;
        }
        *out++ = static_cast<int64_t>(value);
        start = next;
      }
    }
    pack();
    return out - to;
  });
}

const int64_t* store_integers(const int64_t* values, size_t count, Number type, uint8_t* to) {
  switch (type) {
    case Number::kInt64: return narrow<int64_t>(values, count, to);
    case Number::kInt32: return narrow<int32_t>(values, count, to);
    case Number::kInt16: return narrow<int16_t>(values, count, to);
    case Number::kInt8: return narrow<int8_t>(values, count, to);
    case Number::kUint64: return narrow<uint64_t>(values, count, to);
    case Number::kUint32: return narrow<uint32_t>(values, count, to);
    case Number::kUint16: return narrow<uint16_t>(values, count, to);
    case Number::kUint8: return narrow<uint8_t>(values, count, to);
    case Number::kBool: return narrow<bool>(values, count, to);
    case Number::kFloat64: return to_float<double>(values, count, 53, UINT64_MAX, to);
    case Number::kFloat32: return to_float<float>(values, count, 24, UINT64_MAX, to);
    case Number::kFloat16: return to_float<float>(values, count, 11, 65504, to);
    case Number::kBfloat16: return to_float<float>(values, count, 8, UINT64_MAX, to);
  }
  return values;
}

void store_floats(View packed, Number type, uint8_t* to) {
  if (type != Number::kFloat64) {
    std::memcpy(to, packed.begin, packed.size());
    return;
  }
  for (const uint8_t* from = packed.begin; from < packed.end; from += 4, to += 8) store<double>(to, load<float>(from));
}

}  // namespace headrace
