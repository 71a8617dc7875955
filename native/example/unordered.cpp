#include "example/unordered.h"

namespace headrace {
namespace {

// A record without the key gets an entry that holds the fallback.
struct LocatedEntries {
  const uint8_t* const* entries;

  const uint8_t* next(size_t lane) const { return entries[lane]; }
  bool take(size_t, size_t) const { return true; }
};

}  // namespace

// Returns where the next entry starts, or null.
__attribute__((noinline)) const uint8_t* Unordered::locate_slowly(View entries, size_t lane) {
  const uint8_t* const entry = entries.begin;
  View key, value;
  if (!take_entry(entries, key, value)) return nullptr;
  const uint32_t slot = decoder_.feature_keys_.find(key);
  if (slot == KeyTable::kAbsent) {
    writer_.note_unknown(key);
  } else if (decoder_.scalars_[slot].usable()) {
    if (std::exchange(entries_[slot * kLanes + lane], entry)) return nullptr;
    ++located_;
  } else {
    values_[slot * kLanes + lane] = value;
  }
  return entries.begin;
}

// An entry is taken for a scalar by its key's hash alone. `read_located` checks it, so none may replace another.
inline bool Unordered::locate(View record, size_t lane) {
  View body;
  if (!open_features(record, body)) return false;
  const KeyTable::Hasher hasher = decoder_.feature_keys_.hasher();
  const ExampleDecoder::ScalarBucket* const buckets = decoder_.scalar_buckets_.data();
  const uint8_t** const entries = entries_.data() + lane;
  uintptr_t replaced = 0;
  size_t count = 0;
  const uint8_t* at = body.begin;
  while (at < body.end) {
    const size_t size = at[1] + size_t{2}, key_size = at[3];
    if (HR_LIKELY(size < 0x80 && key_size <= ScalarEntry::kLongestKey)) {
      const uint64_t hash = hasher.hash(at + 4, key_size);
      const ExampleDecoder::ScalarBucket& bucket = buckets[hasher.bucket(hash)];
      if (HR_LIKELY(bucket.hash == hash)) {
        replaced |= reinterpret_cast<uintptr_t>(std::exchange(entries[bucket.slot * kLanes], at));
        ++count;
        at += size;
        continue;
      }
    }
    if (!(at = locate_slowly({at, body.end}, lane))) return false;
  }
  located_ += count;
  return at == body.end && !replaced;
}

bool Unordered::read_located(size_t first) {
  return with_ops([&](auto ops) {
    for (size_t index = 1; index <= decoder_.feature_slots_; ++index) {
      const ExampleDecoder::Slot& slot = decoder_.slots_[index];
      if (slot.deferred) continue;
      const Field& field = decoder_.fields_[slot.fields[0]];
      if (const ScalarEntry& scalar = decoder_.scalars_[index]; scalar.usable()) {
        const uint8_t** const entries = &entries_[index * kLanes];
        const uint8_t* const absent = reinterpret_cast<const uint8_t*>(slot.absent_entry.data());
        for (size_t lane = 0; lane < kLanes; ++lane) entries[lane] = entries[lane] ? entries[lane] : absent;
        if (!read_scalars(ops, scalar, LocatedEntries{entries}, writer_.cell(field, first), field.stride)) return false;
        continue;
      }
      for (size_t lane = 0; lane < kLanes; ++lane) {
        if (!writer_.write(slot.fields[0], first + lane, value(static_cast<uint32_t>(index), lane), true)) return false;
      }
    }
    return true;
  });
}

bool Unordered::read(const View* records, size_t first) {
  const size_t cells = decoder_.slots_.size() * kLanes;
  entries_.resize(cells);
  std::memset(entries_.data(), 0, cells * sizeof entries_[0]);
  if (decoder_.scalar_count_ + 1 < decoder_.slots_.size()) values_.assign(cells, View{});
  located_ = 0;
  for (size_t lane = 0; lane < kLanes; ++lane) {
    prefetch(records[lane + kLanes]);
    if (!locate(records[lane], lane)) return false;
  }
  // An absent scalar costs as much here as one that is there, so sparse records are better taken one by one.
  return 4 * located_ >= decoder_.scalar_count_ * kLanes && read_located(first);
}

}  // namespace headrace
