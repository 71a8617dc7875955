#include "example/unordered.h"

#include <functional>
#include <numeric>

namespace headrace {
namespace {

constexpr size_t kAhead = 8;  // records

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
    entries_[slot * kLanes + lane] = entry;
    ++located_;
  } else {
    values_[slot * kLanes + lane] = value;
  }
  return entries.begin;
}

// An entry is taken for a scalar by its key's hash alone, and `read_located` checks it.
inline bool Unordered::locate(View record, View following, size_t lane) {
  View body;
  if (!open_features(record, body)) return false;
  const KeyTable::Hasher hasher = decoder_.feature_keys_.hasher();
  const ExampleDecoder::ScalarBucket* const buckets = decoder_.scalar_buckets_.data();
  const uint8_t** const entries = entries_.data() + lane;
  const size_t ahead = reinterpret_cast<uintptr_t>(following.begin) - reinterpret_cast<uintptr_t>(record.begin);
  size_t count = 0;
  const uint8_t* at = body.begin;
  while (at < body.end) {
    const size_t size = at[1] + size_t{2}, key_size = at[3];
    prefetch(at, ahead);
    if (HR_LIKELY(size < 0x80 && key_size <= ScalarEntry::kLongestKey)) {
      const uint64_t hash = hasher.hash(at + 4, key_size);
      const ExampleDecoder::ScalarBucket& bucket = buckets[hasher.bucket(hash)];
      if (HR_LIKELY(bucket.hash == hash)) {
        entries[bucket.slot * kLanes] = at;
        ++count;
        at += size;
        continue;
      }
    }
    if (!(at = locate_slowly({at, body.end}, lane))) return false;
  }
  prefetch(following.end, -size_t{64});  // in case it is longer than this one
  prefetch(following.end, 0);
  located_ += count;
  return at == body.end;
}

bool Unordered::read_located(size_t first) {
  return with_ops([&](auto ops) {
    for (size_t index = 1; index <= decoder_.feature_slots_; ++index) {
      const ExampleDecoder::Slot& slot = decoder_.slots_[index];
      if (slot.deferred) continue;
      const Field& field = decoder_.fields_[slot.fields[0]];
      if (const ScalarEntry& scalar = decoder_.scalars_[index]; scalar.usable()) {
        const LocatedEntries entries{&entries_[index * kLanes]};
        if (!read_scalars(ops, scalar, entries, writer_.cell(field, first), field.stride)) return false;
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
  for (size_t cell = absent_.size(); cell < cells; ++cell) {
    absent_.push_back(reinterpret_cast<const uint8_t*>(decoder_.slots_[cell / kLanes].absent_entry.data()));
  }
  entries_ = absent_;
  if (decoder_.scalar_count_ + 1 < decoder_.slots_.size()) values_.assign(cells, View{});
  located_ = 0;
  const bool sound = with_ops([this, records](auto) {
    for (size_t lane = 0; lane < kLanes; ++lane) {
      if (!values_.empty()) prefetch(records[lane + kAhead]);  // `locate` fetches only where entries start
      if (!locate(records[lane], records[lane + kAhead], lane)) return false;
    }
    // An entry that another has replaced would go unchecked.
    return located_ == std::inner_product(entries_.begin(), entries_.end(), absent_.begin(), size_t{0}, std::plus(),
                                          std::not_equal_to());
  });
  // An absent scalar costs as much here as one that is there, so sparse records are better taken one by one.
  return sound && 4 * located_ >= decoder_.scalar_count_ * kLanes && read_located(first);
}

}  // namespace headrace
