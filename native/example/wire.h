// The protobuf wire form of Example and SequenceExample, read with every bound checked.
// Where TensorFlow would drop data silently, these either read all of it or refuse the record.
#pragma once

#include "core/bytes.h"

namespace headrace {

// The values are the field numbers in a Feature.
enum class Kind : uint8_t { kNone = 0, kBytes = 1, kFloat = 2, kInt64 = 3 };

constexpr uint8_t kField1 = 0x0a, kField2 = 0x12;  // tags of length-delimited fields

inline bool take_field(View& input, uint8_t tag, View& body) {
  return !input.empty() && *input.begin++ == tag && take_delimited(input, body);
}

// Consumes one top-level field. `tag` is 0 for one that neither message has.
inline bool take_top_field(View& input, uint8_t& tag, View& body) {
  uint64_t full_tag, ignored;
  if (!take_varint(input, full_tag) || full_tag < 8 || full_tag > UINT32_MAX) return false;
  tag = full_tag == kField1 || full_tag == kField2 ? static_cast<uint8_t>(full_tag) : 0;
  const unsigned wire_type = full_tag & 7;
  if (wire_type == 2) return take_delimited(input, body);
  if (wire_type == 0) return take_varint(input, ignored);
  const size_t size = wire_type == 1 ? 8 : 4;
  if ((wire_type != 1 && wire_type != 5) || input.size() < size) return false;
  input.begin += size;
  return true;
}

// Consumes one map entry of Features or FeatureLists.
inline bool take_entry(View& input, View& key, View& value) {
  View entry;
  if (!take_field(input, kField1, entry) || entry.empty()) return false;
  const bool parsed = *entry.begin == kField1 ? take_field(entry, kField1, key) && take_field(entry, kField2, value)
                                              : take_field(entry, kField2, value) && take_field(entry, kField1, key);
  return parsed && entry.empty();
}

// Splits a Feature into its kind and its list. Anything after the first kind is refused.
inline bool open_feature(View feature, Kind& kind, View& list) {
  kind = Kind::kNone;
  list = {};
  if (feature.empty()) return true;
  const uint8_t tag = *feature.begin++;
  if (tag != 0x0a && tag != 0x12 && tag != 0x1a) return false;
  kind = static_cast<Kind>(tag >> 3);
  return take_delimited(feature, list) && feature.empty();
}

// Calls `visit(View)` on each run of a list: one byte string, or some floats or varints. An unpacked number is a
// run of one. Stops with false if the list is malformed or `visit` returns false.
template <class Visit>
inline bool for_each_run(Kind kind, View list, Visit visit) {
  while (!list.empty()) {
    const uint8_t tag = *list.begin++;
    View run = list;
    uint64_t ignored;
    if (tag == kField1) {
      if (!take_delimited(list, run)) return false;
      if (kind == Kind::kFloat && run.size() % 4) return false;
      if (kind == Kind::kInt64 && !run.empty() && run.end[-1] >= 0x80) return false;
    } else if (tag == 0x0d && kind == Kind::kFloat && list.size() >= 4) {
      run.end = list.begin += 4;
    } else if (tag == 0x08 && kind == Kind::kInt64 && take_varint(list, ignored)) {
      run.end = list.begin;
    } else {
      return false;
    }
    if (!visit(run)) return false;
  }
  return true;
}

}  // namespace headrace
