// What came of reading the records that start in a byte range of a file without an index.
#pragma once

#include <cstdint>

namespace headrace {

enum class RangeVerdict {
  kRead,
  kUnsure,      // nothing was read: walk from the start of the file to find the first record
  kMisleading,  // the records were read, but a guess made in a later range would land inside the last one
};

struct RangeResult {
  RangeVerdict verdict;
  int64_t end;  // where the next record starts
};

}  // namespace headrace
