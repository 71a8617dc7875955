// From a leaf's levels and values to the Arrow arrays on the way down to it.
#pragma once

#include <memory>

#include "arrow/column.h"
#include "parquet/leaf.h"

namespace headrace::parquet {

// One array of the schema, in terms of the levels of the leaves below it.
struct Node {
  ArrowLayout layout;
  uint8_t repeated = 0;  // the lists around it. An entry that repeats a deeper one stays in the same slot.
  uint8_t present = 0;   // an entry has a slot here if it is defined at least so far
  uint8_t valid = 0;     // and the slot is not null if so far. A list holds something if further.
};

// An Arrow array that owns its buffers, and shares them with each copy that is exported.
struct OwnedArray {
  size_t length = 0, null_count = 0;
  std::vector<Block> buffers;
  std::vector<std::shared_ptr<OwnedArray>> children;
};

void export_array(std::shared_ptr<OwnedArray> array, ArrowArray& to);

// An array for each node of `path`, which runs from a top-level column to the leaf, with no children yet.
std::vector<OwnedArray> assemble(const std::vector<Node>& path, Entries entries, size_t width);

}  // namespace headrace::parquet
