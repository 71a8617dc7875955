// Reads the TFRecords that start in a byte range, without an index.
//
// A reader that does not know where the range's first record starts takes the first valid header in it. A payload
// can embed TFRecords, though, so that guess stands only if its chain of headers runs clean to the horizon and
// eight records beyond. An embedded chain breaks where its payload ends. One long enough to pass is seen by the
// reader of the record that holds it, which reports kMisleading.
#pragma once

#include "core/range.h"
#include "tfrecord/scanner.h"

namespace headrace {

// `first` is the position of the first record at or past `start`, or -1 to guess it. `horizon` is the length of the
// longest range that any reader of this file guesses in, or 0 if none guesses.
RangeResult read_range(ByteSource& source, ScanOptions options, int64_t start, int64_t stop, int64_t first,
                       int64_t horizon, Records& records, std::vector<Damage>& damage);

}  // namespace headrace
