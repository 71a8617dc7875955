#include "example/key_table.h"

#include <algorithm>

#include "core/shuffle.h"

namespace headrace {

KeyTable::KeyTable(std::vector<std::string> keys) : keys_(std::move(keys)) {
  int bits = 4;
  while ((size_t{1} << bits) < 16 * keys_.size()) ++bits;
  hasher_.shift = 64 - bits;
  buckets_.resize(size_t{1} << bits);
  // For up to about a hundred keys this finds a perfect hash, so that `guess` is always right.
  const uint64_t attempts = std::max<size_t>(4096 / (keys_.size() + 1), 1);
  uint64_t best = 0;
  size_t fewest = SIZE_MAX;
  for (uint64_t attempt = 0; attempt < attempts && fewest; ++attempt) {
    hasher_.multiplier = scramble(attempt) | 1;
    if (const size_t collisions = fill(); collisions < fewest) {
      fewest = collisions;
      best = hasher_.multiplier;
    }
  }
  hasher_.multiplier = best;
  fill();
}

// Returns how many keys are not in their own bucket.
size_t KeyTable::fill() {
  std::fill(buckets_.begin(), buckets_.end(), kAbsent);
  size_t collisions = 0;
  for (size_t i = 0; i < keys_.size(); ++i) {
    size_t at = hasher_.bucket(hasher_.hash(keys_[i]));
    collisions += buckets_[at] != kAbsent;
    while (buckets_[at] != kAbsent) at = (at + 1) & (buckets_.size() - 1);
    buckets_[at] = static_cast<uint32_t>(i + 1);
  }
  return collisions;
}

}  // namespace headrace
