// Gzip: whatever zlib writes is inflated to the same bytes, and after damage the two accept the same files.
#include <zlib.h>

#include <optional>
#include <random>

#include "gzip/inflater.h"
#include "support.h"

namespace headrace::fuzz {
namespace {

constexpr int kGzipWindow = 31;
constexpr size_t kHeaderSize = 10;

Bytef* bytes_of(const string& text) { return reinterpret_cast<Bytef*>(const_cast<char*>(text.data())); }

// Letters of equal odds, at which lanes are slow to fall in step; of unequal odds, for long codes; and repeats.
string make_data(Choices& choose) {
  std::minstd_rand random(static_cast<uint32_t>(choose.upto(255)));
  string data;
  for (size_t parts = choose.upto(4); parts; --parts) {
    const size_t stop = data.size() + (choose.one_in(16) ? choose.among({8000, 70000}) : choose.upto(1500));
    const size_t letters = choose.among({1, 2, 64, 200, 256}), reach = choose.among({1, 7, 31, 40, 32768});
    const size_t longest = choose.among({4, 40, 600}), repeats = choose.among({0, 1, 8, 16});
    const bool unequal = choose.one_in(2);
    while (data.size() < stop) {
      if (!data.empty() && random() % 16 < repeats) {
        const size_t distance = 1 + random() % std::min(reach, data.size());
        for (size_t left = random() % longest; left; --left) data += data[data.size() - distance];
      }
      data += static_cast<char>(random() % letters >> (unequal ? __builtin_clzl(random() % 256 + 1) % 8 ^ 7 : 0));
    }
  }
  return data;
}

string compress(const string& data, Choices& choose) {
  z_stream stream{};
  const int strategy = choose.among({Z_DEFAULT_STRATEGY, Z_HUFFMAN_ONLY, Z_RLE, Z_FIXED});
  CHECK(deflateInit2(&stream, choose.among({1, 0, 6}), Z_DEFLATED, kGzipWindow, choose.among({7, 1, 4}), strategy) ==
        Z_OK);
  string packed(2 * data.size() + 1024, 0);
  stream.next_in = bytes_of(data), stream.next_out = bytes_of(packed);
  stream.avail_out = static_cast<uInt>(packed.size());
  for (size_t flushes = choose.upto(3); flushes; --flushes) {
    stream.avail_in = static_cast<uInt>(choose.upto(data.size() - stream.total_in));
    deflate(&stream, choose.among({Z_SYNC_FLUSH, Z_PARTIAL_FLUSH, Z_BLOCK}));
  }
  stream.avail_in = static_cast<uInt>(data.size() - stream.total_in);
  CHECK(deflate(&stream, Z_FINISH) == Z_STREAM_END);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

std::optional<string> inflate_all(const string& packed, size_t step) {
  MemorySource source(view_of(packed));
  const Crc32 sum = [](uint32_t start, const uint8_t* data, uint32_t size) {
    return static_cast<uint32_t>(crc32(start, data, size));
  };
  const auto inflater = std::make_unique<gzip::Inflater>(source, sum);
  string data, piece(step, 0);
  try {
    while (const size_t got = inflater->read(bytes_of(piece), step)) data.append(piece, 0, got);
  } catch (const gzip::Refused&) {
    return std::nullopt;
  }
  return data;
}

// A member of some blocks, whose trailer is that of all that zlib makes of them. So no checksum hides a difference.
std::pair<string, std::optional<string>> sealed(const string& header, const string& blocks) {
  z_stream stream{};
  CHECK(inflateInit2(&stream, -15) == Z_OK);
  stream.next_in = bytes_of(blocks), stream.avail_in = static_cast<uInt>(blocks.size());
  string data, piece(1 << 14, 0);
  int status = Z_OK;
  while (status == Z_OK) {
    stream.next_out = bytes_of(piece), stream.avail_out = static_cast<uInt>(piece.size());
    status = inflate(&stream, Z_NO_FLUSH);
    data.append(piece, 0, piece.size() - stream.avail_out);
  }
  inflateEnd(&stream);
  if (status != Z_STREAM_END) return {header + blocks, std::nullopt};
  const auto sum = static_cast<uint32_t>(crc32(0, bytes_of(data), static_cast<uInt>(data.size())));
  return {header + blocks.substr(0, stream.total_in) + little_endian(sum) +
              little_endian(static_cast<uint32_t>(data.size())),
          data};
}

void run(Choices& choose) {
  const string data = make_data(choose), packed = compress(data, choose);
  const size_t step = choose.among({1 << 17, 4096, 100});
  if (choose.one_in(4)) {
    CHECK(inflate_all(packed + string(choose.upto(3), 0) + packed, step) == data + data);
    CHECK(inflate_all(choose.damaged(packed, 1), step).value_or(data) == data);
    return;
  }
  const string blocks = choose.one_in(8) ? choose.rest() : choose.damaged(packed.substr(kHeaderSize), 2);
  const auto [member, expected] = sealed(packed.substr(0, kHeaderSize), blocks);
  CHECK(inflate_all(member, step) == expected);
}

}  // namespace
}  // namespace headrace::fuzz

FUZZ(headrace::fuzz::run)
