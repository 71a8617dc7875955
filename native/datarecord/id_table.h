// A fixed map from 64-bit feature ids to small values.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "core/bytes.h"
#include "core/shuffle.h"

namespace headrace {

// A perfect hash: an id's bucket holds the multiplier that sends each of the bucket's ids to a slot of its own.
template <class Value>
class IdTable {
 public:
  struct Entry {
    int64_t id;
    Value value;
  };

  // The ids are distinct.
  explicit IdTable(const std::vector<Entry>& entries = {}) {
    int bits = 4;
    while ((size_t{1} << bits) < entries.size() + entries.size() / 2) ++bits;
    if (!fill_directly(entries, bits)) {
      for (uint64_t attempt = 0; !fill(entries, bits, attempt); ++attempt) bits += attempt % 4 == 3;
    }
    direct_ = std::all_of(multipliers_.begin(), multipliers_.end(), [&](uint64_t m) { return m == first_multiplier_; });
  }

  // What a lookup needs, which a loop can keep in registers.
  struct Reader {
    const Entry* slots;
    const uint64_t* multipliers;
    uint64_t first_multiplier;
    int shift;
    bool direct;  // each id's slot is its bucket

    const Entry* direct_slot(uint64_t stored) const { return slots + (stored * first_multiplier >> shift); }

    // The only entry that can have an id, given as a word that holds it big-endian, as records do.
    const Entry* slot(uint64_t stored) const {
      return slots + (stored * multipliers[stored * first_multiplier >> shift] >> shift);
    }
  };

  Reader reader() const { return {slots_.data(), multipliers_.data(), first_multiplier_, shift_, direct_}; }

  const Value* find(int64_t id) const {
    const Entry* const entry = slot(id);
    return entry->id == id ? &entry->value : nullptr;
  }

 private:
  static uint64_t as_stored(int64_t id) { return __builtin_bswap64(static_cast<uint64_t>(id)); }
  size_t hash(int64_t id, uint64_t multiplier) const { return as_stored(id) * multiplier >> shift_; }
  const Entry* slot(int64_t id) const { return reader().slot(as_stored(id)); }

  // Up to about 200 ids can be kept apart by one multiplier, in a table that still fits a cache.
  bool fill_directly(const std::vector<Entry>& entries, int bits) {
    while (bits <= 12 && (size_t{10} << bits) < entries.size() * entries.size()) ++bits;
    shift_ = 64 - bits;
    for (uint64_t attempt = 0; bits <= 12 && attempt < 2000; ++attempt) {
      std::vector<bool> taken(size_t{1} << bits);
      const auto takes_own_slot = [&](const Entry& entry) {
        const size_t at = hash(entry.id, scramble(attempt) | 1);
        return is_free(taken, entry.id, at) && (taken[at] = true);
      };
      if (std::all_of(entries.begin(), entries.end(), takes_own_slot)) return fill(entries, bits, attempt);
    }
    return false;
  }

  // Every multiplier sends id 0 to slot 0, so that slot is kept for it.
  static bool is_free(const std::vector<bool>& taken, int64_t id, size_t at) { return !taken[at] && (at || !id); }

  bool fill(const std::vector<Entry>& entries, int bits, uint64_t attempt) {
    const size_t size = size_t{1} << bits;
    shift_ = 64 - bits;
    first_multiplier_ = scramble(attempt) | 1;
    multipliers_.assign(size, first_multiplier_);
    slots_.assign(size, Entry{});
    std::vector<std::vector<const Entry*>> buckets(size);
    for (const Entry& entry : entries) buckets[hash(entry.id, first_multiplier_)].push_back(&entry);
    std::stable_sort(buckets.begin(), buckets.end(), [](const auto& a, const auto& b) { return a.size() > b.size(); });
    std::vector<bool> taken(size);
    for (const auto& bucket : buckets) {
      if (!bucket.empty() && !place(bucket, taken)) return false;
    }
    // A free slot holds an id whose own slot is another, so that nothing matches it.
    for (size_t at = 0; at < size; ++at) {
      for (uint64_t i = 0; !taken[at] && slot(slots_[at].id) == &slots_[at]; ++i) {
        slots_[at].id = static_cast<int64_t>(scramble(i));
      }
    }
    return true;
  }

  bool place(const std::vector<const Entry*>& bucket, std::vector<bool>& taken) {
    for (uint64_t attempt = 0; attempt < 1000; ++attempt) {
      const uint64_t multiplier =
          attempt == 0 ? first_multiplier_ : derive(static_cast<uint64_t>(bucket[0]->id), attempt) | 1;
      size_t placed = 0;
      for (; placed < bucket.size(); ++placed) {
        const size_t at = hash(bucket[placed]->id, multiplier);
        if (!is_free(taken, bucket[placed]->id, at)) break;
        taken[at] = true;
        slots_[at] = *bucket[placed];
      }
      if (placed == bucket.size()) {
        multipliers_[hash(bucket[0]->id, first_multiplier_)] = multiplier;
        return true;
      }
      while (placed--) taken[hash(bucket[placed]->id, multiplier)] = false;
    }
    return false;
  }

  std::vector<Entry> slots_;
  std::vector<uint64_t> multipliers_;  // by bucket
  uint64_t first_multiplier_ = 0;
  int shift_ = 0;
  bool direct_ = false;
};

}  // namespace headrace
