#include "parquet/group.h"

#include <algorithm>

namespace headrace::parquet {
namespace {

using Kind = ArrowLayout::Kind;
using Lengths = ArrowLayout::Lengths;

constexpr size_t kDeepest = 100;  // so that levels fit a byte

ValueKind value_kind(const ArrowLayout& layout) {
  if (layout.kind == Kind::kBits) return ValueKind::kBoolean;
  require(layout.kind == Kind::kFixed || layout.kind == Kind::kStrings);
  return layout.lengths == Lengths::kEqual ? ValueKind::kFixed : ValueKind::kString;
}

}  // namespace

GroupReader::Leaf::Leaf(ByteSource& source, const ColumnChunk& chunk, std::vector<Node> nodes,
                        std::vector<size_t> indices)
    : reader(source, chunk, value_kind(nodes.back().layout), nodes.back().repeated, nodes.back().valid),
      path(std::move(nodes)),
      places(std::move(indices)) {}

GroupReader::GroupReader(ByteSource& source, const ArrowSchema& schema, const std::vector<StoredLeaf>& stored) {
  std::vector<Node> path;
  std::vector<size_t> places;
  add_leaves(source, schema, Node(), path, places, stored);
  require(leaves_.size() == stored.size());
}

// `inside` has the levels of a required child of `parent`.
void GroupReader::add_leaves(ByteSource& source, const ArrowSchema& parent, const Node& inside, std::vector<Node>& path,
                             std::vector<size_t>& places, const std::vector<StoredLeaf>& stored) {
  require(parent.n_children > 0 && path.size() < kDeepest);
  for (size_t place = 0; place < static_cast<size_t>(parent.n_children); ++place) {
    const ArrowSchema& field = *parent.children[place];
    Node node = inside;
    node.layout = ArrowLayout(field);
    node.valid += node.layout.nullable;
    require(!field.dictionary);
    path.push_back(node), places.push_back(place);
    if (node.layout.kind == Kind::kStruct) {
      add_leaves(source, field, node, path, places, stored);
    } else if (node.layout.kind == Kind::kLists) {
      require(node.layout.lengths != Lengths::kViews && field.n_children == 1);
      ++node.repeated, node.present = ++node.valid;
      add_leaves(source, field, node, path, places, stored);
    } else {
      require(leaves_.size() < stored.size());
      const StoredLeaf& leaf = stored[leaves_.size()];
      require(leaf.repeated == node.repeated && leaf.defined == node.valid);
      leaves_.emplace_back(source, leaf.chunk, path, places);
    }
    path.pop_back(), places.pop_back();
  }
}

void GroupReader::fill(size_t rows, size_t slack) {
  for (size_t index; (index = next_leaf_++) < leaves_.size();) {
    Leaf& leaf = leaves_[index];
    leaf.filling = true;
    leaf.reader.fill(rows, slack / leaves_.size());
    leaf.filling = false;
  }
  for (Leaf& leaf : leaves_) {
    while (leaf.filling && leaf.reader.work_ahead()) continue;
  }
}

std::shared_ptr<OwnedArray> GroupReader::take(size_t rows) {
  next_leaf_ = 0;
  for (const Leaf& leaf : leaves_) rows = std::min(rows, leaf.reader.rows());
  require(rows);
  const auto batch = std::make_shared<OwnedArray>();
  batch->length = rows;
  batch->buffers.emplace_back();
  for (Leaf& leaf : leaves_) {
    std::vector<OwnedArray> arrays = assemble(leaf.path, leaf.reader.take(rows), leaf.reader.width());
    // The leaves of a struct each describe the arrays above them. The first one's are kept.
    OwnedArray* parent = batch.get();
    for (size_t depth = 0; depth < arrays.size(); ++depth) {
      const size_t place = leaf.places[depth], length = arrays[depth].length;
      if (place == parent->children.size()) {
        parent->children.push_back(std::make_shared<OwnedArray>(std::move(arrays[depth])));
      }
      require(length == parent->children[0]->length);
      parent = parent->children[place].get();
    }
  }
  return batch;
}

}  // namespace headrace::parquet
