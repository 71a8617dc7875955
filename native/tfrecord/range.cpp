#include "tfrecord/range.h"

#include <algorithm>
#include <set>

#include "tfrecord/frame.h"

namespace headrace {
namespace {

constexpr int kRecordsPastHorizon = 8;
constexpr int64_t kHeader = kHeaderSize, kSearchStep = 1 << 20;

// Hops from header to header, using the scanner's bytes where it has them.
class Chain {
 public:
  Chain(ByteSource& source, const Scanner& scanner, const ScanOptions& options)
      : source_(source), scanner_(scanner), file_size_(options.file_size) {}

  // True if the chain from `position` passes `horizon` by enough records, or ends exactly with the file.
  bool runs_clean(int64_t position, int64_t horizon) {
    for (int beyond = 0; position != file_size_ && beyond < kRecordsPastHorizon; beyond += position >= horizon) {
      const View held = bytes_at(position, horizon);
      if (held.empty() || !is_header(held.begin)) return false;
      position += load<int64_t>(held.begin) + static_cast<int64_t>(kFramingSize);
      if (position > file_size_) return false;
    }
    return true;
  }

  // Moves `position` to the first valid header that starts before `end`, and returns its bytes. Null if there is none.
  const uint8_t* seek_header(int64_t& position, int64_t end) {
    while (position < end) {
      View held = bytes_at(position, std::min(end, position + kSearchStep));
      if (held.empty()) break;
      held.end = held.begin + std::min(held.size(), static_cast<size_t>(end - position + kHeader - 1));
      const uint8_t* const header = find_header(held);
      position += header ? header - held.begin : static_cast<int64_t>(held.size()) - kHeader + 1;
      if (header) return header;
    }
    return nullptr;
  }

 private:
  // At least a header's worth, or nothing.
  View bytes_at(int64_t position, int64_t horizon) {
    if (position + kHeader > file_size_) return {};
    if (const View held = scanner_.buffered_from(position); held.size() >= kHeaderSize) return held;
    if (position < base_ || position + kHeader > base_ + static_cast<int64_t>(filled_)) {
      const int64_t wanted = std::min(std::max<int64_t>(horizon - position, 0) + 1024, file_size_ - position);
      if (static_cast<size_t>(wanted) > buffer_.capacity()) buffer_ = Block(static_cast<size_t>(wanted));
      base_ = position;
      filled_ = source_.read(position, buffer_.data(), static_cast<size_t>(wanted));
      if (filled_ < kHeaderSize) return {};
    }
    return {buffer_.data() + (position - base_), buffer_.data() + filled_};
  }

  ByteSource& source_;
  const Scanner& scanner_;
  int64_t file_size_;
  Block buffer_;
  int64_t base_ = 0;
  size_t filled_ = 0;
};

// Whether a range that starts in [stop, end), inside our last record, could accept a header there.
bool misleads(Chain& chain, int64_t stop, int64_t end, int64_t horizon) {
  // A chain that broke is not followed again from each of its headers. Its payloads are still searched, though.
  std::set<int64_t> doomed;
  for (int64_t from = stop, candidate = stop; const uint8_t *header = chain.seek_header(candidate, end);) {
    doomed.insert(candidate + load<int64_t>(header) + static_cast<int64_t>(kFramingSize));
    if (!doomed.erase(candidate) && chain.runs_clean(candidate, std::max(from, candidate - horizon + 1) + horizon)) {
      return true;
    }
    from = ++candidate;
  }
  return false;
}

}  // namespace

RangeResult read_range(ByteSource& source, ScanOptions options, int64_t start, int64_t stop, int64_t first,
                       int64_t horizon, Records& records, std::vector<Damage>& damage) {
  // Damage at the seam belongs to the range before it, so a range without a record start has nothing to report.
  if (first >= stop) return {RangeVerdict::kRead, first};
  const bool guessing = first < 0;
  const bool skip_damage = std::exchange(options.skip_damage, options.skip_damage && !guessing);
  Scanner scanner(source, guessing ? start : first, options);
  if (guessing && !scanner.seek_header(stop)) return {RangeVerdict::kRead, -1};
  scanner.scan(stop);
  const int64_t end = scanner.position();

  Chain chain(source, scanner, options);
  if (guessing && (scanner.damaged() || !chain.runs_clean(end, start + horizon))) return {RangeVerdict::kUnsure, -1};
  const bool stopped = scanner.damaged() && !skip_damage;
  const bool misleading = horizon && !stopped && misleads(chain, stop, end, horizon);
  scanner.hand_over(records, damage);
  return {misleading ? RangeVerdict::kMisleading : RangeVerdict::kRead, end};
}

}  // namespace headrace
