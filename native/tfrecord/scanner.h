// Reads TFRecords in order from a known record start, passing over damage if asked.
#pragma once

#include <vector>

#include "core/byte_source.h"
#include "core/records.h"

namespace headrace {

constexpr int64_t kUnknownSize = INT64_MAX;

// Reading never goes on past the last two. kLongGap follows the damage that no record came after.
enum class DamageKind { kBadHeader, kBadPayload, kTruncated, kTooLarge, kLongGap };

struct Damage {
  DamageKind kind;
  int32_t shard;
  int64_t position;
};

struct ScanOptions {
  int32_t shard = 0;
  int64_t file_size = kUnknownSize;
  bool skip_damage = false;
  size_t max_record = size_t{1} << 31;
  size_t step = size_t{128} << 10;     // bytes read at a time: small enough to checksum while they are in cache
  size_t slack = 4096;                 // bytes read past the stop, in the hope of finishing the last record
  int64_t max_gap = int64_t{1} << 31;  // bytes searched, and so held, for the next record after damage
  int64_t alignment = 1;               // reading starts at a multiple of this: the system copies whole lines faster
};

class Scanner {
 public:
  Scanner(ByteSource& source, int64_t start, ScanOptions options)
      : source_(source), options_(options), base_(start - start % options.alignment), position_(start) {}

  // Reads on to the first valid header at or past `stop`, or to the end of the data. Without `skip_damage` it
  // stays at the first damage. The records found stay here until `hand_over`.
  void scan(int64_t stop);

  // Moves to the first valid header before `stop`. False if there is none.
  bool seek_header(int64_t stop);

  // Appends what `scan` found, and gives up the memory that holds it.
  void hand_over(Records& records, std::vector<Damage>& damage);

  int64_t position() const { return position_; }
  bool at_end() const { return exhausted_ && position_ >= buffered_end(); }
  bool damaged() const { return !damage_.empty(); }
  // The bytes in memory from `position` on.
  View buffered_from(int64_t position) const;

 private:
  int64_t buffered_end() const { return base_ + static_cast<int64_t>(filled_); }
  void plan_for(int64_t stop);
  bool fill_to(int64_t end);
  bool finish_record();
  int64_t next_header(int64_t from, int64_t stop);
  int64_t header_after_damage(int64_t from, int64_t gap_start);
  int64_t resume_after_bad_header();
  int64_t resume_after_bad_payload();
  void report(DamageKind kind);

  ByteSource& source_;
  ScanOptions options_;
  Block buffer_;  // holds the bytes from base_ on
  int64_t base_;
  size_t filled_ = 0;
  int64_t planned_end_ = 0;
  int64_t position_;
  bool exhausted_ = false;
  Array<size_t> found_;  // offsets in buffer_
  std::vector<Damage> damage_;
};

}  // namespace headrace
