// Decodes several Examples side by side, one key at a time, if all list the same keys in the same order.
// Each key's pattern then stays in registers, no record waits on its own last length, and columns fill in order.
#pragma once

#include "example/lanes.h"
#include "example/values.h"

namespace headrace {

class Lockstep {
 public:
  Lockstep(const ExampleDecoder& decoder, ValueWriter& writer) : decoder_(decoder), writer_(writer) {}

  // Expects the keys of this record, which must stay in memory, from now on. False if it does not suit.
  bool learn(View record);

  // Decodes kLanes of `records`, which come from RecordViews, as the rows from `first` on, but for deferred slots.
  // If it returns false, nothing has changed that decoding them one by one will not set right.
  bool read(const View* records, size_t first);

  // What one of those records holds for a deferred slot; null if nothing.
  View value(uint32_t slot, size_t index) const { return values_[slot * kLanes + index]; }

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
    View vector = {};       // if not empty: the floats that end the entry, which are its field's whole value
  };

  struct Cell {
    uint32_t offset;  // of a float, in its run
    uint32_t stride;
    uint8_t* column;
  };

  template <bool kShort, class Ops>
  bool read_round(Ops ops, const View* records, size_t first);
  void join_floats(View entries);
  bool read_floats(const Step& step, const Cell* cells, size_t first);
  void learn_vector(Step& step, View value);
  template <class Ops>
  bool read_vectors(Ops ops, const Step& step, size_t first);
  bool read_others(const Step& step, const View* following, size_t first);

  const ExampleDecoder& decoder_;
  ValueWriter& writer_;
  std::vector<Step> steps_;
  std::vector<const Field*> absent_;  // dense fields that the records lack
  const Step* first_list_ = nullptr;  // the first step that reads values of any length
  std::vector<Cell> cells_;           // of all runs, in order
  const uint8_t* learnt_ = nullptr;
  bool short_ = false;          // that record is
  std::vector<uint8_t> fixed_;  // for each byte of that record, all ones if it lies in a run and is not a value
  std::vector<View> values_;
  View rests_[kLanes];         // of each record's entries
  size_t ahead_[kLanes] = {};  // how far ahead each lane prefetches: as a rule, to a record that follows in it
};

}  // namespace headrace
