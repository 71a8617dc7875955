// The quick way for a field of numbers that lists the same ids as in the records before: no id is looked up again.
#pragma once

#include <type_traits>
#include <vector>

#include "datarecord/entries.h"

namespace headrace::datarecord {

// What became of the entries of one field. It serves one run of records, and gives up if they keep differing.
template <Kind kind>
class Pattern {
 public:
  Pattern(const Codes& codes, int64_t aside) : codes_(codes), aside_(aside) {}

  // As `add_numbers`.
  template <class Ops, class SetAside>
  size_t add(Ops ops, const uint8_t* first, size_t count, const Entries& out, SetAside set_aside) {
    // Binary features differ between records by their nature.
    if constexpr (kind != kBinary && kHasQuickWay<Ops>) {
      if (credit_ > 0) {
        if (count == count_ && repeat(ops, first, out)) {
          for (const size_t offset : aside_offsets_) set_aside(first + offset);
          credit_ = std::min(credit_ + 1, kMostCredit);
          return out.size + kept_;
        }
        credit_ -= kCostOfMiss;
        if (credit_ > 0) learn(first, count);
      }
    }
    return add_numbers<kind>(ops, first, count, codes_, aside_, out, set_aside);
  }

 private:
  static constexpr int kCostOfMiss = 16, kMostCredit = 16 * kCostOfMiss;  // a hit earns 1

  struct alignas(32) Four {
    uint64_t stored[4], present[4];  // each lane's id as records hold it, and all ones unless it is past the field
    int64_t ids[4], codes[4];        // of those that are kept
    int32_t packing[8];              // the halves of their lanes
    size_t kept;
  };

  __attribute__((noinline)) void learn(const uint8_t* first, size_t count) {
    count_ = count;
    kept_ = 0;
    fours_.assign((count + 3) / 4, Four{});
    aside_offsets_.clear();
    for (size_t i = 0; i < count; ++i) {
      const uint8_t* const entry = first + i * entry_size(kind);
      Four& four = fours_[i / 4];
      four.stored[i % 4] = load<uint64_t>(entry);
      four.present[i % 4] = ~uint64_t{0};
      const int64_t id = thrift::load_i64(entry), *const code = codes_.find(id);
      if (code && *code == aside_) {
        aside_offsets_.push_back(i * entry_size(kind));
      } else if (code) {
        four.ids[four.kept] = id;
        four.codes[four.kept] = *code;
        for (size_t half : {0, 1}) four.packing[2 * four.kept + half] = static_cast<int32_t>(2 * (i % 4) + half);
        ++four.kept;
        ++kept_;
      }
    }
  }

#if defined(__x86_64__)
  template <class Ops>
  static constexpr bool kHasQuickWay = std::is_same_v<Ops, VectorOps>;

  // Writes the entries, and then says whether they are right: not if an id differs or a value is NaN.
  // It strays as far as `add_fours` does.
  HR_VECTOR_TARGET bool repeat(VectorOps, const uint8_t* at, Entries out) const {
    using namespace avx2;
    const __m256i key_mask = _mm256_set1_epi64x(out.key_mask);
    __m256i wrong = _mm256_setzero_si256();
    for (const Four& four : fours_) {
      const Pairs stored = load_pairs(at, at + 16, at + 32, at + 48);
      const __m256i ids = load_four(four.ids), numbers = swap_bytes(stored.seconds);
      const __m256i values = _mm256_permutevar8x32_epi32(numbers, load_four(four.packing));
      __m256i differing = stored.firsts ^ load_four(four.stored);
      if (kind == kContinuous) differing |= __m256i(_mm256_cmp_pd(__m256d(numbers), __m256d(numbers), _CMP_UNORD_Q));
      wrong |= differing & load_four(four.present);
      store_four(out.ids + out.size, ids);
      store_four(out.codes + out.size, load_four(four.codes));
      store_four(out.keys + out.size, (kind == kDiscrete ? mix_discretes(ids, values) : ids) & key_mask);
      _mm_storeu_ps(out.values + out.size, kind == kContinuous ? _mm256_cvtpd_ps(__m256d(values)) : _mm_set1_ps(1));
      out.prefetch();
      out.size += four.kept;
      at += 4 * entry_size(kind);
    }
    return _mm256_testz_si256(wrong, wrong);
  }
#else
  template <class Ops>
  static constexpr bool kHasQuickWay = false;
#endif

  const Codes& codes_;
  const int64_t aside_;
  int credit_ = 4 * kCostOfMiss;
  size_t count_ = 0, kept_ = 0;
  std::vector<Four> fours_;
  std::vector<size_t> aside_offsets_;
};

}  // namespace headrace::datarecord
