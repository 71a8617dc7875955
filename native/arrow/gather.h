// Copies chosen rows out of many Arrow record batches of one schema.
#pragma once

#include <optional>

#include "arrow/column.h"
#include "core/memory.h"

namespace headrace {

// A list level, or the values below the last one. A null list is empty, and a null value is zero or empty.
struct Gathered {
  std::optional<Array<int64_t>> offsets;  // of lists and strings
  std::optional<Array<uint8_t>> values;   // a byte for each bool; none for a list level
  std::optional<Array<uint8_t>> nulls;    // a byte for each entry, if any is null
};

class ArrowRows {
 public:
  struct Run {
    uint32_t batch;
    size_t start, count;
  };

  // A ref is an index into `batches` (high 32 bits) and a row. Throws std::out_of_range if one names no row.
  ArrowRows(const std::vector<const ArrowColumn*>& batches, const int64_t* refs, size_t count);

  size_t size() const { return count_; }

  // Copies a top-level column of `width` bytes a value. Returns whether any is null, and only then fills `nulls`.
  bool gather_flat(size_t column, size_t width, uint8_t* to, uint8_t* nulls);

  // `path` chooses a child of the batch, then of each struct on the way down. Returns the levels, outermost first.
  std::vector<Gathered> gather(const std::vector<size_t>& path);

 private:
  struct Row {
    uint32_t batch, row;
  };

  void plan_staging();
  const std::vector<Run>& runs();
  template <class T>
  void gather_scattered(const std::vector<const uint8_t*>& starts, uint8_t* to);

  std::vector<const ArrowColumn*> batches_;  // only those that have a chosen row
  std::vector<ArrowColumn::Range> spans_;    // from the first to the last of those in each
  Array<Row> rows_;                          // if the runs are too short to be worth following
  std::vector<Run> runs_;                    // with `rows_`, made only on demand
  Array<uint8_t> stage_;                     // holds one column's spans end to end, if they are short
  Array<uint32_t> staged_rows_;              // where `rows_` lie in it
  size_t count_;
};

}  // namespace headrace
