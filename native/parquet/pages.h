// The pages of one column chunk: read in order, checked and decompressed.
#pragma once

#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <vector>

#include "core/byte_source.h"
#include "core/crc32.h"
#include "core/memory.h"
#include "parquet/unhandled.h"

namespace headrace::parquet {

// Returns the `size` bytes that a page stands for. They lie in `room`, or in the page itself.
using Decompress = std::function<View(View page, size_t size, Block& room)>;

// The numbers are Parquet's own.
enum PageType { kDataPage = 0, kDictionaryPage = 2, kDataPageV2 = 3 };
enum Encoding { kPlain = 0, kPlainDictionary = 2, kRle = 3, kRleDictionary = 8 };

// What the footer says of a column chunk, and how to read it.
struct ColumnChunk {
  int64_t start = 0, stop = 0;  // in the file
  size_t entries = 0;           // values, nulls and empty lists
  size_t stored_width = 0;      // the bytes of a plain number or fixed-size string
  Decompress decompress;        // empty if it is not compressed
  Crc32 crc32 = nullptr;        // without it, a page that has a checksum is unhandled
};

// Its views are followed by kPadding readable bytes.
struct Page {
  int64_t type = -1, encoding = -1;
  size_t entries = 0;
  View repetitions, definitions, values;
  Block stored, decompressed;
};

class Pages {
 public:
  Pages(ByteSource& source, ColumnChunk chunk, bool has_repetitions, bool has_definitions);

  // One thread at a time takes the pages.
  Page next();
  // Any other thread can meanwhile read and decompress one ahead. Returns false if enough are waiting, or none is left.
  bool work_ahead();

 private:
  struct Header;
  struct Claimed;
  // These three need the mutex.
  Header read_header();
  Claimed claim();
  size_t unread() const { return static_cast<size_t>(chunk_.stop - position_); }
  Page finish(Claimed claimed) const;

  ByteSource& source_;
  const ColumnChunk chunk_;
  const bool has_repetitions_, has_definitions_;

  std::mutex mutex_;
  int64_t position_;
  std::vector<uint8_t> spare_;  // the bytes before that, which were read with a header but lie after it
  std::deque<std::pair<std::future<Page>, size_t>> ahead_;  // with their sizes
  size_t ahead_bytes_ = 0;
};

}  // namespace headrace::parquet
