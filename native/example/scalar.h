// Recognises, in a few vector steps, a map entry that holds one packed number under a known key:
//   0a L 0a K key 12 L2 (12|1a) L3 0a L4 number
// L2, L3 and L4 are each L less a constant, so subtracting L from them leaves bytes that never vary.
#pragma once

#include <algorithm>
#include <string>

#include "example/wire.h"
#include "core/memory.h"
#include "core/simd.h"

namespace headrace {

struct ScalarEntry {
  static constexpr size_t kLongestKey = 38, kLongestVarint = 10;
  static_assert(kLongestKey + 10 + kLongestVarint <= kPadding);

  // Sixteen bytes of the prefix.
  struct Part {
    Bytes16 subtrahends{};  // which of the first sixteen bytes to subtract from each; itself, if it does not matter
    Bytes16 expected{};
  };

  uint8_t prefix = 0;  // bytes before the number
  uint8_t starts[3] = {};
  bool is_float = false;
  Part parts[3];

  // Matches nothing.
  ScalarEntry() { parts[0].expected[0] = 1; }

  ScalarEntry(const std::string& key, Kind kind) : ScalarEntry() {
    if (key.size() > kLongestKey) return;
    is_float = kind == Kind::kFloat;
    prefix = static_cast<uint8_t>(key.size() + 10);
    // The entry as it would be for a number of four bytes.
    const uint8_t head[] = {kField1, static_cast<uint8_t>(prefix + 2), kField1, static_cast<uint8_t>(key.size())};
    const uint8_t tail[] = {kField2, 8, static_cast<uint8_t>(is_float ? 0x12 : 0x1a), 6, kField1, 4};
    uint8_t bytes[kLongestKey + 10];
    std::copy_n(tail, 6, std::copy(key.begin(), key.end(), std::copy_n(head, 4, bytes)));
    for (int part = 0; part < 3; ++part) {
      starts[part] = static_cast<uint8_t>(std::min(16 * part, std::max(prefix - 16, 0)));
      for (int i = 0; i < 16; ++i) {
        const int at = starts[part] + i;
        const bool varies = !is_float && (at == 1 || at == prefix - 5 || at == prefix - 3 || at == prefix - 1);
        parts[part].subtrahends[i] = static_cast<uint8_t>(at >= prefix ? i : varies ? 1 : kPickZero);
        parts[part].expected[i] = static_cast<uint8_t>(at >= prefix ? 0 : bytes[at] - (varies ? bytes[1] : 0));
      }
    }
  }

  bool usable() const { return prefix != 0; }

  // All zero if the first `kParts` parts match.
  template <int kParts, class Ops>
  Bytes16 difference(Ops ops, const uint8_t* entry) const {
    const Bytes16 first = load<Bytes16>(entry);
    Bytes16 found = (first - ops.pick(first, parts[0].subtrahends)) ^ parts[0].expected;
    for (int part = 1; part < kParts; ++part) {
      found |= (load<Bytes16>(entry + starts[part]) - ops.pick(first, parts[part].subtrahends)) ^ parts[part].expected;
    }
    return found;
  }

  template <class Ops>
  bool matches(Ops ops, const uint8_t* entry) const {
    return ops.all_zero(HR_LIKELY(prefix <= 32) ? difference<2>(ops, entry) : difference<3>(ops, entry));
  }
};

// Reads a varint of one to four bytes, if it is exactly `size` long. Where `varint` is 0 and not all ones, it takes
// the bytes as they are.
inline bool read_short(const uint8_t* from, size_t size, uint32_t varint, uint32_t& value) {
  static constexpr uint32_t kUsed[] = {0, 0xff, 0xffff, 0xffffff, 0xffffffff};
  static constexpr uint32_t kContinued[] = {0, 0, 0x80, 0x8080, 0x808080};
  value = (load<uint32_t>(from) & kUsed[size]) ^ (kContinued[size] & varint);
  if (HR_UNLIKELY(value & varint & 0x80808080)) return false;
  value -= (value & varint & 0x7f007f00) >> 1;
  value -= ((value & varint) >> 16) * 0xc000;
  return true;
}

// Stores the varint at `from` as an int64, if it is exactly `size` bytes long. It reads ten bytes in any case.
inline bool store_varint(const uint8_t* from, size_t size, uint8_t* to) {
  if (HR_LIKELY(size - 1 < 4)) {
    uint32_t value;
    if (!read_short(from, size, UINT32_MAX, value)) return false;
    store<uint64_t>(to, value);
    return true;
  }
  const uint64_t word = load<uint64_t>(from), ends = ~word & 0x8080808080808080;
  if (ends) {
    store(to, pack_varint(word & (ends ^ (ends - 1))));
    return static_cast<size_t>(__builtin_ctzll(ends)) + 1 == 8 * size;
  }
  // Negative numbers and 64-bit hashes.
  const bool ten = from[8] >= 0x80;
  store(to, pack_varint(word) | uint64_t{from[8] & 0x7fu} << 56 | uint64_t{ten ? from[9] : 0u} << 63);
  return size == 9u + ten && from[8 + ten] < 0x80;
}

}  // namespace headrace
