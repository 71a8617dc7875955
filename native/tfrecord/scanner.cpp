#include "tfrecord/scanner.h"

#include <algorithm>

#include "core/crc32c.h"
#include "tfrecord/frame.h"

namespace headrace {
namespace {

constexpr int64_t kHeader = kHeaderSize, kFooter = kFooterSize, kFraming = kFramingSize;

// How far past a damaged header the true end of its record is looked for.
constexpr int64_t kRepairReach = int64_t{16} << 20;

}  // namespace

View Scanner::buffered_from(int64_t position) const {
  if (position < base_ || position >= buffered_end()) return {};
  return {buffer_.data() + (position - base_), buffer_.data() + filled_};
}

void Scanner::plan_for(int64_t stop) {
  planned_end_ = std::min(std::max(stop, position_) + static_cast<int64_t>(options_.slack), options_.file_size);
  const size_t planned = static_cast<size_t>(std::max<int64_t>(planned_end_ - base_, 0));
  if (planned > buffer_.capacity() || !buffer_.data()) buffer_.grow(std::max(planned, filled_), filled_);
}

// The buffer grows only as bytes arrive, so a false length costs no memory.
bool Scanner::fill_to(int64_t end) {
  while (buffered_end() < end && !exhausted_) {
    const int64_t from = buffered_end(), slack = static_cast<int64_t>(options_.slack);
    const int64_t goal = end <= planned_end_
                             ? std::min(std::max(end, from + static_cast<int64_t>(options_.step)), planned_end_)
                             : std::min(end + slack, options_.file_size);
    size_t wanted = static_cast<size_t>(std::max<int64_t>(goal - from, 0));
    if (filled_ + wanted > buffer_.capacity()) {
      if (options_.file_size == kUnknownSize) wanted = std::min(wanted, std::max(filled_, options_.step));
      buffer_.grow(filled_ + std::max(wanted, filled_ / 4), filled_);
    }
    const size_t got = wanted ? source_.read(from, buffer_.data() + filled_, wanted) : 0;
    filled_ += got;
    exhausted_ = got < wanted || buffered_end() >= options_.file_size;
  }
  return buffered_end() >= end;
}

void Scanner::report(DamageKind kind) { damage_.push_back({kind, options_.shard, position_}); }

// Brings more of the record at position_ into memory. False at the end of the data, or after reporting damage.
bool Scanner::finish_record() {
  if (buffered_end() - position_ < kHeader) {
    if (fill_to(position_ + kHeader)) return true;
    if (buffered_end() > position_) report(DamageKind::kTruncated);
    return false;
  }
  const uint64_t length = load<uint64_t>(buffered_from(position_).begin);
  const int64_t end = position_ + static_cast<int64_t>(length) + kFraming;
  const bool fits = end <= options_.file_size;
  if (fits && length <= options_.max_record && fill_to(end)) return true;
  report(fits && length > options_.max_record ? DamageKind::kTooLarge : DamageKind::kTruncated);
  return false;
}

// The first valid header that starts in [from, stop), or -1.
int64_t Scanner::next_header(int64_t from, int64_t stop) {
  while (from < stop) {
    // Reads double in length, since each may be a request over a network.
    if (buffered_end() < from + kHeader) fill_to(std::min(from + (from - position_), stop) + kHeader);
    if (buffered_end() < from + kHeader) break;
    View data = buffered_from(from);
    const int64_t candidates = std::min(static_cast<int64_t>(data.size()) - kHeader + 1, stop - from);
    data.end = data.begin + candidates + kHeader - 1;
    if (const uint8_t* header = find_header(data)) return from + (header - data.begin);
    from += candidates;
  }
  return -1;
}

bool Scanner::seek_header(int64_t stop) {
  plan_for(stop);
  const int64_t header = next_header(position_, stop);
  if (header >= 0) position_ = header;
  return header >= 0;
}

// The first valid header from `from` on, or the end of the data. -1 if neither comes within the longest gap.
int64_t Scanner::header_after_damage(int64_t from, int64_t gap_start) {
  const int64_t stop = gap_start + options_.max_gap + 1;
  if (const int64_t header = next_header(from, stop); header >= 0) return header;
  return fill_to(stop) ? -1 : buffered_end();
}

// If only the header is damaged, the payload's CRC shows where the record ends. That keeps TFRecords embedded in
// the payload from passing for real ones. Otherwise reading goes on at the next valid header.
int64_t Scanner::resume_after_bad_header() {
  const int64_t first = header_after_damage(position_ + 1, position_);
  if (first < 0 || first == buffered_end()) return first;
  int64_t summed_to = position_ + kHeader;
  uint32_t crc = 0;
  const auto record_ends_at = [&](int64_t end) {
    if (end - kFooter < summed_to) return false;
    const uint8_t* const from = buffered_from(summed_to).begin;
    const uint8_t* const footer = from + (end - kFooter - summed_to);
    crc = crc32c({from, footer}, crc);
    summed_to = end - kFooter;
    return mask_crc(crc) == load<uint32_t>(footer);
  };
  const int64_t reach = position_ + kRepairReach;
  for (int64_t header = first; header >= 0; header = next_header(header + 1, reach)) {
    if (record_ends_at(header)) return header;
  }
  return exhausted_ && buffered_end() < reach && record_ends_at(buffered_end()) ? buffered_end() : first;
}

// If no header follows the record, bytes were lost inside it, and the next record may start within its stated length.
int64_t Scanner::resume_after_bad_payload() {
  const int64_t end = position_ + static_cast<int64_t>(load<uint64_t>(buffered_from(position_).begin)) + kFraming;
  if (fill_to(end + kHeader) ? is_header(buffered_from(end).begin) : buffered_end() == end) return end;
  return header_after_damage(position_ + kHeader, end);
}

void Scanner::scan(int64_t stop) {
  plan_for(stop);
  if (!fill_to(position_)) return;
  const size_t limit = static_cast<size_t>(std::max<int64_t>(stop - base_, 0));
  while (true) {
    size_t at = static_cast<size_t>(position_ - base_);
    const size_t known = found_.size();
    const auto planned = static_cast<size_t>(std::max<int64_t>(planned_end_ - buffered_end(), 0));
    const size_t upcoming = std::min(planned, buffer_.capacity() - filled_);
    FrameStop reason = frame_records({buffer_.data(), buffer_.data() + filled_}, at, limit, upcoming, found_);
    position_ = base_ + static_cast<int64_t>(at);
    // A record over the limit may have fitted in the buffer by chance; the outcome must not depend on that.
    for (size_t i = known; filled_ > options_.max_record && i < found_.size(); ++i) {
      if (load<uint64_t>(buffer_.data() + found_[i]) <= options_.max_record) continue;
      position_ = base_ + static_cast<int64_t>(found_[i]);
      found_.truncate(i);
      reason = FrameStop::kIncomplete;
    }
    if (reason == FrameStop::kLimit) return;
    if (reason == FrameStop::kIncomplete) {
      const size_t reported = damage_.size();
      if (finish_record()) continue;
      if (damage_.size() == reported || !options_.skip_damage || damage_.back().kind == DamageKind::kTooLarge) return;
      // The data ends inside this record, so a header within it could only be an embedded one.
      position_ = options_.file_size == kUnknownSize ? buffered_end() : options_.file_size;
      exhausted_ = true;
      return;
    }
    const bool in_header = reason == FrameStop::kBadHeader;
    report(in_header ? DamageKind::kBadHeader : DamageKind::kBadPayload);
    if (!options_.skip_damage) return;
    const int64_t next = in_header ? resume_after_bad_header() : resume_after_bad_payload();
    if (next < 0) return report(DamageKind::kLongGap);
    position_ = next;
  }
}

void Scanner::hand_over(Records& records, std::vector<Damage>& damage) {
  const bool adjacent = damage_.empty();
  damage.insert(damage.end(), damage_.begin(), damage_.end());
  damage_.clear();

  const size_t count = found_.size();
  if (count) buffer_.trim(filled_);  // a short stream fills little of it
  const uint8_t* const data = buffer_.data();
  const uint8_t** const starts = records.starts.room(count);
  int64_t total = records.offsets.back();
  int64_t* const offsets = records.offsets.room(count);
  const size_t* const found = found_.data();
  // The headers have left the cache by now, so a length is taken from where the next record starts.
  const size_t derived = adjacent && count ? count - 1 : 0;
  const int64_t before = total - (count ? static_cast<int64_t>(found[0]) : 0);
  for (size_t i = 0; i < derived; ++i) {
    starts[i] = data + found[i] + kHeaderSize;
    offsets[i] = before + static_cast<int64_t>(found[i + 1] - (i + 1) * kFramingSize);
  }
  if (derived) total = offsets[derived - 1];
  for (size_t i = derived; i < count; ++i) {
    starts[i] = data + found[i] + kHeaderSize;
    offsets[i] = total += load<int64_t>(data + found[i]);
  }
  records.starts.advance(count);
  records.offsets.advance(count);
  if (count) records.end_stretch(options_.shard, base_, data + kHeaderSize);
  found_.truncate(0);

  const View rest = buffered_from(position_);
  Block next(rest.size());
  if (!rest.empty()) std::memcpy(next.data(), rest.begin, rest.size());
  std::swap(buffer_, next);
  if (count) records.blocks.push_back(std::move(next));
  base_ = position_;
  filled_ = rest.size();
}

}  // namespace headrace
