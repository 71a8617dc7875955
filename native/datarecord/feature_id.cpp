#include "datarecord/feature_id.h"

#include <algorithm>

namespace headrace {
namespace {

constexpr size_t kBlockUnits = 8;  // UTF-16 units in one block of the hash

// It overwrites one block after the units.
uint64_t murmur(uint16_t* units, size_t count) {
  std::fill_n(units + count, kBlockUnits, 0);
  const uint8_t* block = reinterpret_cast<const uint8_t*>(units);
  Murmur hash;
  for (size_t left = count / kBlockUnits; left--; block += 16)
    hash.add(load<uint64_t>(block), load<uint64_t>(block + 8));
  return hash.finish(load<uint64_t>(block), load<uint64_t>(block + 8), 2 * count);
}

// Refuses overlong forms and surrogates.
bool take_code_point(View& text, uint32_t& point) {
  point = *text.begin++;
  if (HR_LIKELY(point < 0x80)) return true;
  const size_t more = point >= 0xf0 ? 3 : point >= 0xe0 ? 2 : 1;
  if (point < 0xc0 || point > 0xf4 || text.size() < more) return false;
  point &= 0x3fu >> more;
  for (size_t i = 0; i < more; ++i) {
    if (*text.begin >> 6 != 2) return false;
    point = point << 6 | (*text.begin++ & 0x3fu);
  }
  constexpr uint32_t kLeast[] = {0, 0x80, 0x800, 0x10000};
  return point >= kLeast[more] && point <= 0x10ffff && point >> 11 != 0x1b;
}

}  // namespace

bool is_utf8(View text) {
  for (uint32_t point; !text.empty();) {
    if (!take_code_point(text, point)) return false;
  }
  return true;
}

bool feature_id(View name, std::vector<uint16_t>& scratch, int64_t& id) {
  if (scratch.size() < name.size() + 2 * kBlockUnits) scratch.resize(name.size() + 2 * kBlockUnits);
  uint16_t* const units = scratch.data();
  size_t count = 0;
  bool may_split = !name.empty() && *name.begin != '#';
  for (uint32_t point; !name.empty();) {
    if (!take_code_point(name, point)) return false;
    if (HR_UNLIKELY(point == '#' && may_split)) {
      const uint64_t before = murmur(units, count);
      std::memcpy(units, &before, sizeof before);
      count = 4;
      may_split = false;
    } else if (HR_LIKELY(point < 0x10000)) {
      units[count++] = static_cast<uint16_t>(point);
    } else {
      units[count++] = static_cast<uint16_t>(0xd800 | (point - 0x10000) >> 10);
      units[count++] = static_cast<uint16_t>(0xdc00 | (point & 0x3ff));
    }
  }
  id = static_cast<int64_t>(murmur(units, count));
  return true;
}

}  // namespace headrace
