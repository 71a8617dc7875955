// Decodes several Examples side by side, whatever keys each has and in whatever order.
// It first only notes where each record's entry for each key lies, and then reads one key at a time, as Lockstep does.
#pragma once

#include "example/lanes.h"
#include "example/values.h"

namespace headrace {

class Unordered {
 public:
  Unordered(const ExampleDecoder& decoder, ValueWriter& writer) : decoder_(decoder), writer_(writer) {}

  // As for Lockstep.
  bool read(const View* records, size_t first);
  View value(uint32_t slot, size_t lane) const { return values_[slot * kLanes + lane]; }

 private:
  bool locate(View record, View following, size_t lane);
  const uint8_t* locate_slowly(View entries, size_t lane);
  bool read_located(size_t first);

  const ExampleDecoder& decoder_;
  ValueWriter& writer_;
  // By slot and lane.
  std::vector<const uint8_t*> entries_;  // of scalars
  std::vector<const uint8_t*> absent_;   // what stands there if the record lacks the key
  std::vector<View> values_;             // of all else, or null
  size_t located_ = 0;                   // scalars
};

}  // namespace headrace
