// Columns to serialized Examples and SequenceExamples, and records to TFRecord frames.
#pragma once

#include <vector>

#include "example/wire.h"
#include "core/memory.h"

namespace headrace {

// Ascending positions in something else. Null `data` means that there are none.
struct Offsets {
  const int64_t* data = nullptr;
  size_t size = 0;
};

// One feature of every record. An entry is one Feature: a record's, or one step of its feature list.
struct ColumnToEncode {
  View key;
  Kind kind = Kind::kNone;
  View values;      // float32s, int64s, or the bytes of all strings
  Offsets strings;  // where each string starts in `values`
  Offsets entries;  // each entry's first value; without them, each has `width` values
  size_t width = 0;
  Offsets steps;  // each record's first entry, which makes it a feature list
  View present;   // a flag for each record; if empty, all have the feature
};

// Record i is `data[offsets[i]:offsets[i + 1]]`.
struct Serialized {
  Array<uint8_t> data;
  Array<int64_t> offsets;
};

// Both throw std::out_of_range for offsets that descend or point outside their values.
Serialized encode_examples(const std::vector<ColumnToEncode>& columns, size_t rows);
Serialized frame_tfrecords(View data, Offsets offsets);

}  // namespace headrace
