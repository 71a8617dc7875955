// Encodes columns as DataRecords.
#pragma once

#include <vector>

#include "datarecord/wire.h"
#include "core/memory.h"

namespace headrace::datarecord {

struct Indices {
  const int64_t* data = nullptr;
  size_t size = 0;
};

// One list of little-endian numbers, or of byte strings, for each record.
struct Lists {
  Element type = Element::kInt64;
  View data;
  Indices ends;     // for byte strings: where each starts in `data`, and where the last ends
  Indices offsets;  // where each record's values start, and where the last record's end
};

struct Column {
  int64_t id = 0;
  Kind kind{};   // a kString that is not UTF-8 is written as a blob
  View present;  // a byte for each record, or empty if all have the feature
  Lists values;  // of kinds with one value, a record without any has no feature
  Lists names;   // of a sparse continuous feature; of a sparse tensor, its indices
  Lists shape;   // of both kinds of tensor
};

// Appends each record to `data`, and where it ends to `ends`. Throws std::logic_error for inconsistent columns.
void encode(const std::vector<Column>& columns, size_t rows, Array<uint8_t>& data, Array<int64_t>& ends);

}  // namespace headrace::datarecord
