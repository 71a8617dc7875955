// The layout of a DataRecord: nine Thrift fields, each a set or a map keyed by feature id.
#pragma once

#include <algorithm>

#include "datarecord/thrift.h"

namespace headrace::datarecord {

using thrift::Verdict;

// By their field numbers.
enum Kind : uint8_t {
  kBinary = 1,
  kContinuous,
  kDiscrete,
  kString,
  kSparseBinary,
  kSparseContinuous,
  kBlob,
  kTensor,
  kSparseTensor,
};

// Of each kind's map. Binary features are a set, and have no value.
inline constexpr thrift::Type kValueTypes[] = {thrift::kStop,   thrift::kStop,  thrift::kDouble, thrift::kI64,
                                               thrift::kString, thrift::kSet,   thrift::kMap,    thrift::kString,
                                               thrift::kStruct, thrift::kStruct};

// In the order of a raw tensor's dtype numbers.
enum class Element : uint8_t { kFloat32, kFloat64, kInt32, kInt64, kUint8, kBytes, kInt8, kBool };

// For byte strings, the size of their length.
inline size_t width_of(Element type) {
  constexpr uint8_t kWidths[] = {4, 8, 4, 8, 1, 4, 1, 1};
  return kWidths[static_cast<int>(type)];
}

// A checked list of values, where it lies in the record.
struct Values {
  Element type = Element::kInt64;
  bool big_endian = true;
  bool paired = false;  // in entries of a name and a double
  size_t count = 0;
  const uint8_t* data = nullptr;
};

// Calls `visit` with each byte string of a list whose type is kBytes.
template <class Visit>
void for_each_string(const Values& values, Visit visit) {
  const uint8_t* at = values.data;
  for (size_t i = 0; i < values.count; ++i) {
    const View text{at + 4, at + 4 + thrift::load_i32(at)};
    visit(text);
    at = text.end + 8 * values.paired;
  }
}

// Calls `visit` with each number, as a double or an int64_t.
template <class Visit>
void for_each_number(const Values& values, Visit visit) {
  if (values.paired) return for_each_string(values, [&](View name) { visit(thrift::load_double(name.end)); });
  const size_t width = width_of(values.type);
  const bool big = values.big_endian;
  for (const uint8_t *at = values.data, *end = at + values.count * width; at < end; at += width) {
    switch (values.type) {
      case Element::kFloat32: visit(double{load<float>(at)}); break;
      case Element::kFloat64: visit(big ? thrift::load_double(at) : load<double>(at)); break;
      case Element::kInt32: visit(int64_t{big ? thrift::load_i32(at) : load<int32_t>(at)}); break;
      case Element::kInt64: visit(big ? thrift::load_i64(at) : load<int64_t>(at)); break;
      case Element::kInt8: visit(int64_t{load<int8_t>(at)}); break;
      case Element::kBool: visit(int64_t{*at != 0}); break;
      default: visit(int64_t{*at});
    }
  }
}

// One feature's value, of any kind.
struct Feature {
  Values values;   // of a sparse continuous feature, its numbers
  Values shape;    // a tensor's stated shape, which may be empty; a sparse tensor's dense shape
  Values indices;  // a sparse tensor's
};

// Checks all that `for_each_feature` left unchecked in a value, such as a tensor's shape against its data.
bool open_feature(Kind kind, View value, Feature& feature);

// Works on a copy of `input`, which can then stay in registers in the caller's other paths.
inline Verdict skip_aside(View& input, uint8_t type, size_t max_depth) {
  View rest = input;
  const Verdict verdict = thrift::skip(rest, type, max_depth);
  input = rest;
  return verdict;
}

// Calls `entries(kind, count, input)` for each field. It consumes that many entries from `input`, which has room
// for the shortest of them, and returns a Verdict. Unknown fields are passed over.
template <class Entries>
Verdict for_each_field(View record, size_t max_depth, Entries entries) {
  while (true) {
    uint8_t type;
    int id = 0;
    size_t count;
    if (!thrift::take_field(record, type, id)) return Verdict::kMalformed;
    if (type == thrift::kStop) return record.empty() ? Verdict::kSound : Verdict::kMalformed;
    Verdict verdict = Verdict::kMalformed;
    if (id < kBinary || id > kSparseTensor) {
      verdict = skip_aside(record, type, max_depth);
    } else if (id == kBinary ? type == thrift::kSet && thrift::take_list(record, thrift::kI64, count)
                             : type == thrift::kMap && thrift::take_map(record, thrift::kI64, kValueTypes[id], count)) {
      verdict = entries(static_cast<Kind>(id), count, record);
    }
    if (HR_UNLIKELY(verdict != Verdict::kSound)) return verdict;
  }
}

// The header of a sparse binary or, if `paired`, a sparse continuous value.
inline bool take_name_count(View& input, bool paired, size_t& count) {
  return paired ? thrift::take_map(input, thrift::kString, thrift::kDouble, count)
                : thrift::take_list(input, thrift::kString, count);
}

// Consumes what follows that header, and calls `visit` with each name. Its number, if any, lies right after it.
template <class Visit>
bool take_names(View& input, bool paired, size_t count, Visit visit) {
  for (size_t i = 0; i < count; ++i) {
    View name, number;
    if (!thrift::take_string(input, name) || !thrift::take_bytes(input, 8 * paired, number)) return false;
    visit(name);
  }
  return true;
}

inline Verdict skip_value(View& input, Kind kind, size_t max_depth) {
  View bytes;
  size_t count;
  bool sound = true;
  switch (kind) {
    case kBinary: break;
    case kContinuous:
    case kDiscrete: sound = thrift::take_bytes(input, 8, bytes); break;
    case kString:
    case kBlob: sound = thrift::take_string(input, bytes); break;
    case kSparseBinary:
    case kSparseContinuous:
      sound = take_name_count(input, kind == kSparseContinuous, count) &&
              take_names(input, kind == kSparseContinuous, count, [](View) {});
      break;
    default: return skip_aside(input, thrift::kStruct, max_depth);
  }
  return sound ? Verdict::kSound : Verdict::kMalformed;
}

// Calls `visit(id, kind, value)` for each feature, in the order stored. The id lies right before the value.
template <class Visit>
Verdict for_each_feature(View record, size_t max_depth, Visit visit) {
  return for_each_field(record, max_depth, [&](Kind kind, size_t count, View& input) {
    if (kind == kContinuous || kind == kDiscrete) {
      for (const uint8_t* const end = input.begin + 16 * count; input.begin < end; input.begin += 16) {
        visit(thrift::load_i64(input.begin), kind, View{input.begin + 8, input.begin + 16});
      }
      return Verdict::kSound;
    }
    for (size_t i = 0; i < count; ++i) {
      int64_t id;
      if (!thrift::take_i64(input, id)) return Verdict::kMalformed;
      const uint8_t* const value = input.begin;
      if (const Verdict verdict = skip_value(input, kind, max_depth); verdict != Verdict::kSound) return verdict;
      visit(id, kind, View{value, input.begin});
    }
    return Verdict::kSound;
  });
}

enum class FaultKind { kMalformed, kTooDeep, kBadName, kBadTensor, kMissing, kWrongType, kWrongCount, kInexact };

struct Fault {
  FaultKind kind;
  size_t row;
  int field = -1;     // -1 for the record as a whole
  int64_t found = 0;  // the feature id, Element, count or value
};

inline Fault fault_of(Verdict verdict, size_t row) {
  return {verdict == Verdict::kTooDeep ? FaultKind::kTooDeep : FaultKind::kMalformed, row};
}

// A shuffled window's records lie all over memory. Unless this is inlined, GCC finds it without effect and drops it.
__attribute__((always_inline)) inline void prefetch_ahead(const View* records, size_t row, size_t count) {
  constexpr size_t kRows = 3, kBytes = 1024;
  if (row + kRows >= count) return;
  const View record = records[row + kRows];
  // The processor foresees long records that come in order, and then a burst of prefetches only holds it up.
  const uintptr_t gap =
      reinterpret_cast<uintptr_t>(record.begin) - reinterpret_cast<uintptr_t>(records[row + kRows - 1].end);
  if (record.size() > kBytes && gap < 64) return;
  const size_t size = std::min(record.size(), kBytes);
  for (size_t line = 0; line < size; line += 64) __builtin_prefetch(record.begin + line);
  __builtin_prefetch(record.begin + size);
}

}  // namespace headrace::datarecord
