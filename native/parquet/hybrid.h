// Parquet's hybrid of repeated and bit-packed runs, which holds levels, dictionary indices and booleans.
#pragma once

#include "core/memory.h"
#include "parquet/unhandled.h"

namespace headrace::parquet {

// Reads up to kPadding bytes past its data.
class Hybrid {
 public:
  Hybrid() = default;
  Hybrid(View data, size_t width) : data_(data), width_(width) { require(width <= 32); }
  // Over bits that are packed with no header.
  static Hybrid of_bits(View data);

  // Both decode the next `count` values, which must be below `limit`.
  void read(uint32_t* to, size_t count, size_t limit);
  void read(uint8_t* to, size_t count, size_t limit);
  // Passes over the next `count` values if they are one run of `value`.
  bool skip_run(uint32_t value, size_t count);
  // Passes over `count` values of one bit, and appends `first` plus the place of each that is 0.
  void find_zeros(size_t count, size_t first, Array<size_t>& places);

 private:
  // Calls `repeated(at, count)` or `packed(at, count)` for each run among the next values.
  template <class Repeated, class Packed>
  void each_run(size_t count, Repeated repeated, Packed packed);
  void start_run();
  uint32_t packed_at(size_t index) const;
  uint32_t unpack(uint32_t* to, size_t count) const;

  View data_;
  size_t width_ = 0;
  size_t left_ = 0;                  // values in this run
  uint32_t value_ = 0;               // of a repeated run
  const uint8_t* packed_ = nullptr;  // the start of a packed one
  size_t next_ = 0;                  // in it
};

}  // namespace headrace::parquet
