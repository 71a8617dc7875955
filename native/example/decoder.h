// Decodes Examples and SequenceExamples straight into columns.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/memory.h"
#include "core/numbers.h"
#include "core/records.h"
#include "example/key_table.h"
#include "example/scalar.h"
#include "example/wire.h"

namespace headrace {

// One stored feature, and where its values go. Several fields may read the same key.
struct Field {
  std::string key;
  bool steps = false;  // a SequenceExample's feature list
  Kind kind = Kind::kInt64;
  bool takes_integers = false;  // a float field that also accepts integers which it holds exactly
  Number type = Number::kInt64;

  // A dense field has exactly `count` numbers in each record, and writes them into a row of a column.
  // Any other field (column -1) gives a List.
  int column = -1;
  size_t count = 0;
  size_t offset = 0;                    // bytes into the row
  size_t stride = 0;                    // bytes in the row
  std::optional<std::string> fallback;  // the bytes for a record without the feature
};

struct List {
  Array<uint8_t> values;
  Array<int64_t> value_offsets;  // into `values`, for byte strings
  Array<int64_t> offsets;        // values in each record, or in each step
  Array<int64_t> step_offsets;   // steps in each record
  Array<uint8_t> present;        // for each record: whether it has the feature, with a kind
};

enum class FaultKind { kMalformed, kMissing, kWrongKind, kWrongCount, kInexact };

struct Fault {
  FaultKind kind;
  size_t row;
  int field;      // -1 for the record as a whole
  int64_t found;  // the kind, count or value
};

struct Decoded {
  std::vector<List> lists;    // one for each field that is not dense, in order
  std::vector<Fault> faults;  // at most one a row; if there is any, the columns hold rubbish
  std::vector<std::string> unknown_keys;
};

class ExampleDecoder {
 public:
  // With `watch`, keys that no field reads are reported.
  ExampleDecoder(std::vector<Field> fields, bool watch);

  const std::vector<Field>& fields() const { return fields_; }

  // Records are padded like a Block. Without `all_faults` it stops soon after the first.
  Decoded decode(RecordViews&& records, uint8_t* const* columns, bool all_faults) const;

 private:
  friend class ExampleRun;
  friend class Lockstep;
  friend class Unordered;

  // The fields that read one key. Slot 0 stands for every other key.
  struct Slot {
    std::vector<int> fields;
    bool deferred = false;  // decoded once the record's last entry for the key is known
    bool required = false;
    std::string absent_entry;  // for a scalar: a padded entry that holds its fallback, or else one that matches nothing
  };

  // A bucket of `feature_keys_`. If it holds no scalar, its hash is one that falls in another bucket.
  struct ScalarBucket {
    uint64_t hash;
    size_t slot;
  };

  void index_scalars();

  std::vector<Field> fields_;
  bool watch_;
  bool reads_steps_ = false;
  KeyTable feature_keys_, step_keys_;
  size_t feature_slots_ = 0;  // slots 1 to this are features; feature lists follow
  std::vector<Slot> slots_;
  std::vector<ScalarEntry> scalars_;  // by slot
  std::vector<ScalarBucket> scalar_buckets_;
  size_t scalar_count_ = 0;
  std::vector<uint32_t> deferred_;  // slots
  size_t required_ = 0;             // slots that are not deferred and have no fallback
};

}  // namespace headrace
