// Reads some columns of a row group into Arrow record batches of bounded size.
#pragma once

#include <atomic>
#include <deque>

#include "parquet/assemble.h"

namespace headrace::parquet {

// What the footer says of one leaf.
struct StoredLeaf {
  ColumnChunk chunk;
  size_t repeated = 0, defined = 0;  // the highest levels, which must be those that the Arrow schema implies
};

class GroupReader {
 public:
  // `schema` is a struct of the columns, and `stored` has an item for each of its leaves.
  GroupReader(ByteSource& source, const ArrowSchema& schema, const std::vector<StoredLeaf>& stored);

  // Decodes `rows` rows, or fewer if they take `slack` bytes more than twice what the last batch suggests. Threads that
  // call it at once share the leaves and then their pages, which needs a source that several can read.
  void fill(size_t rows, size_t slack);
  // Once every `fill` has returned: a struct of at least one row, and at most `rows`.
  std::shared_ptr<OwnedArray> take(size_t rows);

 private:
  struct Leaf {
    Leaf(ByteSource& source, const ColumnChunk& chunk, std::vector<Node> nodes, std::vector<size_t> indices);

    LeafReader reader;
    std::vector<Node> path;
    std::vector<size_t> places;  // of each node among its parent's children
    std::atomic<bool> filling = false;
  };

  void add_leaves(ByteSource& source, const ArrowSchema& parent, const Node& inside, std::vector<Node>& path,
                  std::vector<size_t>& places, const std::vector<StoredLeaf>& stored);

  std::deque<Leaf> leaves_;
  std::atomic<size_t> next_leaf_ = 0;
};

}  // namespace headrace::parquet
