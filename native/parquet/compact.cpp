#include "parquet/compact.h"

namespace headrace::parquet::compact {

void skip(View& input, int type, int depth) {
  constexpr int kDeepest = 32;
  require(depth < kDeepest);
  // A boolean lies in its field's header, but takes a byte as an item.
  const auto skip_item = [&](int item) { skip(input, item == kTrue || item == kFalse ? kByte : item, depth + 1); };
  if (is_integer(type)) {
    next_varint(input);
  } else if (type == kByte || type == kDouble || type == kUuid) {
    next_bytes(input, type == kByte ? 1 : type == kDouble ? 8 : 16);
  } else if (type == kBinary) {
    next_bytes(input, next_varint(input));
  } else if (type == kList || type == kSet) {
    each_item(input, skip_item);
  } else if (type == kStruct) {
    const auto nothing = [](uint64_t, int) { return false; };
    each_field(input, nothing, depth + 1);
  } else {
    require(type == kTrue || type == kFalse);  // Parquet has no maps
  }
}

}  // namespace headrace::parquet::compact
