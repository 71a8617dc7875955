#include "core/crc32c.h"

#include "core/crc32c_paths.h"

namespace headrace {

uint32_t crc32c(View data, uint32_t before) {
  return ~with_crc([&](auto crc) { return crc.extend(~before, data.begin, data.size()); });
}

}  // namespace headrace
