// The hashes by which twml turns names and values into 64-bit keys, oddities included.
#pragma once

#include <vector>

#include "core/bytes.h"

namespace headrace {

bool is_utf8(View text);

// MurmurHash3 of the name as UTF-16. False if it is not UTF-8. `scratch` only saves allocations.
bool feature_id(View name, std::vector<uint16_t>& scratch, int64_t& id);

constexpr uint32_t kDiscreteOffset = 17, kDiscreteFactor = 2654435761;

inline int64_t mix_discrete(int64_t id, int64_t value) {
  return id ^ static_cast<int64_t>((static_cast<uint64_t>(value) + kDiscreteOffset) * kDiscreteFactor);
}

// The first half of MurmurHash3_x64_128 with seed 0, over blocks of two words.
class Murmur {
 public:
  void add(uint64_t first, uint64_t second) {
    low_ = (rotate(low_ ^ mix_first(first), 27) + high_) * 5 + 0x52dce729;
    high_ = (rotate(high_ ^ mix_second(second), 31) + low_) * 5 + 0x38495ab5;
  }

  // Goes back to the start if `bit` is 0.
  void keep_if(uint64_t bit) {
    low_ &= 0 - bit;
    high_ &= 0 - bit;
  }

  // Takes what is left after the whole blocks, filled up with zeros, and the size of everything in bytes.
  uint64_t finish(uint64_t first, uint64_t second, size_t size) const {
    const uint64_t high = high_ ^ mix_second(second) ^ size, low = (low_ ^ mix_first(first) ^ size) + high;
    return avalanche(low) + avalanche(high + low);
  }

 private:
  static constexpr uint64_t kFirst = 0x87c37b91114253d5, kSecond = 0x4cf5ad432745937f;

  static uint64_t rotate(uint64_t value, int bits) { return value << bits | value >> (64 - bits); }
  static uint64_t mix_first(uint64_t word) { return rotate(word * kFirst, 31) * kSecond; }
  static uint64_t mix_second(uint64_t word) { return rotate(word * kSecond, 33) * kFirst; }
  static uint64_t avalanche(uint64_t value) {
    value = (value ^ value >> 33) * 0xff51afd7ed558ccd;
    value = (value ^ value >> 33) * 0xc4ceb9fe1a85ec53;
    return value ^ value >> 33;
  }

  uint64_t low_ = 0, high_ = 0;
};

// The two functions below take whole words, so that short strings of varying length cost no mispredicted branch.
// They may read 16 bytes before the text, where a record always has a field's header, an id and a length.

// `feature_id` of an ASCII name without '#'. False for any other.
inline bool plain_feature_id(View name, int64_t& id) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  uint64_t unusual = 0;
  const auto widen = [&](uint64_t word) {
    using Units = uint16_t __attribute__((vector_size(16)));
    using Letters = uint8_t __attribute__((vector_size(8)));
    using Words = uint64_t __attribute__((vector_size(16)));
    unusual |= word | ((word ^ '#' * kOnes) - kOnes);
    return Words(__builtin_convertvector(Letters(word), Units));
  };
  Murmur hash;
  const size_t size = name.size(), rest = size % 8;
  if (HR_LIKELY(size < 16)) {
    const auto block = widen(load<uint64_t>(name.end - rest - 8) & (0 - uint64_t{size / 8}));
    hash.add(block[0], block[1]);
    hash.keep_if(size / 8);
  } else {
    for (const uint8_t* at = name.begin; at < name.end - rest; at += 8) {
      const auto block = widen(load<uint64_t>(at));
      hash.add(block[0], block[1]);
    }
  }
  const auto tail = widen(load<uint64_t>(name.end - 8) >> 8 >> (56 - 8 * rest));
  id = static_cast<int64_t>(hash.finish(tail[0], tail[1], 2 * size));
  return !(unusual & 0x80 * kOnes);
}

// The text's bytes are the digits of a number in base 31, so zeros in front of them change nothing.
inline int64_t mix_string(int64_t id, View text) {
  constexpr uint32_t k4 = 31 * 31 * 31 * 31, k8 = k4 * k4;
  const auto value_of = [](uint64_t digits) {
    constexpr uint64_t kBytes = 0x00ff00ff00ff00ff, kPairs = 0x0000ffff0000ffff;
    digits = (digits & kBytes) * 31 + (digits >> 8 & kBytes);
    digits = (digits & kPairs) * (31 * 31) + (digits >> 16 & kPairs);
    return static_cast<uint32_t>(digits * (uint64_t{k4} << 32 | 1) >> 32);
  };
  static constexpr uint8_t kLast[32] = {0,   0,   0,   0,   0,   0,   0,   0,   0,   0,   0,   0,   0,   0,   0,   0,
                                        255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255};
  const size_t head = text.size() % 16;
  const uint8_t* at = text.begin + head;
  uint32_t hash = value_of(load<uint64_t>(at - 16) & load<uint64_t>(kLast + head)) * k8 +
                  value_of(load<uint64_t>(at - 8) & load<uint64_t>(kLast + head + 8));
  for (; at < text.end; at += 16)
    hash = (hash * k8 + value_of(load<uint64_t>(at))) * k8 + value_of(load<uint64_t>(at + 8));
  return id ^ int64_t{static_cast<int32_t>(hash)};
}

}  // namespace headrace
