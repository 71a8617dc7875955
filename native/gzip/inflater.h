// Inflates a gzip file (RFC 1952) of any number of members, each of which may have zeros behind it.
#pragma once

#include "core/crc32.h"
#include "gzip/lanes.h"

namespace headrace::gzip {

class Inflater {
 public:
  Inflater(ByteSource& source, Crc32 crc32);

  // Fills `to`, and returns fewer than `size` bytes only at the end. Throws Refused.
  size_t read(uint8_t* to, size_t size);

 private:
  enum class Next { kMember, kBlock, kStored, kSymbols, kTrailer, kZeros, kNothing };

  void refill(size_t wanted);
  void start_member();
  void start_block();
  void end_block() { next_ = last_block_ ? Next::kTrailer : Next::kBlock; }
  void copy_stored();
  void read_symbols();
  template <class Ops>
  void expand(Ops ops);
  void add_to_sums();
  void end_member();
  void skip_zero();

  Bits bits_;
  const Crc32 crc32_;
  Next next_ = Next::kMember;
  bool last_block_ = false;
  size_t stored_left_ = 0;
  int64_t block_start_ = 0, usual_block_ = 0;  // in bits
  Symbols symbols_{};                          // that are still to be expanded
  uint32_t crc_ = 0, member_size_ = 0;

  // The output, after as much of what came before as a match can reach. These point into it.
  Block window_;
  uint8_t *member_, *given_, *summed_, *end_;

  BlockCodes codes_;
  Lanes lanes_;
};

}  // namespace headrace::gzip
