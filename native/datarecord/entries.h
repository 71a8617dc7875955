// Turns a field of binary, continuous or discrete features into hashed entries: the inner loop of hashed decoding.
#pragma once

#include <array>
#include <cmath>

#include "datarecord/wire.h"
#include "datarecord/feature_id.h"
#include "datarecord/id_table.h"
#include "core/memory.h"
#include "core/simd.h"

namespace headrace::datarecord {

// The columns being written. Loops work on a copy, which the compiler can keep in registers.
struct Entries {
  int64_t *keys = nullptr, *ids = nullptr, *codes = nullptr;
  float* values = nullptr;
  size_t size = 0;
  int64_t key_mask = -1;

  void add(int64_t id, int64_t code, int64_t key, float value) {
    keys[size] = key & key_mask;
    ids[size] = id;
    codes[size] = code;
    values[size++] = value;
  }

  // The columns of a batch are larger than the nearer caches.
  __attribute__((always_inline)) void prefetch() const {
    const size_t ahead = size + 32;
    for (const int64_t* column : {keys, ids, codes}) {
      __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(column) + ahead * sizeof *column));
    }
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(values) + ahead * sizeof *values));
  }
};

using Codes = IdTable<int64_t>;

constexpr size_t entry_size(Kind kind) { return kind == kBinary ? 8 : 16; }

template <Kind kind>
float value_at(const uint8_t* entry) {
  return kind == kContinuous ? static_cast<float>(thrift::load_double(entry + 8)) : 1;
}

// Adds the entries whose ids have a code. For those whose code is `aside`, it calls `set_aside(entry)` instead.
template <Kind kind, class Ops, class SetAside>
size_t add_numbers(Ops, const uint8_t* first, size_t count, const Codes& codes, int64_t aside, Entries out,
                   SetAside set_aside) {
  const Codes::Reader table = codes.reader();
  for (const uint8_t *at = first, *end = at + count * entry_size(kind); at < end; at += entry_size(kind)) {
    const int64_t id = thrift::load_i64(at);
    const auto [known, code] = *table.slot(load<uint64_t>(at));
    if (HR_UNLIKELY(code == aside)) {
      if (known == id) set_aside(at);
      continue;
    }
    // Every entry is written, and then counted or not, since which features are kept is hard to predict.
    const float value = value_at<kind>(at);
    out.add(id, code, kind == kDiscrete ? mix_discrete(id, thrift::load_i64(at + 8)) : id, value);
    out.size -= (known != id) | std::isnan(value);
  }
  return out.size;
}

#if defined(__x86_64__)
namespace avx2 {

// For each set of four lanes, the 32-bit indices that move the set's 64-bit lanes to the front.
alignas(32) inline constexpr auto kPacking = [] {
  std::array<std::array<int32_t, 8>, 16> table{};
  for (int set = 0; set < 16; ++set) {
    for (int half = 0, to = 0; half < 8; ++half) {
      if (set >> half / 2 & 1) table[set][to++] = half;
    }
  }
  return table;
}();

struct Pairs {
  __m256i firsts, seconds;
};

HR_VECTOR_TARGET inline Pairs load_pairs(const void* a, const void* b, const void* c, const void* d) {
  const __m256i even = _mm256_loadu2_m128i(static_cast<const __m128i*>(c), static_cast<const __m128i*>(a));
  const __m256i odd = _mm256_loadu2_m128i(static_cast<const __m128i*>(d), static_cast<const __m128i*>(b));
  return {_mm256_unpacklo_epi64(even, odd), _mm256_unpackhi_epi64(even, odd)};
}

HR_VECTOR_TARGET inline __m256i load_four(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}
HR_VECTOR_TARGET inline void store_four(void* to, __m256i words) {
  _mm256_storeu_si256(static_cast<__m256i*>(to), words);
}
HR_VECTOR_TARGET inline __m256i swap_bytes(__m256i words) {
  constexpr int64_t kLow = 0x0001020304050607, kHigh = 0x08090a0b0c0d0e0f;
  return _mm256_shuffle_epi8(words, _mm256_setr_epi64x(kLow, kHigh, kLow, kHigh));
}
HR_VECTOR_TARGET inline unsigned equal_lanes(__m256i a, __m256i b) {
  return static_cast<unsigned>(_mm256_movemask_pd(__m256d(_mm256_cmpeq_epi64(a, b))));
}

HR_VECTOR_TARGET inline __m256i mix_discretes(__m256i ids, __m256i values) {
  const __m256i sums = _mm256_add_epi64(values, _mm256_set1_epi64x(kDiscreteOffset));
  const __m256i factor = _mm256_set1_epi64x(kDiscreteFactor);
  const __m256i high = _mm256_slli_epi64(_mm256_mul_epu32(_mm256_srli_epi64(sums, 32), factor), 32);
  return ids ^ _mm256_add_epi64(_mm256_mul_epu32(sums, factor), high);
}

// Four entries at a time. It reads up to three past the field, and writes up to four past the columns' ends.
template <Kind kind, bool kDirect, class SetAside>
HR_VECTOR_TARGET __attribute__((noinline)) size_t add_fours(const uint8_t* first, size_t count, const Codes& codes,
                                                            int64_t aside, const Entries& entries, SetAside set_aside) {
  Entries out = entries;
  constexpr size_t kEntry = entry_size(kind);
  static_assert(kPadding >= 3 * kEntry && sizeof(Codes::Entry) == 16);
  const __m256i asides = _mm256_set1_epi64x(aside), key_mask = _mm256_set1_epi64x(out.key_mask);
  const Codes::Reader table = codes.reader();
  const uint8_t* at = first;
  // Entries with the code `aside` wait for the end of a run, which keeps calls out of the inner loop.
  for (size_t run; (run = std::min<size_t>(count, 64)); count -= run) {
    const uint8_t* waiting[64];
    size_t waiters = 0;
    for (uint64_t left = ~uint64_t{0} >> (64 - run); left; left >>= 4, at += 4 * kEntry) {
      const auto id = [&](int lane) { return load<uint64_t>(at + lane * kEntry); };
      const auto slot = [&](int lane) { return kDirect ? table.direct_slot(id(lane)) : table.slot(id(lane)); };
      const Pairs known = load_pairs(slot(0), slot(1), slot(2), slot(3));
      const Pairs stored = kind == kBinary ? Pairs{load_four(at), {}} : load_pairs(at, at + 16, at + 32, at + 48);
      const __m256i ids = swap_bytes(stored.firsts), numbers = swap_bytes(stored.seconds);
      // Keys are mixed before they are packed, so that mixing need not wait for the table.
      const __m256i keys = (kind == kDiscrete ? mix_discretes(ids, numbers) : ids) & key_mask;
      unsigned kept = equal_lanes(ids, known.firsts) & static_cast<unsigned>(left);
      if (unsigned others = kept & equal_lanes(known.seconds, asides); HR_UNLIKELY(others)) {
        for (kept ^= others; others; others &= others - 1) waiting[waiters++] = at + __builtin_ctz(others) * kEntry;
      }
      if (kind == kContinuous)
        kept &= _mm256_movemask_pd(_mm256_cmp_pd(__m256d(numbers), __m256d(numbers), _CMP_ORD_Q));

      const __m256i packing = load_four(&kPacking[kept]);
      const __m256i values = _mm256_permutevar8x32_epi32(numbers, packing);
      store_four(out.ids + out.size, _mm256_permutevar8x32_epi32(ids, packing));
      store_four(out.codes + out.size, _mm256_permutevar8x32_epi32(known.seconds, packing));
      store_four(out.keys + out.size, _mm256_permutevar8x32_epi32(keys, packing));
      _mm_storeu_ps(out.values + out.size, kind == kContinuous ? _mm256_cvtpd_ps(__m256d(values)) : _mm_set1_ps(1));
      out.prefetch();
      out.size += static_cast<size_t>(__builtin_popcountll(kept));
    }
    for (size_t i = 0; i < waiters; ++i) set_aside(waiting[i]);
  }
  return out.size;
}

}  // namespace avx2

template <Kind kind, class SetAside>
size_t add_numbers(VectorOps, const uint8_t* first, size_t count, const Codes& codes, int64_t aside, const Entries& out,
                   SetAside set_aside) {
  if (count < 3) return add_numbers<kind>(PortableOps{}, first, count, codes, aside, out, set_aside);
  return codes.reader().direct ? avx2::add_fours<kind, true>(first, count, codes, aside, out, set_aside)
                               : avx2::add_fours<kind, false>(first, count, codes, aside, out, set_aside);
}
#endif

}  // namespace headrace::datarecord
