// TFRecord framing: a stream, and ranges read on their own, find what one straight read finds.
#include <optional>

#include "core/crc32c.h"
#include "support.h"
#include "tfrecord/range.h"

namespace headrace::fuzz {
namespace {

string checked(const string& bytes) { return bytes + little_endian(mask_crc(crc32c(view_of(bytes)))); }

// Payloads may embed records, and a header may state any length.
string make_records(Choices& choose, int depth) {
  return choose.times(choose.upto(depth ? 12 : 24), [&] {
    string payload = choose.one_in(8) ? string(choose.upto(600), '\0') : choose.bytes(6);
    if (depth < 2 && choose.one_in(6)) payload += make_records(choose, depth + 1);
    const int64_t length = choose.one_in(64) ? choose.integer() : static_cast<int64_t>(payload.size());
    return checked(little_endian(length)) + checked(payload);
  });
}

Reading read_straight(ByteSource& source, ScanOptions options) {
  Records records;
  std::vector<Damage> damage;
  read_range(source, options, 0, options.file_size, 0, 0, records, damage);
  Reading reading;
  reading.add(records, damage);
  return reading;
}

Reading read_stream(ByteSource& source, ScanOptions options, int64_t chunk) {
  options.file_size = kUnknownSize;
  options.max_record = SIZE_MAX;  // a stream cannot tell a record that is too large from one that is cut short
  Scanner scanner(source, 0, options);
  Reading reading;
  while (!scanner.at_end() && (options.skip_damage || reading.damage.empty())) {
    Records records;
    std::vector<Damage> damage;
    scanner.scan(scanner.position() + chunk);
    scanner.hand_over(records, damage);
    reading.add(records, damage);
  }
  return reading;
}

// Nothing if a range reports that a later one would be misled.
std::optional<Reading> read_ranges(ByteSource& source, ScanOptions options, int64_t grain) {
  Reading reading;
  for (int64_t start = 0; start < options.file_size && (options.skip_damage || reading.damage.empty());
       start += grain) {
    const int64_t stop = std::min(start + grain, options.file_size);
    Records records, passed;
    std::vector<Damage> damage, ignored;
    RangeResult result = read_range(source, options, start, stop, start ? -1 : 0, grain, records, damage);
    if (result.verdict == RangeVerdict::kUnsure) {
      ScanOptions walking = options;
      walking.skip_damage = true;
      const int64_t first = read_range(source, walking, 0, start, 0, 0, passed, ignored).end;
      result = read_range(source, options, start, stop, first, grain, records, damage);
    }
    if (result.verdict == RangeVerdict::kMisleading) return std::nullopt;
    CHECK(result.verdict == RangeVerdict::kRead);
    reading.add(records, damage);
  }
  return reading;
}

void run(Choices& choose) {
  ScanOptions options;
  options.skip_damage = choose.one_in(2);
  options.step = 1 + choose.upto(2000);
  options.slack = choose.upto(255);
  const size_t pieces = 1 + choose.upto(40), small_limit = choose.upto(255);
  const string file = choose.one_in(16) ? choose.rest() : choose.damaged(make_records(choose, 0), 2);
  const Exact bytes(file);
  MemorySource source(bytes.view());
  options.file_size = static_cast<int64_t>(file.size());
  const int64_t grain = static_cast<int64_t>(file.size() / pieces + 1);

  const Reading straight = read_straight(source, options);
  for (const auto& [position, record] : straight.records) {
    const string frame = checked(little_endian(record.size())) + checked(record);
    CHECK(file.compare(static_cast<size_t>(position), frame.size(), frame) == 0);
  }
  const Reading streamed = read_stream(source, options, grain);
  CHECK(streamed.records == straight.records && streamed.damage == straight.damage);
  if (const std::optional<Reading> ranged = read_ranges(source, options, grain)) {
    CHECK(ranged->records == straight.records);
    CHECK(ranged->damage == straight.damage);
  }

  options.max_record = small_limit;
  for (const auto& [position, record] : read_straight(source, options).records) CHECK(record.size() <= small_limit);
}

}  // namespace
}  // namespace headrace::fuzz

FUZZ(headrace::fuzz::run)
