#include "example/decoder.h"

#include <algorithm>
#include <unordered_map>

#include "core/streaming.h"
#include "example/lockstep.h"
#include "example/unordered.h"
#include "example/values.h"

namespace headrace {
namespace {

constexpr size_t kLongestRest = 1024, kMostUnorderedRounds = 128;
constexpr size_t kPrefetchRows = 3;

// A packed scalar's map entry, for a key that is short enough for ScalarEntry. `value` is as in a column.
std::string entry_holding(const Field& field, const std::string& value) {
  std::string number = value;
  if (field.kind == Kind::kInt64) {
    number.clear();
    uint64_t rest = load<uint64_t>(reinterpret_cast<const uint8_t*>(value.data()));
    for (; rest >= 0x80; rest >>= 7) number += static_cast<char>(rest | 0x80);
    number += static_cast<char>(rest);
  }
  const auto delimited = [](int tag, const std::string& body) {
    return std::string{static_cast<char>(tag), static_cast<char>(body.size())} + body;
  };
  const std::string feature = delimited(static_cast<int>(field.kind) << 3 | 2, delimited(kField1, number));
  return delimited(kField1, delimited(kField1, field.key) + delimited(kField2, feature));
}

}  // namespace

ExampleDecoder::ExampleDecoder(std::vector<Field> fields, bool watch) : fields_(std::move(fields)), watch_(watch) {
  slots_.emplace_back();
  for (const bool steps : {false, true}) {
    std::vector<std::string> keys;
    std::unordered_map<std::string, size_t> slot_of;
    for (size_t index = 0; index < fields_.size(); ++index) {
      if (fields_[index].steps != steps) continue;
      const auto [entry, added] = slot_of.emplace(fields_[index].key, slots_.size());
      if (added) {
        keys.push_back(fields_[index].key);
        slots_.emplace_back();
      }
      slots_[entry->second].fields.push_back(static_cast<int>(index));
    }
    if (!steps) feature_slots_ = keys.size();
    (steps ? step_keys_ : feature_keys_) = KeyTable(std::move(keys));
  }
  reads_steps_ = watch_ || slots_.size() > feature_slots_ + 1;

  scalars_.resize(slots_.size());
  for (size_t index = 1; index < slots_.size(); ++index) {
    Slot& slot = slots_[index];
    const Field& field = fields_[slot.fields[0]];
    slot.deferred = slot.fields.size() > 1 || field.column < 0;
    slot.required = !slot.deferred && !field.fallback;
    required_ += slot.required;
    if (slot.deferred) {
      deferred_.push_back(static_cast<uint32_t>(index));
    } else if (field.count == 1 && field.type == (field.kind == Kind::kFloat ? Number::kFloat32 : Number::kInt64)) {
      scalars_[index] = ScalarEntry(field.key, field.kind);
    }
  }
  index_scalars();
}

void ExampleDecoder::index_scalars() {
  const KeyTable::Hasher hasher = feature_keys_.hasher();
  scalar_buckets_.assign(feature_keys_.buckets(), {0, 0});
  scalar_buckets_[0].hash = UINT64_MAX;
  for (size_t index = 1; index <= feature_slots_; ++index) {
    if (!scalars_[index].usable()) continue;
    const Field& field = fields_[slots_[index].fields[0]];
    const uint64_t hash = hasher.hash(field.key);
    scalar_buckets_[hasher.bucket(hash)] = {hash, index};
    slots_[index].absent_entry =
        (field.fallback ? entry_holding(field, *field.fallback) : "") + std::string(kPadding, 0);
    ++scalar_count_;
  }
}

// One call of `decode`. It has four ways through a record, each slower and more general than the one before.
// Lockstep takes many records that list the same keys in the same order, and Unordered many that do not. The quick pass
// takes one record, storing values as it meets them. If that sees anything amiss, the careful pass applies the exact
// rules (the last entry of a key wins) and names the fault.
class ExampleRun {
 public:
  ExampleRun(const ExampleDecoder& decoder, size_t rows, uint8_t* const* columns)
      : decoder_(decoder),
        rows_(rows),
        writer_(decoder.fields_, rows, columns, decoder.watch_),
        lockstep_(decoder, writer_),
        unordered_(decoder, writer_),
        targets_(decoder.slots_.size()),
        seen_(targets_.size()) {
    for (size_t slot = 0; slot < targets_.size(); ++slot) {
      Target& target = targets_[slot];
      target.entry = decoder.scalars_[slot];
      target.required = decoder.slots_[slot].required;
      target.varint = target.entry.is_float ? 0 : UINT32_MAX;
      if (!target.entry.usable()) continue;
      const Field& field = decoder.fields_[decoder.slots_[slot].fields[0]];
      target.base = writer_.cell(field, 0);
      target.stride = static_cast<uint32_t>(field.stride);
    }
  }

  Decoded run(RecordViews& records, bool all_faults) {
    // After a miss, a pass rests for ever longer, so data that never suits it pays little.
    size_t rest = 1, unordered_rounds = 1;
    for (size_t row = 0; row < rows_ && (all_faults || result_.faults.empty());) {
      const size_t stop = std::min(row + rest, rows_);
      for (const Field& field : decoder_.fields_) writer_.fill_fallback(field, row, stop - row);
      with_ops([&](auto ops) {
        for (row_ = row; row_ < stop; ++row_) {
          const View* const record = records.from(row_);
          prefetch(record[kPrefetchRows]);
          if (HR_UNLIKELY(!(quick(ops, *record) || careful(*record)))) continue;
          if (!decoder_.deferred_.empty()) decode_deferred();
        }
      });
      // Dense columns may be written twice, so whole rounds can start at the first row and leave no rest.
      row = stop == 1 && rows_ >= kLanes && decoder_.deferred_.empty() && result_.faults.empty() ? 0 : stop;
      if (rows_ - row >= kLanes && lockstep_.learn(*records.from(stop - 1)))
        row = side_by_side(lockstep_, records, row, rows_);
      unordered_rounds = row > stop + kLanes ? 1 : std::min(2 * unordered_rounds, kMostUnorderedRounds);
      row = side_by_side(unordered_, records, row, std::min(row + unordered_rounds * kLanes, rows_));
      rest = row > stop + kLanes ? 1 : std::min(2 * rest + kLanes, kLongestRest);
    }
    finish_streaming();
    result_.unknown_keys = writer_.take_unknown_keys();
    result_.lists = writer_.take_lists();
    return std::move(result_);
  }

 private:
  // What the quick pass needs to know of a slot.
  struct Target {
    uint8_t* base = nullptr;
    uint32_t stride = 0;
    uint32_t stamp = 0;   // one more than the last row that had this key
    uint32_t varint = 0;  // all ones for an integer
    bool required = false;
    ScalarEntry entry;
  };

  // Returns the row at which the pass stopped.
  template <class Pass>
  size_t side_by_side(Pass& pass, RecordViews& records, size_t row, size_t stop) {
    for (; stop - row >= kLanes && pass.read(records.from(row), row); row += kLanes) {
      for (row_ = row; row_ < row + kLanes && !decoder_.deferred_.empty(); ++row_) {
        for (const uint32_t slot : decoder_.deferred_) {
          seen_[slot] = pass.value(slot, row_ - row);
          targets_[slot].stamp = seen_[slot].begin ? stamp() : 0;
        }
        decode_deferred();
      }
    }
    return row;
  }

  uint32_t stamp() const { return static_cast<uint32_t>(row_ + 1); }

  // Stores the entry at `at` if it is `target`'s scalar. The caller has checked that it lies within the record.
  template <class Ops>
  static bool store_scalar(Ops ops, const uint8_t* at, size_t entry_size, const Target& target, size_t row) {
    const ScalarEntry& entry = target.entry;
    if (!entry.matches(ops, at)) return false;
    uint8_t* const to = target.base + row * target.stride;
    const size_t size = entry_size - entry.prefix;
    if (HR_UNLIKELY(size - 1 >= 4)) return store_varint(at + entry.prefix, size, to);
    // Floats and short integers take the same steps, since no predictor knows which comes next.
    uint32_t value;
    if (!read_short(at + entry.prefix, size, target.varint, value)) return false;
    store<uint32_t>(to + (target.varint & 4), 0);
    store(to, value);
    return true;
  }

  template <class Ops>
  bool quick(Ops ops, View record) {
    size_t required = 0;
    const size_t row = row_;
    const uint32_t now = stamp();
    Target* const targets = targets_.data();
    while (!record.empty()) {
      uint8_t tag = *record.begin;
      View body;
      if (HR_LIKELY(tag == kField1)) {
        if (!take_field(record, kField1, body)) return false;
      } else {
        if (!take_top_field(record, tag, body)) return false;
        if (tag == kField2 && !collect_steps(body)) return false;
        if (tag != kField1) continue;
      }
      const uint8_t* at = body.begin;
      const uint8_t* const end = body.end;
      while (at < end) {
        const size_t entry_size = at[1] + size_t{2};
        if (HR_UNLIKELY(entry_size > static_cast<size_t>(end - at) && at[1] < 0x80)) return false;
        Target* target = targets;
        if (HR_LIKELY(at[3] <= ScalarEntry::kLongestKey)) target += decoder_.feature_keys_.guess(at + 4, at[3]);
        if (HR_LIKELY(store_scalar(ops, at, entry_size, *target, row))) {
          at += entry_size;
        } else {
          View rest{at, end};
          target = other_entry(rest);
          if (!target) return false;
          at = rest.begin;
        }
        required += target->required & (target->stamp != now);
        target->stamp = now;
      }
    }
    return required == decoder_.required_;
  }

  // Handles any entry that is not a plain scalar. Null means that the careful pass must decide.
  __attribute__((noinline)) Target* other_entry(View& entries) {
    View key, value;
    if (!take_entry(entries, key, value)) return nullptr;
    const uint32_t index = decoder_.feature_keys_.find(key);
    const ExampleDecoder::Slot& slot = decoder_.slots_[index];
    if (index == KeyTable::kAbsent) {
      writer_.note_unknown(key);
    } else if (slot.deferred) {
      seen_[index] = value;
    } else if (!writer_.write(slot.fields[0], row_, value, true)) {
      return nullptr;
    }
    return &targets_[index];
  }

  bool collect(View entries, const KeyTable& keys, size_t first_slot) {
    while (!entries.empty()) {
      View key, value;
      if (!take_entry(entries, key, value)) return false;
      if (const uint32_t number = keys.find(key); number == KeyTable::kAbsent) {
        writer_.note_unknown(key);
      } else {
        seen_[first_slot + number] = value;
        targets_[first_slot + number].stamp = stamp();
      }
    }
    return true;
  }

  __attribute__((noinline)) bool collect_steps(View entries) {
    return !decoder_.reads_steps_ || collect(entries, decoder_.step_keys_, decoder_.feature_slots_);
  }

  __attribute__((noinline)) bool careful(View record) {
    for (Target& target : targets_) target.stamp = 0;
    while (!record.empty()) {
      uint8_t tag;
      View body;
      if (!take_top_field(record, tag, body) || (tag == kField1 && !collect(body, decoder_.feature_keys_, 0)) ||
          (tag == kField2 && !collect_steps(body))) {
        return fail({FaultKind::kMalformed, row_, -1, 0});
      }
    }
    for (size_t index = 1; index < targets_.size(); ++index) {
      const ExampleDecoder::Slot& slot = decoder_.slots_[index];
      if (!slot.deferred && !write_seen(static_cast<uint32_t>(index))) return false;
    }
    return true;
  }

  __attribute__((noinline)) void decode_deferred() {
    for (const uint32_t slot : decoder_.deferred_) {
      if (!write_seen(slot)) return;
    }
  }

  bool write_seen(uint32_t slot) {
    const bool present = targets_[slot].stamp == stamp();
    for (const int field : decoder_.slots_[slot].fields) {
      if (!writer_.write(field, row_, present ? seen_[slot] : View{}, present)) return fail(writer_.fault());
    }
    return true;
  }

  bool fail(const Fault& fault) {
    result_.faults.push_back(fault);
    return false;
  }

  const ExampleDecoder& decoder_;
  const size_t rows_;
  ValueWriter writer_;
  Lockstep lockstep_;
  Unordered unordered_;
  std::vector<Target> targets_;  // by slot
  std::vector<View> seen_;       // by slot: its entry's value in this record
  size_t row_ = 0;
  Decoded result_;
};

Decoded ExampleDecoder::decode(RecordViews&& records, uint8_t* const* columns, bool all_faults) const {
  return ExampleRun(*this, records.size(), columns).run(records, all_faults);
}

}  // namespace headrace
