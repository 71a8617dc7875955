// Decodes several Examples side by side, one key at a time, if all list the same keys in the same order.
// Each key's pattern then stays in registers, no record waits on its own last length, and columns fill in order.
#pragma once

#include "example/values.h"

namespace headrace {

class Lockstep {
 public:
  static constexpr size_t kRows = 16;

  Lockstep(const ExampleDecoder& decoder, ValueWriter& writer) : decoder_(decoder), writer_(writer) {}

  // Expects the keys of this record, which must stay in memory, from now on. False if it does not suit.
  bool learn(View record);

  // Decodes kRows records from `first` on, but for deferred slots. If it returns false, nothing has changed that
  // decoding them one by one will not set right.
  bool read(const View* records, size_t first, size_t count);

  // What one of those records holds for a deferred slot; null if nothing.
  View value(uint32_t slot, size_t index) const { return values_[slot * kRows + index]; }

 private:
  // All that one key needs lies here, so a wide record is one walk through memory.
  struct Step {
    ScalarEntry entry;  // usable if the key holds a plain scalar
    uint32_t slot;
    size_t stride;
    uint8_t* column;
    View key;
    const uint8_t* learnt;  // the entry, in the record that was learnt
    size_t run = 0;         // if not 0: this step and those after it, so many in all, are floats taken as one
  };

  struct Cell {
    uint32_t offset;  // of a float, in its run
    uint32_t stride;
    uint8_t* column;
  };

  template <int kParts, bool kFloat, class Ops>
  bool read_scalars(Ops ops, const ScalarEntry& known, uint8_t* to, size_t stride);
  template <int kParts, class Ops>
  bool read_scalars(Ops ops, const Step& step, size_t first);
  void join_floats(View entries);
  template <class Ops>
  bool read_floats(Ops ops, const Step& step, const Cell* cells, size_t first);
  bool read_others(const Step& step, size_t first);

  const ExampleDecoder& decoder_;
  ValueWriter& writer_;
  std::vector<Step> steps_;
  std::vector<Cell> cells_;  // of all runs, in order
  const uint8_t* learnt_ = nullptr;
  std::vector<uint8_t> fixed_;  // for each byte of that record, all ones if it lies in a run and is not a value
  std::vector<View> values_;
  View rests_[kRows];       // of each record's entries
  uintptr_t ahead_[kRows];  // how far ahead each lane prefetches: as a rule, to the record that follows in it
};

}  // namespace headrace
