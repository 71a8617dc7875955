#include "parquet/assemble.h"

#include <algorithm>

namespace headrace::parquet {
namespace {

using Kind = ArrowLayout::Kind;
using Lengths = ArrowLayout::Lengths;

// `bits` holds a 0 or a 1 in each byte.
Block pack_bits(const uint8_t* bits, size_t count) {
  Block packed(count / 8 + 1);
  for (size_t at = 0; at < count; at += 8) {
    const uint64_t bytes = load<uint64_t>(bits + at) & 0x0101010101010101;
    packed.data()[at / 8] = static_cast<uint8_t>(bytes * 0x0102040810204080 >> 56);
  }
  return packed;
}

// Where each slot of a list or a string ends, as Arrow wants it.
class Offsets {
 public:
  Offsets(const ArrowLayout& layout, size_t slots) : layout_(layout), ends_((slots + 1) * sizeof(int64_t)) { add(0); }

  void add(size_t end) {
    if (layout_.lengths == Lengths::kEqual) {
      require(end == count_ * layout_.width);  // Parquet stores no items for a null one, and Arrow needs them
    } else if (layout_.width == sizeof(int32_t)) {
      require(end <= INT32_MAX);
      store(ends_.data() + count_ * sizeof(int32_t), static_cast<int32_t>(end));
    } else {
      store(ends_.data() + count_ * sizeof(int64_t), static_cast<int64_t>(end));
    }
    ++count_;
  }

  void move_to(OwnedArray& array) {
    if (layout_.lengths != Lengths::kEqual) array.buffers.push_back(std::move(ends_));
  }

 private:
  const ArrowLayout layout_;
  Block ends_;
  size_t count_ = 0;
};

// `valid` says which of `slots` take the next of `values`. The others become 0.
template <class T>
void spread_as(const uint8_t* values, const uint8_t* valid, size_t slots, uint8_t* to) {
  for (size_t slot = 0; slot < slots; ++slot) {
    store(to + slot * sizeof(T), static_cast<T>(load<T>(values) & -T{valid[slot]}));
    values += valid[slot] * sizeof(T);
  }
}

Block spread(const Block& values, const Array<uint8_t>& valid, size_t width) {
  Block slots(valid.size() * width);
  if (width == 1 || width == 4 || width == 8) {
    const auto as = width == 1 ? spread_as<uint8_t> : width == 4 ? spread_as<uint32_t> : spread_as<uint64_t>;
    as(values.data(), valid.data(), valid.size(), slots.data());
    return slots;
  }
  std::memset(slots.data(), 0, valid.size() * width);
  for (size_t slot = 0, next = 0; slot < valid.size(); ++slot) {
    if (valid[slot]) std::memcpy(slots.data() + slot * width, values.data() + next++ * width, width);
  }
  return slots;
}

// Parquet stores the small integers in four bytes.
template <class T>
Block narrowed(const Block& values, size_t count) {
  Block narrow(count * sizeof(T));
  std::transform(reinterpret_cast<const uint32_t*>(values.data()),
                 reinterpret_cast<const uint32_t*>(values.data()) + count, reinterpret_cast<T*>(narrow.data()),
                 [](uint32_t value) { return static_cast<T>(value); });
  return narrow;
}

void add_views(const Block& lengths, Array<uint8_t>& text, OwnedArray& array) {
  constexpr size_t kViewSize = 16, kLongestInline = 12;
  require(text.size() <= INT32_MAX);
  Block views(array.length * kViewSize), sizes(sizeof(int64_t));
  std::memset(views.data(), 0, array.length * kViewSize);
  store(sizes.data(), static_cast<int64_t>(text.size()));
  Block bytes = text.release();
  for (uint32_t slot = 0, start = 0; slot < array.length; ++slot) {
    uint8_t* const view = views.data() + slot * kViewSize;
    const uint32_t length = load<uint32_t>(lengths.data() + slot * sizeof(uint32_t));
    store(view, length);
    std::memcpy(view + 4, bytes.data() + start, length <= kLongestInline ? length : 4);
    if (length > kLongestInline) store(view + 12, start);
    start += length;
  }
  for (Block* each : {&views, &bytes, &sizes}) array.buffers.push_back(std::move(*each));
}

class Assembler {
 public:
  Assembler(Entries entries, const Node& leaf) : entries_(std::move(entries)), deepest_(leaf.repeated) {}

  OwnedArray build(const Node& node, size_t width) {
    OwnedArray array;
    array.length = count_slots(node.repeated, node.present);
    const Array<uint8_t> valid = validity(node, array.length);
    // A required field of a null struct has no value, yet is not null itself.
    if (node.layout.nullable)
      array.null_count = static_cast<size_t>(std::count(valid.data(), valid.data() + valid.size(), 0));
    array.buffers.push_back(array.null_count ? pack_bits(valid.data(), valid.size()) : Block());
    if (node.layout.kind == Kind::kLists) {
      add_lists(node, array);
    } else if (node.layout.kind != Kind::kStruct) {
      Block values = entries_.values.release();
      add_values(node.layout, valid.size() ? spread(values, valid, width) : std::move(values), width, array);
    }
    return array;
  }

 private:
  bool reaches(size_t entry, uint8_t level) const {
    return !entries_.definitions.size() || entries_.definitions[entry] >= level;
  }

  // Calls `visit` with the first entry of each slot of the arrays that lie in `repeated` lists.
  template <class Visit>
  void each_slot(uint8_t repeated, uint8_t present, Visit visit) const {
    if (!repeated && deepest_) return void(std::for_each_n(entries_.starts.data(), entries_.rows, visit));
    for (size_t entry = 0; entry < entries_.count; ++entry) {
      if (starts_slot(entry, repeated, present)) visit(entry);
    }
  }

  bool starts_slot(size_t entry, uint8_t repeated, uint8_t present) const {
    return reaches(entry, present) && (repeated == deepest_ || entries_.repetitions[entry] <= repeated);
  }

  size_t count_slots(uint8_t repeated, uint8_t present) const {
    if (!repeated) return entries_.rows;
    if (repeated == deepest_) return entries_.count_defined(0, entries_.count, present);
    size_t count = 0;
    each_slot(repeated, present, [&](size_t) { ++count; });
    return count;
  }

  // A byte for each slot, or nothing if it is plain that all are valid.
  Array<uint8_t> validity(const Node& node, size_t slots) const {
    Array<uint8_t> valid;
    if (!entries_.definitions.size() || node.valid == node.present) return valid;
    if (node.repeated == deepest_ && entries_.count_defined(0, entries_.count, node.valid) == slots) return valid;
    const uint8_t* const levels = entries_.definitions.data();
    const auto is_valid = [least = node.valid](uint8_t level) { return level >= least; };
    uint8_t* to = valid.room(slots);
    valid.advance(slots);
    if (slots == entries_.count) {
      std::transform(levels, levels + slots, to, is_valid);
    } else {
      each_slot(node.repeated, node.present, [&](size_t entry) { *to++ = is_valid(levels[entry]); });
    }
    return valid;
  }

  void add_lists(const Node& node, OwnedArray& array) const {
    const uint8_t inner = node.repeated + 1, filled = node.valid + 1;
    Offsets offsets(node.layout, array.length);
    size_t items = 0;
    if (deepest_ == 1) {
      for (size_t row = 0; row < entries_.rows; ++row) {
        const size_t first = entries_.starts[row];
        const size_t stop = row + 1 < entries_.rows ? entries_.starts[row + 1] : entries_.count;
        offsets.add(items += reaches(first, filled) ? stop - first : 0);
      }
    } else {
      size_t slots = 0;
      for (size_t entry = 0; entry < entries_.count; ++entry) {
        if (starts_slot(entry, node.repeated, node.present) && slots++) offsets.add(items);
        items += starts_slot(entry, inner, filled);
      }
      if (slots) offsets.add(items);
    }
    require(items == count_slots(inner, filled) && (array.length || !items));
    offsets.move_to(array);
  }

  void add_values(const ArrowLayout& layout, Block values, size_t width, OwnedArray& array) {
    if (layout.kind == Kind::kBits) {
      values = pack_bits(values.data(), array.length);
    } else if (layout.lengths == Lengths::kViews) {
      return add_views(values, entries_.text, array);
    } else if (layout.lengths == Lengths::kOffsets) {
      Offsets offsets(layout, array.length);
      for (size_t slot = 0, end = 0; slot < array.length; ++slot) {
        offsets.add(end += load<uint32_t>(values.data() + slot * sizeof(uint32_t)));
      }
      offsets.move_to(array);
      values = entries_.text.release();
    } else if (layout.width != width) {
      require(width == sizeof(uint32_t) && (layout.width == 1 || layout.width == 2));
      values = (layout.width == 1 ? narrowed<uint8_t> : narrowed<uint16_t>)(values, array.length);
    }
    array.buffers.push_back(std::move(values));
  }

  Entries entries_;
  const uint8_t deepest_;
};

struct Exported {
  std::shared_ptr<OwnedArray> array;
  std::vector<const void*> buffers;
  std::vector<ArrowArray> children;
  std::vector<ArrowArray*> pointers;

  ~Exported() {
    for (ArrowArray& child : children) {
      if (child.release) child.release(&child);
    }
  }
};

}  // namespace

void export_array(std::shared_ptr<OwnedArray> array, ArrowArray& to) {
  auto held = std::make_unique<Exported>();
  for (const Block& buffer : array->buffers) held->buffers.push_back(buffer.data());
  held->children.resize(array->children.size());
  for (size_t index = 0; index < array->children.size(); ++index) {
    export_array(array->children[index], held->children[index]);
    held->pointers.push_back(&held->children[index]);
  }
  to = {};
  to.length = static_cast<int64_t>(array->length), to.null_count = static_cast<int64_t>(array->null_count);
  to.n_buffers = static_cast<int64_t>(held->buffers.size()), to.buffers = held->buffers.data();
  to.n_children = static_cast<int64_t>(held->pointers.size()), to.children = held->pointers.data();
  held->array = std::move(array);
  to.private_data = held.release();
  to.release = [](ArrowArray* self) {
    delete static_cast<Exported*>(self->private_data);
    self->release = nullptr;
  };
}

std::vector<OwnedArray> assemble(const std::vector<Node>& path, Entries entries, size_t width) {
  Assembler assembler(std::move(entries), path.back());
  std::vector<OwnedArray> arrays;
  for (const Node& node : path) arrays.push_back(assembler.build(node, width));
  return arrays;
}

}  // namespace headrace::parquet
