#include "example/decoder.h"

#include <algorithm>
#include <unordered_map>

#include "example/lockstep.h"
#include "example/values.h"

namespace headrace {
namespace {

constexpr size_t kMostUnknownKeys = 64;
constexpr size_t kLongestRest = 1024;
constexpr size_t kPrefetchRows = 3, kPrefetchBytes = 1024;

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
}

// One call of `decode`. It has three ways through a record, each slower and more general than the one before.
// Lockstep takes many records that list the same keys in the same order. The quick pass takes one record with its
// keys in any order, storing values as it meets them. If that sees anything amiss, the careful pass applies the exact
// rules (the last entry of a key wins) and names the fault.
class ExampleRun {
 public:
  ExampleRun(const ExampleDecoder& decoder, size_t rows, uint8_t* const* columns)
      : decoder_(decoder),
        rows_(rows),
        writer_(decoder.fields_, rows, columns),
        lockstep_(decoder, writer_),
        lanes_(decoder.slots_.size()),
        seen_(lanes_.size()) {
    for (size_t slot = 0; slot < lanes_.size(); ++slot) {
      Lane& lane = lanes_[slot];
      lane.entry = decoder.scalars_[slot];
      lane.required = decoder.slots_[slot].required;
      lane.varint = lane.entry.is_float ? 0 : UINT32_MAX;
      if (!lane.entry.usable()) continue;
      const Field& field = decoder.fields_[decoder.slots_[slot].fields[0]];
      lane.base = writer_.cell(field, 0);
      lane.stride = static_cast<uint32_t>(field.stride);
    }
  }

  Decoded run(const View* records, bool all_faults) {
    // After a miss, lockstep rests for ever longer, so data that never suits it pays little.
    size_t rest = 1;
    for (size_t row = 0; row < rows_ && (all_faults || result_.faults.empty());) {
      const size_t stop = std::min(row + rest, rows_);
      with_ops([&](auto ops) {
        for (row_ = row; row_ < stop; ++row_) {
          if (row_ + kPrefetchRows < rows_) prefetch(records[row_ + kPrefetchRows]);
          if (HR_UNLIKELY(!(quick(ops, records[row_]) || careful(records[row_])))) continue;
          if (!decoder_.deferred_.empty()) decode_deferred();
        }
      });
      row = stop;
      if (rows_ - row < Lockstep::kRows || !lockstep_.learn(records[row - 1])) {
        rest = std::min(2 * rest + Lockstep::kRows, kLongestRest);
        continue;
      }
      while (rows_ - row >= Lockstep::kRows && lockstep_.read(records, row, rows_)) {
        for (row_ = row; row_ < row + Lockstep::kRows && !decoder_.deferred_.empty(); ++row_) {
          for (const uint32_t slot : decoder_.deferred_) {
            seen_[slot] = lockstep_.value(slot, row_ - row);
            lanes_[slot].stamp = seen_[slot].begin ? stamp() : 0;
          }
          decode_deferred();
        }
        row += Lockstep::kRows;
      }
      rest = row > stop + Lockstep::kRows ? Lockstep::kRows : std::min(2 * rest + Lockstep::kRows, kLongestRest);
    }
    result_.lists = writer_.take_lists();
    return std::move(result_);
  }

 private:
  // What the quick pass needs to know of a slot.
  struct Lane {
    uint8_t* base = nullptr;
    uint32_t stride = 0;
    uint32_t stamp = 0;   // one more than the last row that had this key
    uint32_t varint = 0;  // all ones for an integer
    bool required = false;
    ScalarEntry entry;
  };

  static void prefetch(View record) {
    const size_t size = std::min(record.size(), kPrefetchBytes);
    for (size_t at = 0; at < size; at += 64) __builtin_prefetch(record.begin + at);
    __builtin_prefetch(record.begin + size);
  }

  uint32_t stamp() const { return static_cast<uint32_t>(row_ + 1); }

  // Stores the entry at `at` if it is `lane`'s scalar. The caller has checked that it lies within the record.
  template <class Ops>
  static bool store_scalar(Ops ops, const uint8_t* at, size_t entry_size, const Lane& lane, size_t row) {
    const ScalarEntry& entry = lane.entry;
    if (!entry.matches(ops, at)) return false;
    uint8_t* const to = lane.base + row * lane.stride;
    const size_t size = entry_size - entry.prefix;
    if (HR_UNLIKELY(size - 1 >= 4)) return store_varint(at + entry.prefix, size, to);
    // Floats and short integers take the same steps, since no predictor knows which comes next.
    uint32_t value;
    if (!read_short(at + entry.prefix, size, lane.varint, value)) return false;
    store<uint32_t>(to + (lane.varint & 4), 0);
    store(to, value);
    return true;
  }

  template <class Ops>
  bool quick(Ops ops, View record) {
    size_t required = 0;
    const size_t row = row_;
    const uint32_t now = stamp();
    Lane* const lanes = lanes_.data();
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
        Lane* lane = lanes;
        if (HR_LIKELY(at[3] <= ScalarEntry::kLongestKey)) lane += decoder_.feature_keys_.guess(at + 4, at[3]);
        if (HR_LIKELY(store_scalar(ops, at, entry_size, *lane, row))) {
          at += entry_size;
        } else {
          View rest{at, end};
          lane = other_entry(rest);
          if (!lane) return false;
          at = rest.begin;
        }
        required += lane->required & (lane->stamp != now);
        lane->stamp = now;
      }
    }
    return required == decoder_.required_;
  }

  // Handles any entry that is not a plain scalar. Null means that the careful pass must decide.
  __attribute__((noinline)) Lane* other_entry(View& entries) {
    View key, value;
    if (!take_entry(entries, key, value)) return nullptr;
    const uint32_t index = decoder_.feature_keys_.find(key);
    const ExampleDecoder::Slot& slot = decoder_.slots_[index];
    if (index == KeyTable::kAbsent) {
      note_unknown(key);
    } else if (slot.deferred) {
      seen_[index] = value;
    } else if (!writer_.write(slot.fields[0], row_, value, true)) {
      return nullptr;
    }
    return &lanes_[index];
  }

  bool collect(View entries, const KeyTable& keys, size_t first_slot) {
    while (!entries.empty()) {
      View key, value;
      if (!take_entry(entries, key, value)) return false;
      if (const uint32_t number = keys.find(key); number == KeyTable::kAbsent) {
        note_unknown(key);
      } else {
        seen_[first_slot + number] = value;
        lanes_[first_slot + number].stamp = stamp();
      }
    }
    return true;
  }

  __attribute__((noinline)) bool collect_steps(View entries) {
    return !decoder_.reads_steps_ || collect(entries, decoder_.step_keys_, decoder_.feature_slots_);
  }

  __attribute__((noinline)) bool careful(View record) {
    for (Lane& lane : lanes_) lane.stamp = 0;
    while (!record.empty()) {
      uint8_t tag;
      View body;
      if (!take_top_field(record, tag, body) || (tag == kField1 && !collect(body, decoder_.feature_keys_, 0)) ||
          (tag == kField2 && !collect_steps(body))) {
        return fail({FaultKind::kMalformed, row_, -1, 0});
      }
    }
    for (size_t index = 1; index < lanes_.size(); ++index) {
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
    const bool present = lanes_[slot].stamp == stamp();
    for (const int field : decoder_.slots_[slot].fields) {
      if (!writer_.write(field, row_, present ? seen_[slot] : View{}, present)) return fail(writer_.fault());
    }
    return true;
  }

  bool fail(const Fault& fault) {
    result_.faults.push_back(fault);
    return false;
  }

  void note_unknown(View key) {
    std::vector<std::string>& keys = result_.unknown_keys;
    if (!decoder_.watch_ || keys.size() >= kMostUnknownKeys) return;
    if (std::find(keys.begin(), keys.end(), key.text()) == keys.end()) keys.emplace_back(key.text());
  }

  const ExampleDecoder& decoder_;
  const size_t rows_;
  ValueWriter writer_;
  Lockstep lockstep_;
  std::vector<Lane> lanes_;  // by slot
  std::vector<View> seen_;   // by slot: its entry's value in this record
  size_t row_ = 0;
  Decoded result_;
};

Decoded ExampleDecoder::decode(const View* records, size_t count, uint8_t* const* columns, bool all_faults) const {
  return ExampleRun(*this, count, columns).run(records, all_faults);
}

}  // namespace headrace
