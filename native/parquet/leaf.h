// Decodes one column chunk, some rows at a time, into levels and values.
#pragma once

#include "parquet/hybrid.h"
#include "parquet/pages.h"

namespace headrace::parquet {

enum class ValueKind : uint8_t { kFixed, kBoolean, kString };

// A leaf's rows as Parquet thinks of them: an entry for each value, each null and each empty list.
struct Entries {
  size_t rows = 0, count = 0;
  Array<size_t> starts;        // each row's first entry, if the leaf lies in a list
  Array<uint8_t> repetitions;  // if it lies in more than one
  Array<uint8_t> definitions;  // empty if every entry is a value
  Array<uint8_t> values;       // of the entries that have one: a byte for a boolean, and for a string its length
  Array<uint8_t> text;         // the strings, end to end

  size_t bytes() const { return values.size() + text.size() + definitions.size() + repetitions.size(); }
  size_t count_defined(size_t first, size_t stop, uint8_t level) const;  // at least to `level`
};

class LeafReader {
 public:
  LeafReader(ByteSource& source, const ColumnChunk& chunk, ValueKind kind, uint8_t repeated, uint8_t defined);

  // Decodes until it holds `rows` rows, or all that are left. It stops early, but with a row, once they take `slack`
  // bytes more than twice what the rows last taken suggest.
  void fill(size_t rows, size_t slack);
  // The rows that it holds whole.
  size_t rows() const;
  Entries take(size_t rows);

  // For other threads, during a `fill`. See Pages.
  bool work_ahead() { return pages_.work_ahead(); }

  size_t width() const { return width_; }

 private:
  void turn_page();
  void adopt_dictionary(Page page);
  void read_repetitions(size_t count);
  size_t read_definitions(size_t count);  // returns how many are values
  void read_values(size_t count);
  void look_up(size_t count, uint8_t* to);
  void add_string(View string, uint8_t* length);

  Pages pages_;
  const ValueKind kind_;
  const uint8_t repeated_, defined_;      // the highest levels
  const size_t width_;                    // of each of Entries::values
  size_t unread_;                         // entries
  double row_values_ = 0, row_text_ = 0;  // the mean bytes of the rows last taken
  Entries held_;

  Page dictionary_;
  std::vector<View> dictionary_strings_;
  size_t longest_in_dictionary_ = 0;

  Page page_;
  size_t left_in_page_ = 0, entry_bytes_ = 1;  // about what one entry of it adds
  Hybrid repetitions_, definitions_, coded_;
};

}  // namespace headrace::parquet
