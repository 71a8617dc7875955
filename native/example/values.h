// Turns one Feature at a time into a field's values, whatever its wire form, and names any fault.
#pragma once

#include <algorithm>

#include "example/decoder.h"

namespace headrace {

class ValueWriter {
 public:
  ValueWriter(const std::vector<Field>& fields, size_t rows, uint8_t* const* columns, bool watch)
      : fields_(fields), rows_(rows), columns_(columns), watch_(watch), lists_(fields.size()) {
    for (size_t index = 0; index < fields.size(); ++index) {
      if (fields[index].column >= 0) continue;
      List& list = lists_[index];
      list.present.room(rows);
      list.offsets.room(rows + 1);
      list.offsets.push(0);
      if (fields[index].kind == Kind::kBytes) list.value_offsets.push(0);
      if (fields[index].steps) list.step_offsets.push(0);
    }
  }

  uint8_t* cell(const Field& field, size_t at) const {
    return columns_[field.column] + at * field.stride + field.offset;
  }

  // For a pass that writes only the values that it meets.
  void fill_fallback(const Field& field, size_t first, size_t count) const {
    if (!field.fallback || field.column < 0) return;
    const auto fill = [&](auto size) {
      uint8_t* to = cell(field, first);
      const char* const bytes = field.fallback->data();
      for (size_t left = count, stride = field.stride; left; --left, to += stride) std::memcpy(to, bytes, size);
    };
    const size_t size = field.fallback->size();
    if (size == 4) return fill(std::integral_constant<size_t, 4>{});
    size == 8 ? fill(std::integral_constant<size_t, 8>{}) : fill(size);
  }

  // `value` is a Feature, or a FeatureList for a field of steps. Lists must be given their rows in order.
  __attribute__((noinline)) bool write(int index, size_t row, View value, bool present) {
    row_ = row;
    return fields_[index].column < 0 ? decode_list(index, value, present) : decode_dense(index, value);
  }

  void note_unknown(View key) {
    std::vector<std::string>& keys = unknown_keys_;
    if (!watch_ || keys.size() >= kMostUnknownKeys) return;
    if (std::find(keys.begin(), keys.end(), key.text()) == keys.end()) keys.emplace_back(key.text());
  }

  std::vector<std::string> take_unknown_keys() { return std::move(unknown_keys_); }

  const Fault& fault() const { return fault_; }

  std::vector<List> take_lists() {
    std::vector<List> lists;
    for (size_t index = 0; index < fields_.size(); ++index) {
      if (fields_[index].column < 0) lists.push_back(std::move(lists_[index]));
    }
    return lists;
  }

 private:
  static constexpr size_t kMostUnknownKeys = 64;

  bool fail(FaultKind kind, int field, int64_t found = 0) {
    fault_ = {kind, row_, field, found};
    return false;
  }

  bool open(int index, View feature, Kind& kind, View& values) {
    const Field& field = fields_[index];
    if (!open_feature(feature, kind, values)) return fail(FaultKind::kMalformed, index);
    if (kind == field.kind || kind == Kind::kNone || (kind == Kind::kInt64 && field.takes_integers)) return true;
    return fail(FaultKind::kWrongKind, index, static_cast<int64_t>(kind));
  }

  bool append_integers(int index, View values, Array<int64_t>& to) {
    return for_each_run(Kind::kInt64, values,
                        [&](View run) {
                          const ptrdiff_t count = unpack_varints(run, to.room(run.size()));
                          if (count > 0) to.advance(static_cast<size_t>(count));
                          return count >= 0;
                        }) ||
           fail(FaultKind::kMalformed, index);
  }

  bool store_scratch(int index, uint8_t* to) {
    const int64_t* const misfit = store_integers(scratch_.data(), scratch_.size(), fields_[index].type, to);
    return !misfit || fail(FaultKind::kInexact, index, *misfit);
  }

  bool decode_dense(int index, View feature) {
    const Field& field = fields_[index];
    uint8_t* const to = cell(field, row_);
    Kind kind;
    View values;
    if (!open(index, feature, kind, values)) return false;
    if (kind == Kind::kNone) {
      if (!field.fallback) return fail(FaultKind::kMissing, index);
      std::memcpy(to, field.fallback->data(), field.fallback->size());
      return true;
    }
    size_t count = 0;
    if (kind == Kind::kFloat) {
      const bool whole = for_each_run(kind, values, [&](View run) {
        if (count + run.size() / 4 <= field.count) store_floats(run, field.type, to + count * size_of(field.type));
        count += run.size() / 4;
        return true;
      });
      if (!whole) return fail(FaultKind::kMalformed, index);
    } else {
      scratch_.truncate(0);
      if (!append_integers(index, values, scratch_)) return false;
      count = scratch_.size();
    }
    if (count != field.count) return fail(FaultKind::kWrongCount, index, static_cast<int64_t>(count));
    return kind == Kind::kFloat || store_scratch(index, to);
  }

  // Appends one Feature as one entry of `list.offsets`.
  bool append_feature(int index, View feature, List& list, Kind& kind) {
    const Field& field = fields_[index];
    View values;
    if (!open(index, feature, kind, values)) return false;
    const size_t width = size_of(field.type);
    size_t count = 0;
    if (kind == Kind::kInt64 && field.type != Number::kInt64) {
      scratch_.truncate(0);
      if (!append_integers(index, values, scratch_)) return false;
      count = scratch_.size();
      if (!store_scratch(index, list.values.room(count * width))) return false;
      list.values.advance(count * width);
    } else if (!for_each_run(kind, values, [&](View run) { return append_run(field, kind, run, list, count); })) {
      return fail(FaultKind::kMalformed, index);
    }
    list.offsets.push(list.offsets.back() + static_cast<int64_t>(count));
    return true;
  }

  static bool append_run(const Field& field, Kind kind, View run, List& list, size_t& count) {
    if (kind == Kind::kBytes) {
      std::memcpy(list.values.room(run.size()), run.begin, run.size());
      list.values.advance(run.size());
      list.value_offsets.push(static_cast<int64_t>(list.values.size()));
      ++count;
      return true;
    }
    const size_t width = size_of(field.type);
    ptrdiff_t added = static_cast<ptrdiff_t>(run.size() / 4);
    if (kind == Kind::kFloat) {
      store_floats(run, field.type, list.values.room(run.size() / 4 * width));
    } else {
      added = unpack_varints(run, reinterpret_cast<int64_t*>(list.values.room(run.size() * width)));
      if (added < 0) return false;
    }
    list.values.advance(static_cast<size_t>(added) * width);
    count += static_cast<size_t>(added);
    return true;
  }

  bool decode_list(int index, View value, bool present) {
    List& list = lists_[index];
    Kind kind;
    if (fields_[index].steps) {
      while (!value.empty()) {
        View feature;
        if (!take_field(value, kField1, feature)) return fail(FaultKind::kMalformed, index);
        if (!append_feature(index, feature, list, kind)) return false;
      }
      list.step_offsets.push(static_cast<int64_t>(list.offsets.size()) - 1);
    } else {
      if (!append_feature(index, value, list, kind)) return false;
      present = kind != Kind::kNone;
    }
    list.present.push(present);
    // Size the values from the first rows, rather than by doubling and copying all the way.
    if (row_ == 31) list.values.room(std::min<size_t>(list.values.size() / 32 * rows_ * 9 / 8, size_t{64} << 20));
    return true;
  }

  const std::vector<Field>& fields_;
  const size_t rows_;
  uint8_t* const* const columns_;
  const bool watch_;
  std::vector<std::string> unknown_keys_;
  std::vector<List> lists_;  // by field
  Array<int64_t> scratch_;
  size_t row_ = 0;
  Fault fault_{};
};

}  // namespace headrace
