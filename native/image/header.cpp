#include "image/header.h"

namespace headrace {
namespace {

using namespace std::string_view_literals;

bool has(View data, size_t at, std::string_view text) {
  return data.size() >= at + text.size() && data.text().substr(at, text.size()) == text;
}

int64_t big32(const uint8_t* at) { return big16(at) << 16 | big16(at + 2); }
int64_t little24(const uint8_t* at) { return at[0] | at[1] << 8 | at[2] << 16; }

ImageHeader jpeg_header(View data) {
  const uint8_t* at = data.begin + 2;
  while (data.end - at >= 9) {
    const uint8_t marker = at[1];
    // Decoders pass over fill, stray bytes and markers that have no body.
    if (at[0] != 0xff || marker == 0xff || marker <= 0x01 || (marker >= 0xd0 && marker <= 0xd7)) {
      ++at;
      continue;
    }
    const bool starts_frame = marker >> 4 == 0xc && marker != 0xc4 && marker != 0xc8 && marker != 0xcc;
    if (starts_frame) return {ImageFormat::kJpeg, big16(at + 5), big16(at + 7)};
    const bool too_late = marker >= 0xd8 && marker <= 0xda;  // another start, the end, or a scan
    if (too_late || big16(at + 2) > data.end - at - 2) break;
    at += 2 + big16(at + 2);
  }
  return {ImageFormat::kJpeg};
}

ImageHeader png_header(View data) {
  if (data.size() < 24 || !has(data, 12, "IHDR")) return {ImageFormat::kPng};
  const int64_t width = big32(data.begin + 16), height = big32(data.begin + 20);
  return (width | height) >> 31 ? ImageHeader{ImageFormat::kPng} : ImageHeader{ImageFormat::kPng, height, width};
}

ImageHeader webp_header(View data) {
  const uint8_t* const at = data.begin;
  if (data.size() >= 30 && has(data, 12, "VP8 ")) {
    return {ImageFormat::kWebp, load<uint16_t>(at + 28) & 0x3fff, load<uint16_t>(at + 26) & 0x3fff};
  }
  if (data.size() >= 25 && has(data, 12, "VP8L")) {
    const uint32_t bits = load<uint32_t>(at + 21);
    return {ImageFormat::kWebp, (bits >> 14 & 0x3fff) + 1, (bits & 0x3fff) + 1};
  }
  if (data.size() >= 30 && has(data, 12, "VP8X")) {
    return {at[20] & 2 ? ImageFormat::kAnimatedWebp : ImageFormat::kWebp, little24(at + 27) + 1, little24(at + 24) + 1};
  }
  return {ImageFormat::kWebp};
}

}  // namespace

ImageHeader read_image_header(View data) {
  if (has(data, 0, "\xff\xd8\xff"sv)) return jpeg_header(data);
  if (has(data, 0, "\x89PNG\r\n\x1a\n"sv)) return png_header(data);
  if (has(data, 0, "RIFF") && has(data, 8, "WEBP")) return webp_header(data);
  return {};
}

}  // namespace headrace
