#include "block/scanner.h"

#include <algorithm>
#include <stdexcept>

namespace headrace {
namespace {

constexpr int64_t kMarker = sizeof kBlockMarker, kFrame = kMarker + 4;
constexpr uint8_t kVersionTag = 0x08, kClassTag = 0x12, kRecordTag = 0x1a;
constexpr size_t kLongestVarint = 10, kLongestClassName = 64 << 10;
constexpr int64_t kLongestHop = 256 << 10;           // larger blocks are crossed record by record, so they can be cut
constexpr int64_t kRepairReach = int64_t{64} << 20;  // how far ahead the end of a damaged block is looked at
constexpr size_t kSearchStep = 64 << 10;

bool agrees_with_marker(View data) {
  return data.empty() || std::memcmp(data.begin, kBlockMarker, std::min<size_t>(data.size(), kMarker)) == 0;
}

void append_varint(uint64_t value, Array<uint8_t>& to) {
  for (; value >= 0x80; value >>= 7) to.push(static_cast<uint8_t>(value | 0x80));
  to.push(static_cast<uint8_t>(value));
}

void append_field(uint8_t tag, View body, Array<uint8_t>& to) {
  to.push(tag);
  append_varint(body.size(), to);
  std::copy(body.begin, body.end, to.room(body.size()));
  to.advance(body.size());
}

}  // namespace

struct BlockScanner::Step {
  enum { kMoved, kRecord, kDamage } what = kMoved;
  BlockFault fault{};
  int64_t data = 0;  // where the record's own bytes start
};

// Up to `size` bytes: fewer only at the end of the data. The view lasts until the next call.
inline View BlockScanner::peek(int64_t position, size_t size) {
  if (HR_UNLIKELY(position < base_ || static_cast<size_t>(position - base_) + size > filled_)) fetch(position, size);
  const size_t at = std::min(static_cast<size_t>(position - base_), filled_);
  return {buffer_.data() + at, buffer_.data() + std::min(at + size, filled_)};
}

// The buffer grows only as bytes arrive, so a false length costs no memory.
void BlockScanner::fetch(int64_t position, size_t size) {
  if (hopping_) {
    base_ = position;
    filled_ = 0;
    exhausted_ = false;
  }
  const size_t needed = static_cast<size_t>(position - base_) + size;
  while (filled_ < needed && !exhausted_) {
    const int64_t from = base_ + static_cast<int64_t>(filled_);
    size_t wanted = std::min(needed - filled_ + options_.page,
                             static_cast<size_t>(std::max<int64_t>(options_.file_size - from, 0)));
    if (options_.file_size == BlockOptions::kStream) wanted = std::min(wanted, std::max<size_t>(filled_, 2 << 20));
    if (filled_ + wanted > buffer_.capacity()) buffer_.grow(filled_ + wanted + (filled_ + wanted) / 8, filled_);
    const size_t got = wanted ? source_.read(from, buffer_.data() + filled_, wanted) : 0;
    filled_ += got;
    exhausted_ = got < wanted || wanted == 0;
  }
}

// Reads all that lies between a marker and the first record. The marker itself is not checked.
bool BlockScanner::read_header(int64_t position, BlockPlace& inside, BlockFault& fault) {
  const auto fail = [&](BlockFault found) { return fault = found, false; };
  View head = peek(position, kFrame + 2 * (1 + kLongestVarint));
  if (head.size() < kFrame) return fail(BlockFault::kTruncated);
  const int64_t length = load<int32_t>(head.begin + kMarker);
  if (length < 0) return fail(BlockFault::kBadLength);
  inside = {position + kFrame, position + kFrame + length};
  if (length == 0) return true;

  View body{head.begin + kFrame, head.begin + std::min<int64_t>(kFrame + length, static_cast<int64_t>(head.size()))};
  const bool cut = static_cast<int64_t>(body.size()) < std::min<int64_t>(length, 2 * (1 + kLongestVarint));
  uint64_t version, name;
  if (body.empty() || *body.begin++ != kVersionTag || !take_varint(body, version) || body.empty() ||
      *body.begin++ != kClassTag || !take_varint(body, name) || name > kLongestClassName) {
    return fail(cut && body.empty() ? BlockFault::kTruncated : BlockFault::kBadHeader);
  }
  if (version != 1) return fail(BlockFault::kBadVersion);
  inside.position = position + (body.begin - head.begin) + static_cast<int64_t>(name);
  if (inside.position > inside.block_end) return fail(BlockFault::kBadLength);
  return !peek(inside.position - 1, 1).empty() || fail(BlockFault::kTruncated);
}

bool BlockScanner::starts_block(int64_t position) {
  BlockPlace inside;
  BlockFault fault;
  return agrees_with_marker(peek(position, kMarker)) && read_header(position, inside, fault);
}

// Whether what stands here confirms a block's length: the next marker, or the end of the data.
bool BlockScanner::closes_block(int64_t position) {
  if (position > options_.file_size || position - place_.position > kRepairReach) return false;
  const View around = peek(position - 1, 1 + kMarker);
  return !around.empty() && agrees_with_marker({around.begin + 1, around.end});
}

// A confirmed length is preferred to a search, which could stop at a block that a record embeds.
BlockScanner::Step BlockScanner::recover(BlockFault fault, int64_t block_end) {
  if (block_end > place_.position && closes_block(block_end)) {
    place_ = {block_end, block_end};
  } else {
    place_.block_end = BlockPlace::kSearching;
  }
  return {Step::kDamage, fault};
}

BlockScanner::Step BlockScanner::search() {
  const View data = peek(place_.position, kSearchStep + kMarker - 1);
  const uint8_t* const found = std::search(data.begin, data.end, kBlockMarker, kBlockMarker + kMarker);
  if (found != data.end) {
    const int64_t position = place_.position + (found - data.begin);
    place_ = starts_block(position) ? BlockPlace{position, position} : BlockPlace{position + 1, BlockPlace::kSearching};
  } else {
    ended_ = data.size() < kSearchStep + kMarker - 1;
    place_.position += static_cast<int64_t>(ended_ ? data.size() : kSearchStep);
  }
  return {};
}

BlockScanner::Step BlockScanner::enter_block() {
  const View marker = peek(place_.position, kMarker);
  if (marker.empty()) return ended_ = true, Step{};
  const bool marked = agrees_with_marker(marker);
  BlockPlace inside;
  BlockFault fault;
  const bool sound = read_header(place_.position, inside, fault);
  if (!marked) return recover(BlockFault::kNoMarker, sound ? inside.block_end : 0);
  if (!sound) return recover(fault, inside.block_end);
  place_ = inside;
  return {};
}

inline BlockScanner::Step BlockScanner::take_record() {
  const auto [position, block_end] = place_;
  const View head = peek(position, 1 + kLongestVarint);
  if (HR_UNLIKELY(head.empty())) return recover(BlockFault::kTruncated, 0);
  if (HR_UNLIKELY(*head.begin != kRecordTag)) {
    return recover(starts_block(position) ? BlockFault::kBadLength : BlockFault::kBadRecord, block_end);
  }
  View rest{head.begin + 1, head.end};
  uint64_t size;
  if (HR_UNLIKELY(!take_varint(rest, size))) {
    return recover(head.size() <= kLongestVarint ? BlockFault::kTruncated : BlockFault::kBadRecord, block_end);
  }
  const int64_t data = position + (rest.begin - head.begin);
  if (HR_UNLIKELY(data > block_end || size > static_cast<uint64_t>(block_end - data))) {
    return recover(BlockFault::kBadRecord, block_end);
  }
  const int64_t end = data + static_cast<int64_t>(size);
  if (HR_UNLIKELY(end > options_.file_size)) return recover(BlockFault::kTruncated, 0);
  if (HR_UNLIKELY(size > options_.max_record && !hopping_)) {
    place_.position = end;
    return {Step::kDamage, BlockFault::kTooLarge};
  }
  const View edge = peek(end - 1, 2);
  if (HR_UNLIKELY(edge.empty())) return recover(BlockFault::kTruncated, 0);
  // With no checksum, what follows a record is the only sign that bytes were lost or added inside it.
  if (HR_UNLIKELY(edge.size() == 2 && edge.begin[1] != kRecordTag && end < block_end &&
                  !agrees_with_marker(peek(end, kMarker)))) {
    return recover(BlockFault::kBadRecord, block_end);
  }
  place_.position = end;
  return {Step::kRecord, {}, data};
}

inline BlockScanner::Step BlockScanner::step() {
  if (HR_LIKELY(place_.position < place_.block_end)) return take_record();
  return place_.position == place_.block_end ? enter_block() : search();
}

void BlockScanner::scan(int64_t start, int64_t stop, Records& records, std::vector<BlockDamage>& damage) {
  if (stop > place_.position) peek(place_.position, static_cast<size_t>(stop - place_.position));
  // A file that ends too soon is damaged at its very end, which belongs to the last range.
  if (stop >= options_.file_size) stop = INT64_MAX;
  struct Found {
    int64_t position, data, end;
  };
  Array<Found> found;
  while (place_.position < stop && !ended_) {
    const int64_t position = place_.position;
    const Step taken = step();
    if (taken.what == Step::kMoved || position < start) continue;
    if (HR_LIKELY(taken.what == Step::kRecord)) {
      found.push({position, taken.data, place_.position});
    } else {
      damage.push_back({taken.fault, options_.shard, position});
      ended_ = !options_.skip_damage || taken.fault == BlockFault::kTooLarge;
    }
  }

  if (found.size()) buffer_.trim(filled_);  // a short stream fills little of it
  const uint8_t* const data = buffer_.data();
  for (size_t i = 0; i < found.size(); ++i) {
    records.add({data + (found[i].data - base_), data + (found[i].end - base_)}, options_.shard, found[i].position);
  }
  const size_t used = std::min(static_cast<size_t>(place_.position - base_), filled_);
  Block rest(filled_ - used);
  std::copy(data + used, data + filled_, rest.data());
  std::swap(buffer_, rest);
  if (found.size()) records.blocks.push_back(std::move(rest));
  base_ += static_cast<int64_t>(used);
  filled_ -= used;
}

BlockPlace BlockScanner::hop(int64_t stop, int64_t spacing, std::vector<BlockPlace>& index) {
  hopping_ = true;
  BlockPlace before = place_;
  for (int64_t listed = place_.position; place_.position < stop && !ended_;) {
    const int64_t left = place_.block_end - place_.position;
    const bool entered = left > 0 && place_.block_end != before.block_end;
    before = place_;
    if (entered && left <= kLongestHop && closes_block(place_.block_end)) {
      place_.position = place_.block_end;
    } else {
      step();
    }
    if (place_.position - listed >= spacing) {
      index.push_back(place_);
      listed = place_.position;
    }
  }
  return place_.position <= stop ? place_ : before;
}

void write_block(View class_name, View data, const int64_t* offsets, size_t count, Array<uint8_t>& to) {
  const size_t start = to.size();
  std::copy_n(kBlockMarker, kMarker, to.room(kFrame));
  to.advance(kFrame);
  to.push(kVersionTag);
  to.push(1);
  append_field(kClassTag, class_name, to);
  for (size_t i = 0; i < count; ++i) {
    if (offsets[i] < 0 || offsets[i] > offsets[i + 1] || static_cast<size_t>(offsets[i + 1]) > data.size()) {
      throw std::out_of_range("offsets point outside the values");
    }
    append_field(kRecordTag, {data.begin + offsets[i], data.begin + offsets[i + 1]}, to);
  }
  const size_t length = to.size() - start - kFrame;
  if (length > INT32_MAX) throw std::length_error("a block cannot hold 2 GiB");
  store(to.data() + start + kMarker, static_cast<int32_t>(length));
}

}  // namespace headrace
