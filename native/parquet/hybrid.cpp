#include "parquet/hybrid.h"

#include <algorithm>
#include <array>

#include "core/simd.h"

namespace headrace::parquet {
namespace {

#if defined(__x86_64__)
constexpr size_t kWidestVector = 25;  // so that a value at any bit lies within four bytes

// For eight values of one width: which bytes hold each, and how far into the first it starts. The last four values
// are loaded from a place of their own.
struct Lanes {
  uint8_t bytes[32];
  uint32_t shifts[8];
};

constexpr auto kLanes = [] {
  std::array<Lanes, kWidestVector + 1> all{};
  for (size_t width = 0; width <= kWidestVector; ++width) {
    for (size_t lane = 0; lane < 8; ++lane) {
      const size_t bit = lane * width - (lane < 4 ? 0 : width / 2 * 8);
      all[width].shifts[lane] = bit % 8;
      for (size_t byte = 0; byte < 4; ++byte) all[width].bytes[4 * lane + byte] = static_cast<uint8_t>(bit / 8 + byte);
    }
  }
  return all;
}();

// Returns the largest value.
HR_VECTOR_TARGET uint32_t unpack_groups(const uint8_t* from, size_t width, size_t groups, uint32_t* to) {
  const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(kLanes[width].bytes));
  const __m256i shifts = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(kLanes[width].shifts));
  const __m256i mask = _mm256_set1_epi32((1 << width) - 1);
  __m256i largest = _mm256_setzero_si256();
  for (; groups; --groups, from += width, to += 8) {
    const __m256i loaded =
        _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(from + width / 2), reinterpret_cast<const __m128i*>(from));
    const __m256i values = _mm256_and_si256(_mm256_srlv_epi32(_mm256_shuffle_epi8(loaded, bytes), shifts), mask);
    largest = _mm256_max_epu32(largest, values);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), values);
  }
  uint32_t lanes[8];
  std::memcpy(lanes, &largest, sizeof lanes);
  return *std::max_element(lanes, lanes + 8);
}
#endif

}  // namespace

Hybrid Hybrid::of_bits(View data) {
  Hybrid bits({}, 1);
  bits.packed_ = data.begin, bits.left_ = 8 * data.size();
  return bits;
}

void Hybrid::start_run() {
  const uint64_t header = next_varint(data_);
  require(header <= UINT32_MAX);
  left_ = header >> 1, next_ = 0;
  if (header & 1) {
    const size_t size = std::min(left_ * width_, data_.size());  // some writers leave out the last run's padding
    left_ = size == left_ * width_ ? 8 * left_ : 8 * size / width_;
    packed_ = next_bytes(data_, size).begin;
  } else {
    const size_t size = (width_ + 7) / 8;
    value_ = static_cast<uint32_t>(load<uint32_t>(next_bytes(data_, size).begin) & ((uint64_t{1} << 8 * size) - 1));
    packed_ = nullptr;
  }
  require(left_);
}

template <class Repeated, class Packed>
void Hybrid::each_run(size_t count, Repeated repeated, Packed packed) {
  for (size_t at = 0; at < count;) {
    if (!left_) start_run();
    const size_t length = std::min(left_, count - at);
    packed_ ? packed(at, length) : repeated(at, length);
    at += length, next_ += length, left_ -= length;
  }
}

uint32_t Hybrid::packed_at(size_t index) const {
  const size_t bit = index * width_;
  return static_cast<uint32_t>(load<uint64_t>(packed_ + bit / 8) >> bit % 8 & ((uint64_t{1} << width_) - 1));
}

uint32_t Hybrid::unpack(uint32_t* to, size_t count) const {
  uint32_t largest = 0;
  size_t at = 0;
#if defined(__x86_64__)
  if (width_ <= kWidestVector && cpu().vectors) {
    for (; at < count && (next_ + at) % 8; ++at) largest = std::max(largest, to[at] = packed_at(next_ + at));
    const size_t groups = (count - at) / 8;
    largest = std::max(largest, unpack_groups(packed_ + (next_ + at) / 8 * width_, width_, groups, to + at));
    at += 8 * groups;
  }
#endif
  const Hybrid run = *this;  // whose fields the stores cannot change
  for (; at < count; ++at) largest = std::max(largest, to[at] = run.packed_at(run.next_ + at));
  return largest;
}

void Hybrid::read(uint32_t* to, size_t count, size_t limit) {
  each_run(
      count,
      [&](size_t at, size_t length) {
        require(value_ < limit);
        std::fill_n(to + at, length, uint32_t{value_});
      },
      [&](size_t at, size_t length) { require(unpack(to + at, length) < limit); });
}

void Hybrid::read(uint8_t* to, size_t count, size_t limit) {
  uint32_t wide[512];
  each_run(
      count,
      [&](size_t at, size_t length) {
        require(value_ < limit);
        std::memset(to + at, static_cast<int>(value_), length);
      },
      [&](size_t at, size_t length) {
        for (Hybrid run = *this; length;) {
          const size_t part = std::min(length, std::size(wide));
          require(run.unpack(wide, part) < limit);
          std::copy_n(wide, part, to + at);
          at += part, run.next_ += part, length -= part;
        }
      });
}

bool Hybrid::skip_run(uint32_t value, size_t count) {
  if (!left_) start_run();
  if (packed_ || value_ != value || left_ < count) return false;
  left_ -= count;
  return true;
}

void Hybrid::find_zeros(size_t count, size_t first, Array<size_t>& places) {
  constexpr size_t kBitsAtOnce = 56;
  size_t *const begin = places.room(count), *to = begin;
  each_run(
      count,
      [&](size_t at, size_t length) {
        require(value_ < 2);
        for (size_t index = 0; !value_ && index < length; ++index) *to++ = first + at + index;
      },
      [&](size_t at, size_t length) {
        for (size_t done = 0; done < length; done += kBitsAtOnce) {
          const size_t bit = next_ + done, bits = std::min(length - done, kBitsAtOnce);
          uint64_t zeros = ~load<uint64_t>(packed_ + bit / 8) >> bit % 8 & ((uint64_t{1} << bits) - 1);
          for (; zeros; zeros &= zeros - 1) *to++ = first + at + done + static_cast<size_t>(__builtin_ctzll(zeros));
        }
      });
  places.advance(static_cast<size_t>(to - begin));
}

}  // namespace headrace::parquet
