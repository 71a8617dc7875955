// Each fast path against the plainest code that does the same. native/fuzz/run.sh builds and runs it.
#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <stdexcept>

#include "check.h"
#include "core/crc32c.h"
#include "core/crc32c_paths.h"
#include "core/gather.h"
#include "core/shuffle.h"
#include "core/simd.h"
#include "example/decoder.h"
#include "example/encoder.h"
#include "tfrecord/frame.h"
#include "tfrecord/range.h"

namespace headrace {
namespace {

using Bytes = std::vector<uint8_t>;

std::mt19937_64 draw(1);

Bytes random_bytes(size_t size) {
  Bytes bytes(size);
  for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(draw());
  return bytes;
}

int64_t random_integer() {
  const int64_t bits = static_cast<int64_t>(draw());
  return bits >> draw() % 64;
}

template <class Container>
View view_of(const Container& values) {
  const auto* const data = reinterpret_cast<const uint8_t*>(values.data());
  return {data, data + values.size() * sizeof *values.data()};
}

template <class Function>
bool is_refused(Function function) {
  try {
    function();
  } catch (const std::out_of_range&) {
    return true;
  }
  return false;
}

void crc_paths_agree_with_the_definition() {
  CHECK(crc32c(view_of(std::string("123456789"))) == 0xe3069283);
  const Bytes all = random_bytes(9000);
  uint32_t bitwise = ~0u;
  for (size_t size = 0; size < all.size(); ++size) {
    if (size < 600 || size % 53 == 0) {
      const Bytes exact(all.begin(), all.begin() + static_cast<ptrdiff_t>(size));  // so that an overrun is caught
      const View data = view_of(exact);
      const uint8_t* const middle = data.begin + draw() % (size + 1);
      CHECK(PortableCrc::extend(~0u, data.begin, size) == bitwise);
#ifdef HR_CRC_TARGET
      CHECK(!cpu().crc32c || HardwareCrc::extend(~0u, data.begin, size) == bitwise);
#endif
      CHECK(crc32c(data) == ~bitwise);
      CHECK(crc32c({middle, data.end}, crc32c({data.begin, middle})) == ~bitwise);
    }
    bitwise ^= all[size];
    for (int bit = 0; bit < 8; ++bit) bitwise = bitwise >> 1 ^ (bitwise & 1 ? 0x82f63b78 : 0);
  }
}

void top_bits_are_those_of_each_byte() {
  for (int round = 0; round < 1000; ++round) {
    const Bytes data = random_bytes(64);
    uint64_t expected = 0;
    for (int at = 0; at < 64; ++at) expected |= uint64_t{data[at] >= 0x80} << at;
    CHECK(PortableOps::top_bits(data.data()) == expected);
    CHECK(with_ops([&](auto ops) { return ops.top_bits(data.data()); }) == expected);
  }
}

void bytes_are_picked_by_index() {
  for (int round = 0; round < 1000; ++round) {
    const Bytes from = random_bytes(16);
    Bytes indices(16), expected(16);
    for (size_t at = 0; at < 16; ++at) {
      indices[at] = draw() % 4 ? static_cast<uint8_t>(draw() % 16) : kPickZero;
      expected[at] = indices[at] == kPickZero ? 0 : from[indices[at]];
    }
    const auto agrees = [&](auto ops) {
      const Bytes16 picked = ops.pick(load<Bytes16>(from.data()), load<Bytes16>(indices.data()));
      return std::memcmp(&picked, expected.data(), 16) == 0;
    };
    CHECK(agrees(PortableOps{}) && with_ops(agrees));
  }
}

void any_set_bit_is_noticed() {
  for (int bit = 0; bit <= 128; ++bit) {
    Bytes16 bytes{};
    if (bit < 128) bytes[bit / 8] = static_cast<uint8_t>(1 << bit % 8);
    const auto agrees = [&](auto ops) { return ops.all_zero(bytes) == (bit == 128); };
    CHECK(agrees(PortableOps{}) && with_ops(agrees));
  }
}

void varints_unpack_to_what_was_packed() {
  for (size_t count = 0; count < 300; ++count) {
    std::vector<int64_t> values(count);
    const uint64_t mask = UINT64_MAX >> (count % 2 ? 0 : 64 - 7 * (1 + count % 5));  // short ones have their own ways
    std::generate(values.begin(), values.end(), [&] { return static_cast<uint64_t>(random_integer()) & mask; });
    Bytes packed;
    for (uint64_t value : values) {
      for (; value >= 0x80; value >>= 7) packed.push_back(static_cast<uint8_t>(value | 0x80));
      packed.push_back(static_cast<uint8_t>(value));
    }
    const Block padded(packed.size());
    std::fill_n(std::copy(packed.begin(), packed.end(), padded.data()), kPadding, 1);
    View run{padded.data(), padded.data() + packed.size()};
    std::vector<int64_t> unpacked(packed.size() + kPadding / sizeof(int64_t));
    CHECK(unpack_varints(run, unpacked.data()) == static_cast<ptrdiff_t>(count));
    CHECK(std::equal(values.begin(), values.end(), unpacked.begin()));
    uint64_t taken;
    for (const int64_t value : values) CHECK(take_varint(run, taken) && taken == static_cast<uint64_t>(value));
  }
}

void a_varint_of_eleven_bytes_is_refused() {
  const Block padded(11);
  std::fill_n(std::fill_n(padded.data(), 10, 0x80), 1 + kPadding, 0);
  View run{padded.data(), padded.data() + 11};
  int64_t unpacked[11 + kPadding / sizeof(int64_t)];
  uint64_t taken;
  CHECK(unpack_varints(run, unpacked) == -1);
  CHECK(!take_varint(run, taken));
}

void integers_are_stored_only_if_exact() {
  const std::tuple<Number, int64_t, int64_t> edges[] = {
      {Number::kInt8, -128, -129},
      {Number::kUint8, 255, 256},
      {Number::kUint64, INT64_MAX, -1},
      {Number::kBool, 1, 2},
      {Number::kFloat32, 1 << 24, (1 << 24) + 1},
      {Number::kFloat64, INT64_MIN, INT64_MAX},
      {Number::kFloat16, 65504, 65536},
      {Number::kBfloat16, -256, -257},
  };
  for (const auto& [type, held, refused] : edges) {
    const int64_t values[] = {held, refused};
    uint8_t stored[16];
    CHECK(store_integers(values, 2, type, stored) == values + 1);
  }
}

void encoded_examples_are_framed_and_decoded() {
  std::vector<int64_t> values(500), decoded(values.size());
  std::generate(values.begin(), values.end(), random_integer);
  Field field;
  field.key = "id";
  field.column = 0;
  field.count = 1;
  field.stride = sizeof(int64_t);
  const ColumnToEncode column{view_of(field.key), Kind::kInt64, view_of(values), {}, {}, 1, {}, {}};
  const Serialized records = encode_examples({column}, values.size());
  const Serialized frames = frame_tfrecords(view_of(records.data), {records.offsets.data(), records.offsets.size()});
  CHECK(is_refused([&] { encode_examples({column}, values.size() + 1); }));

  const View file = view_of(frames.data);
  Array<size_t> found;
  size_t at = 0;
  CHECK(frame_records(file, at, file.size(), 0, found) == FrameStop::kIncomplete);
  CHECK(at == file.size() && found.size() == values.size());
  CHECK(find_header({file.begin + 1, file.end}) == file.begin + found[1]);
  std::vector<View> views;
  for (size_t row = 0; row < found.size(); ++row) {
    views.push_back({file.begin + found[row] + kHeaderSize, file.begin + frames.offsets[row + 1] - kFooterSize});
  }
  uint8_t* const columns[] = {reinterpret_cast<uint8_t*>(decoded.data())};
  CHECK(ExampleDecoder({field}, false).decode({views.data(), views.size()}, columns, false).faults.empty());
  CHECK(decoded == values);
}

std::string framed(const std::string& payload) {
  const int64_t offsets[] = {0, static_cast<int64_t>(payload.size())};
  const Serialized frame = frame_tfrecords(view_of(payload), {offsets, 2});
  return std::string(view_of(frame.data).text());
}

void long_runs_of_embedded_records_are_noticed() {
  std::string run;
  for (int count = 0; count < 100; ++count) run += framed("");
  const std::string filler(500, 'x');
  const std::string two_deep = framed(filler + framed(run)), cut_short = framed(filler + run).substr(0, 1500);
  for (const std::string& file : {two_deep, cut_short}) {
    MemorySource source(view_of(file));
    ScanOptions options;
    options.file_size = static_cast<int64_t>(file.size());
    options.skip_damage = true;
    options.slack = 0;
    Records records;
    std::vector<Damage> damage;
    CHECK(read_range(source, options, 0, 32, 0, 32, records, damage).verdict == RangeVerdict::kMisleading);
  }
}

void shuffles_are_permutations() {
  for (const size_t count : {0, 1, 2, 255, 256, 257, 5000}) {
    std::vector<int64_t> ordered(count), permuted;
    std::iota(ordered.begin(), ordered.end(), 0);
    std::vector<int64_t> shuffled = ordered;
    shuffle(shuffled.data(), count, 7);
    for (size_t index = 0; index < count; ++index)
      permuted.push_back(static_cast<int64_t>(permute_index(index, count, 7)));
    for (std::vector<int64_t>* order : {&shuffled, &permuted}) {
      CHECK(count < 3 || *order != ordered);
      std::sort(order->begin(), order->end());
      CHECK(*order == ordered);
    }
  }
}

void every_order_is_about_as_likely() {
  std::map<std::vector<int64_t>, int> shuffled, permuted;
  for (uint64_t key = 0; key < 12000; ++key) {
    std::vector<int64_t> order{0, 1, 2, 3};
    shuffle(order.data(), order.size(), key);
    ++shuffled[order];
    for (uint64_t index = 0; index < 4; ++index) order[index] = static_cast<int64_t>(permute_index(index, 4, key));
    ++permuted[order];
  }
  for (const auto& counts : {shuffled, permuted}) {
    CHECK(counts.size() == 24);
    for (const auto& [order, count] : counts) CHECK(400 < count && count < 600);
  }
}

void runs_outside_either_buffer_are_refused() {
  const Bytes from = random_bytes(8);
  Bytes to(6);
  const auto copy = [&](int64_t source, int64_t target, int64_t count) {
    return !is_refused([&] { copy_runs(view_of(from), to.data(), to.size(), 2, &source, &target, &count, 1); });
  };
  CHECK(copy(1, 0, 3) && std::equal(to.begin(), to.end(), from.begin() + 2));
  CHECK(!copy(2, 0, 3) && !copy(0, 1, 3) && !copy(-1, 0, 1) && !copy(0, 0, -1) && !copy(INT64_MAX, 0, 2));
}

}  // namespace
}  // namespace headrace

int main() {
  using namespace headrace;
  const auto tests = {
      crc_paths_agree_with_the_definition,
      top_bits_are_those_of_each_byte,
      bytes_are_picked_by_index,
      any_set_bit_is_noticed,
      varints_unpack_to_what_was_packed,
      a_varint_of_eleven_bytes_is_refused,
      integers_are_stored_only_if_exact,
      encoded_examples_are_framed_and_decoded,
      long_runs_of_embedded_records_are_noticed,
      shuffles_are_permutations,
      every_order_is_about_as_likely,
      runs_outside_either_buffer_are_refused,
  };
  for (const auto test : tests) test();
  std::printf("%zu native tests passed, with %s CRC and %s decoding\n", tests.size(),
              cpu().crc32c ? "hardware" : "portable", cpu().vectors ? "vector" : "portable");
}
