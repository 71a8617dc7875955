// LZO1X: no stream writes past the stated size or leaves any of it unwritten, and decompressing undoes compressing.
#include "block/lzo.h"

#include <optional>

#include "support.h"

namespace headrace::fuzz {
namespace {

// Noise, runs, and repeats from each of the distances at which the instructions change.
string make_data(Choices& choose) {
  string data;
  for (size_t left = choose.upto(12); left; --left) {
    const size_t size = choose.one_in(8) ? choose.among({238, 300, 2048, 16384, 32768}) : choose.upto(40);
    if (choose.one_in(2) && !data.empty()) {
      data += data.substr(choose.upto(data.size() - 1), size);
    } else {
      data += choose.one_in(2) ? choose.exactly(size) : string(size, static_cast<char>(choose.upto(255)));
    }
  }
  return data;
}

std::optional<string> decompress(const string& stream, size_t size, uint8_t filler) {
  std::vector<uint8_t> to(size, filler);
  if (!lzo_decompress(Exact(stream).view(), to.data(), size)) return std::nullopt;
  return string(reinterpret_cast<const char*>(to.data()), size);
}

void run(Choices& choose) {
  const string data = make_data(choose);
  std::vector<uint8_t> room(lzo_bound(data.size()));
  const size_t used = lzo_compress(Exact(data).view(), room.data());
  const string stream(reinterpret_cast<const char*>(room.data()), used);
  CHECK(decompress(stream, data.size(), 0) == data);
  CHECK(!decompress(stream, data.size() + 1, 0) && (data.empty() || !decompress(stream, data.size() - 1, 0)));

  const size_t size = choose.one_in(2) ? choose.upto(4096) : data.size();
  const string odd = choose.one_in(4) ? choose.rest() + string("\x11\0\0", 3) : choose.damaged(stream, 1);
  CHECK(decompress(odd, size, 0) == decompress(odd, size, 0xff));
}

}  // namespace
}  // namespace headrace::fuzz

FUZZ(headrace::fuzz::run)
