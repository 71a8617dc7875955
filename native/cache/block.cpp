#include "cache/block.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>

#include "core/crc32c.h"

namespace headrace::cache {
namespace {

uint32_t check_of(const Header& header, uint32_t seed) {
  const auto* begin = reinterpret_cast<const uint8_t*>(&header);
  return crc32c({begin, begin + offsetof(Header, check)}, seed);
}

std::optional<size_t> read_pages(int descriptor, uint32_t seed, size_t start, uint8_t* to, size_t size) {
  Header header;
  if (pread(descriptor, &header, sizeof header, 0) != sizeof header) return {};
  if (header.check != check_of(header, seed) || header.size > kBlock) return {};
  if (start >= header.size || size == 0) return 0;
  const size_t stop = start + std::min(size, header.size - start);
  const size_t first = start / kPage, last = (stop + kPage - 1) / kPage;
  const size_t low = first * kPage, high = std::min<size_t>(last * kPage, header.size);
  // The rest of the first and last pages goes elsewhere, so the wanted bytes need no second copy.
  uint8_t before[kPage], after[kPage];
  const iovec parts[] = {{before, start - low}, {to, stop - start}, {after, high - stop}};
  if (preadv(descriptor, parts, 3, static_cast<off_t>(sizeof header + low)) != static_cast<ssize_t>(high - low)) {
    return {};
  }
  uint32_t sum = header.sums[first];
  for (const iovec& part : parts) {
    const auto* begin = static_cast<const uint8_t*>(part.iov_base);
    sum = crc32c({begin, begin + part.iov_len}, sum);
  }
  if (sum != header.sums[last]) return {};
  return stop - start;
}

}  // namespace

Header header_of(View data, uint32_t seed) {
  Header header{static_cast<uint32_t>(data.size()), {seed}, 0};
  for (size_t page = 0; page < kPages; ++page) {
    const size_t size = std::min(kPage, data.size());
    header.sums[page + 1] = crc32c({data.begin, data.begin + size}, header.sums[page]);
    data.begin += size;
  }
  header.check = check_of(header, seed);
  return header;
}

std::optional<size_t> read_block(const char* path, uint32_t seed, size_t start, uint8_t* to, size_t size) {
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return {};
  const auto got = read_pages(descriptor, seed, start, to, size);
  close(descriptor);
  return got;
}

}  // namespace headrace::cache
