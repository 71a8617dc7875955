// Decodes chosen features of DataRecords into columns.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "datarecord/wire.h"
#include "datarecord/id_table.h"
#include "core/memory.h"
#include "core/numbers.h"

namespace headrace::datarecord {

// A sparse continuous feature gives its names to a field of byte strings, and its numbers to any other.
enum class Part : uint8_t { kValues, kIndices, kShape };

struct Selector {
  int64_t id = 0;
  unsigned kinds = ~0u;  // bit k is set if Kind k is read
  Part part = Part::kValues;
};

// One output. Several fields may read the same id.
struct Field {
  std::vector<Selector> selectors;  // the first that a record satisfies is used, at its last entry
  bool is_bytes = false;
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
  Array<int64_t> offsets;        // values in each record
  Array<uint8_t> present;
};

struct Decoded {
  std::vector<List> lists;    // one for each field that is not dense, in order
  std::vector<Fault> faults;  // at most one a row; if there is any, the columns hold rubbish
  std::vector<int64_t> unknown_ids;
};

// A continuous value or a sparse entry that is NaN counts as absent, except for a dense field with no fallback.
class Decoder {
 public:
  // With `watch`, ids that no field reads are reported.
  Decoder(std::vector<Field> fields, bool watch, size_t max_depth);

  const std::vector<Field>& fields() const { return fields_; }

  // Without `all_faults` it stops at the first.
  Decoded decode(const View* records, size_t count, uint8_t* const* columns, bool all_faults) const;

 private:
  friend class DecoderRun;

  struct Use {
    uint32_t field;
    uint32_t selector;
    unsigned kinds;
  };
  struct Uses {
    uint32_t first = 0, stop = 0;
  };

  std::vector<Field> fields_;
  bool watch_;
  size_t max_depth_;
  std::vector<Use> uses_;  // grouped by id
  IdTable<Uses> uses_of_;
};

}  // namespace headrace::datarecord
