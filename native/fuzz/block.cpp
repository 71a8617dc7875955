// The block container: a stream, and ranges that are hopped to, find what one straight read finds.
#include "block/scanner.h"
#include "support.h"

namespace headrace::fuzz {
namespace {

const string kMarker(std::begin(kBlockMarker), std::end(kBlockMarker));

// Records may hold the marker or whole blocks, and a block may state any length.
string make_blocks(Choices& choose, int depth) {
  return choose.times(choose.upto(depth ? 2 : 8), [&] {
    string body = "\x08" + varint(1 + choose.one_in(32)) + delimited(2, choose.bytes(3));
    body += choose.times(choose.upto(5), [&] {
      string record = choose.one_in(8) ? string(choose.upto(300), '\x1a') : choose.bytes(6);
      if (choose.one_in(8)) record += depth < 2 && choose.one_in(2) ? make_blocks(choose, depth + 1) : kMarker;
      return delimited(3, record);
    });
    if (choose.one_in(32)) body.clear();
    const int64_t length = choose.one_in(32) ? choose.integer() : static_cast<int64_t>(body.size());
    return kMarker + little_endian(static_cast<int32_t>(length)) + body;
  });
}

void scan(BlockScanner& scanner, int64_t start, int64_t stop, Reading& reading) {
  Records records;
  std::vector<BlockDamage> damage;
  scanner.scan(start, stop, records, damage);
  reading.add(records, damage);
}

Reading read_stream(ByteSource& source, BlockOptions options, int64_t chunk) {
  options.file_size = BlockOptions::kStream;
  BlockScanner scanner(source, {}, options);
  Reading reading;
  while (!scanner.ended()) scan(scanner, 0, scanner.place().position + chunk, reading);
  return reading;
}

// Each range starts from the last place that an index of the whole file has before it.
Reading read_ranges(ByteSource& source, BlockOptions options, int64_t grain, int64_t spacing) {
  std::vector<BlockPlace> index{{}}, unused;
  BlockScanner(source, {}, options).hop(options.file_size, spacing, index);
  Reading reading;
  for (int64_t start = 0; start < options.file_size && (options.skip_damage || reading.damage.empty());
       start += grain) {
    const BlockPlace listed =
        *std::find_if(index.rbegin(), index.rend(), [&](BlockPlace place) { return place.position <= start; });
    BlockScanner scanner(source, BlockScanner(source, listed, options).hop(start, INT64_MAX, unused), options);
    scan(scanner, start, std::min(start + grain, options.file_size), reading);
  }
  return reading;
}

Reading read_straight(const string& file, BlockOptions options) {
  const Exact bytes(file);
  MemorySource source(bytes.view());
  options.file_size = static_cast<int64_t>(file.size());
  BlockScanner scanner(source, {}, options);
  Reading reading;
  scan(scanner, 0, options.file_size, reading);
  return reading;
}

void check_round_trip(const Reading& reading) {
  string joined;
  std::vector<int64_t> offsets{0};
  for (const auto& [position, record] : reading.records) offsets.push_back((joined += record).size());
  Array<uint8_t> block;
  write_block(view_of("class"), view_of(joined), offsets.data(), reading.records.size(), block);
  const Reading again = read_straight({block.data(), block.data() + block.size()}, {});
  CHECK(again.damage.empty() && again.records.size() == reading.records.size());
  for (size_t row = 0; row < again.records.size(); ++row)
    CHECK(again.records[row].second == reading.records[row].second);
}

void run(Choices& choose) {
  BlockOptions options;
  options.skip_damage = choose.one_in(2);
  options.page = 1 + choose.upto(600);
  const size_t pieces = 1 + choose.upto(20), small_limit = choose.upto(255);
  const int64_t spacing = static_cast<int64_t>(1 + choose.upto(500));
  const string file = choose.one_in(16) ? choose.rest() : choose.damaged(make_blocks(choose, 0), 2);
  const Exact bytes(file);
  MemorySource source(bytes.view());
  options.file_size = static_cast<int64_t>(file.size());
  const int64_t grain = static_cast<int64_t>(file.size() / pieces + 1);

  const Reading straight = read_straight(file, options);
  for (const auto& [position, record] : straight.records) {
    View rest = view_of(file);
    rest.begin += position;
    uint64_t size;
    CHECK(*rest.begin++ == 0x1a && take_varint(rest, size) && size == record.size());
    CHECK(rest.text().substr(0, size) == record);
  }
  const Reading streamed = read_stream(source, options, grain), ranged = read_ranges(source, options, grain, spacing);
  CHECK(streamed.records == straight.records && streamed.damage == straight.damage);
  CHECK(ranged.records == straight.records && ranged.damage == straight.damage);
  check_round_trip(straight);

  options.max_record = small_limit;
  for (const auto& [position, record] : read_straight(file, options).records) CHECK(record.size() <= small_limit);
}

}  // namespace
}  // namespace headrace::fuzz

FUZZ(headrace::fuzz::run)
