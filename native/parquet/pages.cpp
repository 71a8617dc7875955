#include "parquet/pages.h"

#include <algorithm>
#include <optional>

#include "parquet/compact.h"

namespace headrace::parquet {
namespace {

constexpr size_t kUsualHeader = 256, kLongestHeader = 256 << 20;
constexpr size_t kMostAhead = 8 << 20;

// The integers and booleans of a struct, by field id.
struct Fields {
  std::optional<int64_t> numbers[8];

  int64_t operator[](size_t id) const { return numbers[id].value_or(-1); }
  size_t count(size_t id) const {
    require(0 <= (*this)[id] && (*this)[id] <= INT32_MAX);
    return static_cast<size_t>(*numbers[id]);
  }
};

// `inner` gets the fields of a struct within it: a page header has one, for its type of page.
Fields next_struct(View& input, Fields* inner) {
  using namespace compact;
  Fields fields;
  each_field(input, [&](uint64_t id, int type) {
    if (type == kStruct && inner) {
      *inner = next_struct(input, nullptr);
    } else if (id < std::size(fields.numbers) && (is_integer(type) || type == kTrue || type == kFalse)) {
      fields.numbers[id] = is_integer(type) ? next_integer(input) : type == kTrue;
    } else {
      return false;
    }
    return true;
  });
  return fields;
}

// Field ids: of the header, of what all types of page have, and of the data pages of each version.
enum { kType = 1, kFullSize = 2, kStoredSize = 3, kChecksum = 4 };
enum { kEntries = 1, kEncoding = 2 };
enum { kDefinitionEncoding = 3, kRepetitionEncoding = 4 };
enum { kEncodingV2 = 4, kDefinitionsSize = 5, kRepetitionsSize = 6, kIsCompressed = 7 };

}  // namespace

struct Pages::Header {
  Fields common, own;
};

struct Pages::Claimed {
  Header header;
  Block body;
  size_t filled;     // of it so far
  int64_t position;  // of the rest
};

Pages::Pages(ByteSource& source, ColumnChunk chunk, bool has_repetitions, bool has_definitions)
    : source_(source),
      chunk_(std::move(chunk)),
      has_repetitions_(has_repetitions),
      has_definitions_(has_definitions),
      position_(chunk_.start) {
  require(0 <= chunk_.start && chunk_.start <= chunk_.stop);
}

Pages::Header Pages::read_header() {
  // A header does not say how long it is, and its statistics can hold long strings.
  for (size_t wanted = kUsualHeader;; wanted *= 4) {
    const size_t had = spare_.size(), more = std::min(wanted - std::min(wanted, had), unread());
    spare_.resize(had + more);
    require(!more || source_.read(position_, spare_.data() + had, more) == more);
    position_ += static_cast<int64_t>(more);
    try {
      View input{spare_.data(), spare_.data() + spare_.size()};
      Header header;
      header.common = next_struct(input, &header.own);
      spare_.erase(spare_.begin(), spare_.end() - static_cast<ptrdiff_t>(input.size()));
      return header;
    } catch (const Unhandled&) {
      if (!unread() || wanted >= kLongestHeader) throw;
    }
  }
}

// No byte is read twice, which would cost a store another request.
Pages::Claimed Pages::claim() {
  const Header header = read_header();
  const size_t size = header.common.count(kStoredSize), filled = std::min(size, spare_.size());
  require(size - filled <= unread());
  Claimed claimed{header, Block(size), filled, position_};
  std::copy_n(spare_.begin(), filled, claimed.body.data());
  spare_.erase(spare_.begin(), spare_.begin() + static_cast<ptrdiff_t>(filled));
  position_ += static_cast<int64_t>(size - filled);
  return claimed;
}

Page Pages::next() {
  std::unique_lock lock(mutex_);
  if (ahead_.empty()) {
    Claimed claimed = claim();
    lock.unlock();
    return finish(std::move(claimed));
  }
  auto [page, size] = std::move(ahead_.front());
  ahead_.pop_front();
  ahead_bytes_ -= size;
  lock.unlock();
  while (page.wait_for(std::chrono::seconds(0)) != std::future_status::ready && work_ahead()) continue;
  return page.get();
}

bool Pages::work_ahead() {
  std::unique_lock lock(mutex_);
  if (ahead_bytes_ >= kMostAhead || !unread()) return false;
  std::promise<Page> page;
  ahead_.emplace_back(page.get_future(), 0);
  try {
    Claimed claimed = claim();
    const Fields& common = claimed.header.common;
    ahead_bytes_ += ahead_.back().second = common.count(kFullSize) + common.count(kStoredSize) + kUsualHeader;
    lock.unlock();
    page.set_value(finish(std::move(claimed)));
    return true;
  } catch (...) {  // it counts only once the rows before it are taken
    page.set_exception(std::current_exception());
    return false;
  }
}

Page Pages::finish(Claimed claimed) const {
  const auto& [common, own] = claimed.header;
  Page page;
  page.type = common[kType], page.entries = own.count(kEntries);
  page.encoding = own[page.type == kDataPageV2 ? size_t{kEncodingV2} : size_t{kEncoding}];
  require(page.type == kDataPage || page.type == kDataPageV2 || page.type == kDictionaryPage);
  page.stored = std::move(claimed.body);
  const size_t rest = common.count(kStoredSize) - claimed.filled;
  require(!rest || source_.read(claimed.position, page.stored.data() + claimed.filled, rest) == rest);
  View body{page.stored.data(), page.stored.data() + common.count(kStoredSize)};
  if (const auto& checksum = common.numbers[kChecksum]) {
    require(chunk_.crc32 &&
            chunk_.crc32(0, body.begin, static_cast<uint32_t>(body.size())) == static_cast<uint32_t>(*checksum));
  }
  if (page.type == kDataPageV2) {  // whose levels are never compressed
    page.repetitions = next_bytes(body, own.count(kRepetitionsSize));
    page.definitions = next_bytes(body, own.count(kDefinitionsSize));
  }
  const size_t levels = page.repetitions.size() + page.definitions.size();
  require(levels <= common.count(kFullSize));
  if (chunk_.decompress && !body.empty() && !(page.type == kDataPageV2 && own[kIsCompressed] == 0)) {
    body = chunk_.decompress(body, common.count(kFullSize) - levels, page.decompressed);
    if (page.decompressed.data() && !levels) page.stored = Block();
  }
  if (page.type == kDataPage) {
    require(!has_repetitions_ || own[kRepetitionEncoding] == kRle);
    require(!has_definitions_ || own[kDefinitionEncoding] == kRle);
    if (has_repetitions_) page.repetitions = next_sized(body);
    if (has_definitions_) page.definitions = next_sized(body);
  }
  page.values = body;
  return page;
}

}  // namespace headrace::parquet
