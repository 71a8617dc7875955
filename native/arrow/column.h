// Arrow arrays, as handed over through the Arrow C data interface.
#pragma once

#include <vector>

#include "core/bytes.h"

// The interface fixes these two layouts, and asks each library to declare them itself.
struct ArrowSchema {
  const char *format, *name, *metadata;
  int64_t flags, n_children;
  ArrowSchema** children;
  ArrowSchema* dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  int64_t length, null_count, offset, n_buffers, n_children;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

namespace headrace {

// How the arrays of one type lie in memory.
struct ArrowLayout {
  enum class Kind : uint8_t { kNull, kBits, kFixed, kStrings, kLists, kStruct, kDictionary };
  enum class Lengths : uint8_t { kEqual, kOffsets, kViews };

  ArrowLayout() = default;
  // Throws std::invalid_argument for unions and run ends, which Parquet cannot store.
  explicit ArrowLayout(const ArrowSchema& schema);

  Kind kind = Kind::kNull;
  Lengths lengths = Lengths::kEqual;
  size_t width = 0;  // bytes of a value, an offset or an index; the length of each string or list if they are equal
  bool nullable = false;
};

// Borrows an array's memory. Rows count from the array's own start, and every offset is checked as it is followed.
struct ArrowColumn : ArrowLayout {
  struct Range {
    size_t start, stop;
  };

  ArrowColumn(const ArrowSchema& schema, const ArrowArray& array);

  bool is_null(size_t row) const { return validity && !bit(validity, row); }
  bool bit(const uint8_t* bits, size_t row) const { return bits[(offset + row) >> 3] >> ((offset + row) & 7) & 1; }
  const uint8_t* value(size_t row) const { return data + (offset + row) * width; }
  Range items(size_t row) const;   // of a list, in children[0]
  size_t entry(size_t row) const;  // of a dictionary, in children[0]
  View string(size_t row) const;

  // Writes the running total of the rows' sizes in bytes, from 0: one more value than there are rows.
  void add_up_sizes(int64_t* totals) const;

  size_t length = 0, offset = 0;
  const uint8_t* validity = nullptr;  // null if no row is
  const uint8_t* data = nullptr;
  std::vector<View> buffers;            // that strings lie in
  const uint8_t* view_sizes = nullptr;  // of list views
  std::vector<ArrowColumn> children;

 private:
  size_t integer(const uint8_t* from, size_t row) const;
  bool has_equal_sizes() const;
  size_t size_of(Range rows) const;
};

}  // namespace headrace
