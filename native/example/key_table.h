// A fixed set of keys, looked up with two loads and a multiplication.
#pragma once

#include <string>
#include <vector>

#include "core/bytes.h"
#include "core/memory.h"

namespace headrace {

class KeyTable {
 public:
  static constexpr uint32_t kAbsent = 0;

  KeyTable() : KeyTable(std::vector<std::string>{}) {}
  // Key i gets the number i + 1. The keys are distinct.
  explicit KeyTable(std::vector<std::string> keys);

  // The only key that `key` is likely to be, unchecked. `key` is padded like a Block.
  uint32_t guess(const uint8_t* key, size_t size) const { return buckets_[bucket(key, size)]; }

  uint32_t find(View key) const {
    for (size_t at = bucket(key.begin, key.size());; at = (at + 1) & (buckets_.size() - 1)) {
      const uint32_t number = buckets_[at];
      if (number == kAbsent || keys_[number - 1] == key.text()) return number;
    }
  }

 private:
  static constexpr uint64_t kFirstBytes[] = {
      0, 0xff, 0xffff, 0xffffff, 0xffffffff, 0xffffffffff, 0xffffffffffff, 0xffffffffffffff, 0xffffffffffffffff};

  size_t bucket(const uint8_t* key, size_t size) const {
    uint64_t hash = size;
    for (; size > 8; key += 8, size -= 8) hash = ((hash ^ load<uint64_t>(key)) * multiplier_) >> 7;
    hash = (hash ^ (load<uint64_t>(key) & kFirstBytes[size])) * multiplier_;
    return ((hash ^ (hash >> 32)) * multiplier_) >> shift_;
  }
  size_t fill();

  std::vector<std::string> keys_;
  std::vector<uint32_t> buckets_;
  uint64_t multiplier_ = 1;
  int shift_ = 0;
};

}  // namespace headrace
