// Image headers: a size is in range, and the start of a file never gives another size than all of it.
#include "image/header.h"

#include "support.h"

namespace headrace::fuzz {
namespace {

string make_jpeg(Choices& choose) {
  return "\xff\xd8" + choose.times(choose.upto(6), [&] {
    const string body = choose.bytes(12);
    const int marker = choose.one_in(4) ? static_cast<int>(choose.upto(255)) : choose.among({0xe0, 0xc4, 0xc0, 0xc2});
    return string{'\xff', static_cast<char>(marker)} + big_endian(static_cast<uint16_t>(body.size() + 2)) + body;
  });
}

string make_image(Choices& choose) {
  switch (choose.upto(3)) {
    case 0: return make_jpeg(choose);
    case 1: return "\x89PNG\r\n\x1a\n" + big_endian(uint32_t{13}) + "IHDR" + choose.bytes(13);
    case 2: return string("RIFF....WEBPVP8") + choose.among({' ', 'L', 'X'}) + choose.bytes(20);
    default: return choose.rest();
  }
}

void run(Choices& choose) {
  const string image = choose.damaged(make_image(choose), 4);
  const ImageHeader whole = read_image_header(Exact(image).view());
  CHECK(whole.height >= 0 && whole.height <= INT32_MAX && whole.width >= 0 && whole.width <= INT32_MAX);
  const ImageHeader start = read_image_header(Exact(image.substr(0, choose.upto(image.size()))).view());
  if (start.height && start.width) {
    CHECK(start.format == whole.format && start.height == whole.height && start.width == whole.width);
  }
}

}  // namespace
}  // namespace headrace::fuzz

FUZZ(headrace::fuzz::run)
