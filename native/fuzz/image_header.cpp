// Image headers: a size is in range, and the start of a file never gives another size than all of it.
#include "image/header.h"
#include "support.h"

namespace headrace::fuzz {
namespace {

string make_exif(Choices& choose) {
  const auto entry = [&] { return big_endian(choose.among<uint16_t>({0x100, 0x112})) + choose.exactly(10); };
  const string start = string("Exif\0\0MM\0*", 10) + big_endian(uint32_t{8});
  return start + big_endian(static_cast<uint16_t>(choose.upto(4))) + choose.times(choose.upto(3), entry);
}

string make_jpeg(Choices& choose) {
  return "\xff\xd8" + choose.times(choose.upto(6), [&] {
    const string body = choose.one_in(4) ? make_exif(choose) : choose.bytes(12);
    const int marker = choose.one_in(4) ? static_cast<int>(choose.upto(255)) : choose.among({0xe1, 0xc4, 0xc0, 0xc2});
    return string{'\xff', static_cast<char>(marker)} + big_endian(static_cast<uint16_t>(body.size() + 2)) + body;
  });
}

string make_png(Choices& choose) {
  const auto chunk = [](const char* name, const string& body) {
    return big_endian(static_cast<uint32_t>(body.size())) + name + body + "....";
  };
  const string header = chunk("IHDR", choose.bytes(13));
  return "\x89PNG\r\n\x1a\n" + header + chunk("eXIf", make_exif(choose));
}

string make_image(Choices& choose) {
  switch (choose.upto(3)) {
    case 0: return make_jpeg(choose);
    case 1: return make_png(choose);
    case 2: return string("RIFF....WEBPVP8") + choose.among({' ', 'L', 'X'}) + choose.bytes(60);
    default: return choose.rest();
  }
}

void run(Choices& choose) {
  const string image = choose.damaged(make_image(choose), 4);
  const ImageHeader whole = read_image_header(Exact(image).view());
  CHECK(whole.height >= 0 && whole.height <= INT32_MAX && whole.width >= 0 && whole.width <= INT32_MAX);
  CHECK(whole.orientation >= 1 && whole.orientation <= 8);
  const ImageHeader start = read_image_header(Exact(image.substr(0, choose.upto(image.size()))).view());
  if (start.height && start.width) {
    CHECK(start.format == whole.format && start.height == whole.height && start.width == whole.width);
  }
}

}  // namespace
}  // namespace headrace::fuzz

FUZZ(headrace::fuzz::run)
