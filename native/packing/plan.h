// Plans rows and batches from the lengths of records alone. Stored states rest on every choice made here.
#pragma once

#include <cstddef>
#include <cstdint>

namespace headrace {

// Best fit, longest record first: each goes to the fullest row that has room, and to the earliest on a tie.
// Sets rows[i] to the row of record i, and returns the number of rows. Each length is from 1 to `capacity`.
size_t best_fit(const int64_t* lengths, size_t count, int64_t capacity, int64_t* rows);

// Numbers the values of packed rows. Row r of `width` values holds the next pieces[r] of `lengths`, end to end.
// Segments count from 1 in each row and positions from 0 in each segment; both are 0 in the padding.
void number_segments(const int64_t* pieces, size_t rows, const int64_t* lengths, size_t width, int32_t* segments,
                     int32_t* positions);

struct Limits {
  const int64_t* totals;  // for each column
  size_t columns;
  size_t records;
  bool padded;  // a batch costs its records times its longest, and not their sum
};

// Cuts records into batches that each take as many as fit, and at least one. `lengths` has a row for each record.
// Writes where each batch ends, and returns their number.
size_t cut_batches(const int64_t* lengths, size_t count, const Limits& limits, int64_t* ends);

}  // namespace headrace
