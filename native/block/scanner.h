// The block container of twml and elephant-bird: a marker, a length, a short header, and length-prefixed records.
//
// Records may hold the marker, so it is searched for only after damage. Reading and hopping take the same steps
// through a file, damaged or not, so readers that start at different places agree on every record.
#pragma once

#include <vector>

#include "core/byte_source.h"
#include "core/records.h"

namespace headrace {

inline constexpr uint8_t kBlockMarker[16] = {0x29, 0xd8, 0xd5, 0x06, 0x58, 0xcd, 0x4c, 0x29,
                                             0xb2, 0xbc, 0x57, 0x99, 0x21, 0x71, 0xbd, 0xff};

// All that is needed to go on reading.
struct BlockPlace {
  static constexpr int64_t kSearching = -1;

  int64_t position = 0;
  int64_t block_end = 0;  // equal to `position` between blocks, and kSearching after damage
};

enum class BlockFault { kNoMarker, kBadLength, kBadVersion, kBadHeader, kBadRecord, kTruncated, kTooLarge };

struct BlockDamage {
  BlockFault kind;
  int32_t shard;
  int64_t position;
};

struct BlockOptions {
  static constexpr int64_t kStream = INT64_MAX;

  int32_t shard = 0;
  int64_t file_size = kStream;  // a stream is read strictly in order
  bool skip_damage = false;
  size_t max_record = size_t{1} << 30;
  size_t page = 4096;  // the least that is read at a time
};

class BlockScanner {
 public:
  BlockScanner(ByteSource& source, BlockPlace from, BlockOptions options)
      : source_(source), options_(options), place_(from), base_(from.position) {}

  // Appends the records and the damage that start in [start, stop). It halts at damage without `skip_damage`, and
  // at a record that is too large.
  void scan(int64_t start, int64_t stop, Records& records, std::vector<BlockDamage>& damage);

  // Moves to the first place at or past `stop`, reading little but block headers, and returns the last place at or
  // before `stop`. On the way it adds places about `spacing` bytes apart to `index`. Not for streams.
  BlockPlace hop(int64_t stop, int64_t spacing, std::vector<BlockPlace>& index);

  BlockPlace place() const { return place_; }
  bool ended() const { return ended_; }

 private:
  struct Step;

  View peek(int64_t position, size_t size);
  void fetch(int64_t position, size_t size);
  bool read_header(int64_t position, BlockPlace& inside, BlockFault& fault);
  bool starts_block(int64_t position);
  bool closes_block(int64_t position);
  Step step();
  Step enter_block();
  Step take_record();
  Step search();
  Step recover(BlockFault fault, int64_t block_end);

  ByteSource& source_;
  BlockOptions options_;
  BlockPlace place_;
  bool ended_ = false;
  bool hopping_ = false;  // nothing that was read is kept
  Block buffer_;          // holds the bytes from base_ on
  int64_t base_;
  size_t filled_ = 0;
  bool exhausted_ = false;
};

// Appends one block of `count` records, record i being data[offsets[i]] to data[offsets[i + 1]].
void write_block(View class_name, View data, const int64_t* offsets, size_t count, Array<uint8_t>& to);

}  // namespace headrace
