#include "parquet/footer.h"

#include <algorithm>

#include "parquet/compact.h"

namespace headrace::parquet {
namespace {

using namespace compact;

// Field ids: of the file, a row group, a column chunk, its metadata, its statistics, and its size statistics.
enum { kRowGroups = 4 };
enum { kColumns = 1 };
enum { kMetadata = 3, kCryptoMetadata = 8 };
enum {
  kType = 1,
  kEncodings,
  kCodec = 4,
  kEntries,
  kFullSize,
  kStoredSize,
  kDataStart = 9,
  kDictionaryStart = 11,
  kStatistics,
  kSizeStatistics = 16
};
enum { kOldMaximum = 1, kOldMinimum, kNullCount, kMaximum = 5, kMinimum };
enum { kStringBytes = 1, kRepetitionHistogram, kDefinitionHistogram };

// Reads a struct, and calls `read` to consume each struct in the list that it has at `wanted`.
template <class Read>
void each_struct_at(View& input, uint64_t wanted, Read read) {
  each_field(input, [&](uint64_t id, int type) {
    if (id != wanted || type != kList) return false;
    each_item(input, [&](int) { read(); });
    return true;
  });
}

int64_t* number_at(uint64_t id, ChunkFacts& facts) {
  switch (id) {
    case kType: return &facts.type;
    case kCodec: return &facts.codec;
    case kEntries: return &facts.entries;
    case kFullSize: return &facts.full_size;
    case kStoredSize: return &facts.stored_size;
    case kDataStart: return &facts.data_start;
    case kDictionaryStart: return &facts.dictionary_start;
    default: return nullptr;
  }
}

void read_statistics(View& input, ChunkFacts& facts) {
  each_field(input, [&](uint64_t id, int type) {
    if (id == kNullCount && is_integer(type)) {
      facts.nulls = next_integer(input);
      return true;
    }
    if (type != kBinary || !(id == kOldMaximum || id == kOldMinimum || id == kMaximum || id == kMinimum)) return false;
    const auto size = static_cast<int64_t>(next_bytes(input, next_varint(input)).size());
    facts.shortest_bound = std::min(facts.shortest_bound, size);
    if (size) facts.shortest_filled_bound = std::min(facts.shortest_filled_bound, size);
    return true;
  });
}

void read_size_statistics(View& input, ChunkFacts& facts) {
  each_field(input, [&](uint64_t id, int type) {
    facts.sized_strings |= id == kStringBytes;
    if (type != kList || (id != kRepetitionHistogram && id != kDefinitionHistogram)) return false;
    int64_t& entries = id == kRepetitionHistogram ? facts.repetition_histogram : facts.definition_histogram;
    each_item(input, [&](int) { next_integer(input), ++entries; });
    return true;
  });
}

void read_metadata(View& input, ChunkFacts& facts) {
  each_field(input, [&](uint64_t id, int type) {
    if (id == kEncodings && type == kList) {
      each_item(input, [&](int) { facts.encodings |= int64_t{1} << std::min<uint64_t>(next_integer(input), 62); });
    } else if (int64_t* const number = number_at(id, facts); number && is_integer(type)) {
      *number = next_integer(input);
    } else if (id == kStatistics && type == kStruct) {
      read_statistics(input, facts);
    } else if (id == kSizeStatistics && type == kStruct) {
      read_size_statistics(input, facts);
    } else {
      return false;
    }
    return true;
  });
}

ChunkFacts read_chunk(View& input) {
  ChunkFacts facts;
  bool encrypted = false;
  each_field(input, [&](uint64_t id, int type) {
    encrypted |= id == kCryptoMetadata;
    if (id != kMetadata || type != kStruct) return false;
    read_metadata(input, facts);
    return true;
  });
  if (encrypted) facts.codec = facts.nulls = -1;
  return facts;
}

}  // namespace

std::vector<ChunkFacts> read_chunk_facts(View footer) {
  std::vector<ChunkFacts> chunks;
  each_struct_at(footer, kRowGroups,
                 [&] { each_struct_at(footer, kColumns, [&] { chunks.push_back(read_chunk(footer)); }); });
  return chunks;
}

}  // namespace headrace::parquet
