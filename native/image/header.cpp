#include "image/header.h"

#include <algorithm>
#include <utility>

namespace headrace {
namespace {

using namespace std::string_view_literals;

bool has(View data, size_t at, std::string_view text) {
  return data.size() >= at + text.size() && data.text().substr(at, text.size()) == text;
}

int64_t big32(const uint8_t* at) { return big16(at) << 16 | big16(at + 2); }
int64_t little24(const uint8_t* at) { return at[0] | at[1] << 8 | at[2] << 16; }

// From the first directory of an EXIF block. Where that is missing or damaged, the image counts as upright.
int64_t exif_orientation(View exif) {
  constexpr uint64_t kEntry = 12, kOrientationTag = 0x0112, kLongType = 4;
  if (has(exif, 0, "Exif\0\0"sv)) exif.begin += 6;
  const bool big = has(exif, 0, "MM");
  if (!big && !has(exif, 0, "II")) return 1;
  const auto number = [&](uint64_t at, uint64_t size) {
    uint64_t value = 0;
    for (uint64_t byte = 0; byte < size && at + size <= exif.size(); ++byte)
      value = value << 8 | exif.begin[at + (big ? byte : size - 1 - byte)];
    return value;
  };
  const uint64_t first = number(4, 4) + 2, end = std::min<uint64_t>(first + number(first - 2, 2) * kEntry, exif.size());
  for (uint64_t entry = first; entry < end; entry += kEntry) {
    if (number(entry, 2) != kOrientationTag) continue;
    const uint64_t orientation = number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
    return orientation >= 1 && orientation <= 8 ? static_cast<int64_t>(orientation) : 1;
  }
  return 1;
}

ImageHeader jpeg_header(View data) {
  ImageHeader header{ImageFormat::kJpeg};
  bool framed = false;
  const uint8_t* at = data.begin + 2;
  while (data.end - at >= 10) {
    const uint8_t marker = at[1];
    // Decoders pass over fill, stray bytes and markers that have no body.
    if (at[0] != 0xff || marker == 0xff || marker <= 0x01 || (marker >= 0xd0 && marker <= 0xd7)) {
      ++at;
      continue;
    }
    const bool starts_frame = marker >> 4 == 0xc && marker != 0xc4 && marker != 0xc8 && marker != 0xcc;
    if (starts_frame && !std::exchange(framed, true)) {
      const ImageFormat format = marker == 0xc3 ? ImageFormat::kLosslessJpeg : ImageFormat::kJpeg;
      const Colors colors = at[9] == 1 ? Colors::kGray : Colors::kFull;
      header = {format, big16(at + 5), big16(at + 7), at[4], colors, header.orientation};
    }
    const bool too_late = marker >= 0xd8 && marker <= 0xda;  // another start, the end, or a scan
    if (too_late || big16(at + 2) > data.end - at - 2) break;
    const View segment{at, at + 2 + big16(at + 2)};
    if (marker == 0xe1 && header.orientation == 1 && has(segment, 4, "Exif\0\0"sv))
      header.orientation = exif_orientation({at + 4, segment.end});
    at = segment.end;
  }
  return header;
}

ImageHeader png_header(View data) {
  if (data.size() < 26 || !has(data, 12, "IHDR")) return {ImageFormat::kPng};
  const int64_t width = big32(data.begin + 16), height = big32(data.begin + 20);
  if ((width | height) >> 31) return {ImageFormat::kPng};
  const uint8_t type = data.begin[25];
  const Colors colors = type == 3 ? Colors::kPalette : type & 2 ? Colors::kFull : Colors::kGray;
  ImageHeader header{ImageFormat::kPng, height, width, data.begin[24], colors};
  // A chunk is its size, its name, its body and a checksum.
  for (View rest{data.begin + 8, data.end}; rest.size() >= 12;) {
    const auto size = static_cast<size_t>(big32(rest.begin));
    if (size > rest.size() - 12) break;
    if (has(rest, 4, "eXIf")) header.orientation = exif_orientation({rest.begin + 8, rest.begin + 8 + size});
    rest.begin += size + 12;
  }
  return header;
}

// A chunk is its name, its size, and its body, which is padded to an even size.
int64_t webp_orientation(View data) {
  for (size_t at = 12; at + 8 <= data.size();) {
    const size_t size = load<uint32_t>(data.begin + at + 4);
    if (size > data.size() - at - 8) break;
    if (has(data, at, "EXIF")) return exif_orientation({data.begin + at + 8, data.begin + at + 8 + size});
    at += 8 + size + size % 2;
  }
  return 1;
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
    const ImageFormat format = at[20] & 2 ? ImageFormat::kAnimatedWebp : ImageFormat::kWebp;
    return {format, little24(at + 27) + 1, little24(at + 24) + 1, 8, Colors::kFull, webp_orientation(data)};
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
