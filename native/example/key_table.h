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

  // Keys are padded like a Block. It is a value, so that a loop can keep it in registers.
  struct Hasher {
    uint64_t multiplier = 1;
    int shift = 0;

    uint64_t hash(const uint8_t* key, size_t size) const {
      uint64_t sum = size;
      for (; HR_UNLIKELY(size > 8); key += 8, size -= 8) sum = ((sum ^ load<uint64_t>(key)) * multiplier) >> 7;
      return (sum ^ (load<uint64_t>(key) & kFirstBytes[size])) * multiplier;
    }
    uint64_t hash(std::string key) const {
      const size_t size = key.size();
      return hash(reinterpret_cast<const uint8_t*>(key.append(8, '\0').data()), size);
    }
    size_t bucket(uint64_t hashed) const { return hashed >> shift; }
  };

  Hasher hasher() const { return hasher_; }
  size_t buckets() const { return buckets_.size(); }

  // The only key that `key` is likely to be, unchecked.
  uint32_t guess(const uint8_t* key, size_t size) const { return buckets_[hasher_.bucket(hasher_.hash(key, size))]; }

  uint32_t find(View key) const {
    for (size_t at = hasher_.bucket(hasher_.hash(key.begin, key.size()));; at = (at + 1) & (buckets_.size() - 1)) {
      const uint32_t number = buckets_[at];
      if (number == kAbsent || keys_[number - 1] == key.text()) return number;
    }
  }

 private:
  static constexpr uint64_t kFirstBytes[] = {
      0, 0xff, 0xffff, 0xffffff, 0xffffffff, 0xffffffffff, 0xffffffffffff, 0xffffffffffffff, 0xffffffffffffffff};

  size_t fill();

  std::vector<std::string> keys_;
  std::vector<uint32_t> buckets_;
  Hasher hasher_;
};

}  // namespace headrace
