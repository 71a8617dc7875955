// Images: any header, Huffman scan or plan is either handled within its buffers or refused.
#include "image/huffman.h"
#include "image/painter.h"
#include "image/upright.h"
#include "support.h"

namespace headrace::fuzz {
namespace {

string segment(char marker, const string& body) {
  return string{'\xff', marker} + big_endian(static_cast<uint16_t>(body.size() + 2)) + body;
}

string make_table(Choices& choose, char name) {
  string counts;
  size_t symbols = 0, room = 1;
  for (int length = 1; length <= 16; ++length) {
    const size_t count = choose.upto(std::min<size_t>(2 * room, 4));
    room = 2 * room - count;
    symbols += count;
    counts += static_cast<char>(count);
  }
  const size_t highest = name ? 255 : 16;
  return name + counts + choose.times(symbols, [&] { return string(1, static_cast<char>(choose.upto(highest))); });
}

string make_jpeg(Choices& choose) {
  const size_t components = 1 + choose.upto(3);
  const string count(1, static_cast<char>(components));
  string jpeg = "\xff\xd8" + segment('\xc4', make_table(choose, 0) + make_table(choose, 0x10));
  jpeg += segment('\xc0', "\x08" + choose.exactly(4) + count + choose.times(components, [&] {
    return string{1, choose.among<char>({0x11, 0x21, 0x22, 0x33}), 0};
  }));
  jpeg += segment('\xdd', big_endian(static_cast<uint16_t>(choose.upto(2))));
  jpeg += segment('\xda', count + choose.times(components, [] { return string{1, 0}; }) + "abc");
  return choose.damaged(jpeg, 3);
}

void scan(Choices& choose) {
  const string start = choose.one_in(8) ? "" : make_jpeg(choose);
  const Exact image(start + choose.rest());
  const ImageHeader header = read_image_header(image.view());
  CHECK(header.height >= 0 && header.width >= 0 && !((header.height | header.width) >> 31));
  static HuffmanScan decoder;
  if (header.format != ImageFormat::kJpeg || !decoder.open(image.view(), 20, 100)) return;
  int16_t blocks[10][64], *pointers[10];
  std::copy(std::begin(blocks), std::end(blocks), pointers);
  for (int mcu = 0; mcu < 1000 && decoder.next(mcu % 5 ? pointers : nullptr);) ++mcu;
}

int64_t from(Choices& choose, int64_t lowest, int64_t highest) {
  return lowest + static_cast<int64_t>(choose.upto(static_cast<size_t>(highest - lowest)));
}

AxisPlan make_axis(Choices& choose, int64_t source, int64_t place) {
  AxisPlan axis;
  axis.size = from(choose, 1, source);
  axis.start = from(choose, 0, source - axis.size);
  axis.resized = from(choose, 1, choose.one_in(8) ? int64_t{1} << 40 : 80);
  axis.kept = from(choose, 1, std::min(axis.resized, place));
  axis.offset = from(choose, 0, axis.resized - axis.kept);
  return axis;
}

// However it is resized, a flat image stays flat.
void paint(Choices& choose) {
  const bool deep = choose.one_in(3);
  const ImageHeader header{ImageFormat::kPng, from(choose, 1, 70), from(choose, 1, 70),
                           deep ? 16 : 8,     Colors::kFull,       from(choose, 1, 8)};
  const int64_t bytes = deep ? 2 : 1;
  const auto shade = static_cast<uint8_t>(from(choose, 1, 255));
  const Exact image(string(static_cast<size_t>(3 * bytes * header.height * header.width), static_cast<char>(shade)));
  ImageStyle style;
  style.type = deep ? PixelType::kUint16 : PixelType::kUint8;
  style.gray = choose.one_in(2);
  style.channels_first = choose.one_in(2);
  style.sampling = static_cast<Sampling>(choose.upto(2));
  ImagePlan plan{{},
                 {},
                 static_cast<Method>(choose.upto(3)),
                 choose.one_in(2),
                 static_cast<ColorChange>(choose.upto(2)),
                 {1, 1, 1},
                 from(choose, 1, 40),
                 from(choose, 1, 40),
                 0};
  plan.rows = make_axis(choose, is_transposed(header) ? header.width : header.height, plan.height);
  plan.columns = make_axis(choose, is_transposed(header) ? header.height : header.width, plan.width);
  const int64_t channels = style.gray ? 1 : 3;
  std::vector<uint8_t> batch(static_cast<size_t>(plan.height * plan.width * channels * bytes));
  ImagePainter(style, batch.data(), batch.size()).paint(raw_codec(), image.view(), header, plan);
  CHECK(std::count(batch.begin(), batch.end(), shade) == plan.rows.kept * plan.columns.kept * channels * bytes);
}

void run(Choices& choose) { choose.one_in(4) ? paint(choose) : scan(choose); }

}  // namespace
}  // namespace headrace::fuzz

FUZZ(headrace::fuzz::run)
