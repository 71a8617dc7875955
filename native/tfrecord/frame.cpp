#include "tfrecord/frame.h"

#include <algorithm>

#include "core/crc32c.h"
#include "core/crc32c_paths.h"

namespace headrace {
namespace {

// Far above any real record, and low enough that sums of lengths and offsets cannot overflow.
constexpr uint64_t kImpossibleLength = uint64_t{1} << 48;

constexpr size_t kPiece = 1024;  // a longer burst of prefetches would stall
constexpr size_t kShort = 64;

template <class Crc>
bool check_header(Crc crc, const uint8_t* at) {
  const uint64_t length = load<uint64_t>(at);
  return length < kImpossibleLength && mask_crc(~crc.word(~0u, length)) == load<uint32_t>(at + 8);
}

// Takes the short and sound records from `here` on, with few steps for each. `end` leaves room for one after it.
template <class Crc>
size_t frame_short(Crc crc, const uint8_t* data, size_t here, size_t end, size_t ahead, size_t*& found) {
  size_t* out = found;
  while (here < end) {
    const uint8_t* const header = data + here;
    const uint64_t length = load<uint64_t>(header);
    if (length < 8 || length > kShort || !check_header(crc, header)) break;
    __builtin_prefetch(header + ahead, 1);
    if (mask_crc(~crc.extend(~0u, header + kHeaderSize, length)) != load<uint32_t>(header + kHeaderSize + length))
      break;
    *out++ = here;
    here += length + kFramingSize;
  }
  found = out;
  return here;
}

}  // namespace

bool is_header(const uint8_t* at) {
  return with_crc([&](auto crc) { return check_header(crc, at); });
}

const uint8_t* find_header(View data) {
  if (data.size() < kHeaderSize) return nullptr;
  return with_crc([&](auto crc) -> const uint8_t* {
    // The top byte of a length is zero, which memchr finds many bytes at a time.
    const uint8_t* const last = data.end - kHeaderSize + 7;
    for (const uint8_t* top = data.begin + 7; top <= last; ++top) {
      if (*top) top = static_cast<const uint8_t*>(std::memchr(top, 0, static_cast<size_t>(last - top) + 1));
      if (!top) break;
      if (check_header(crc, top - 7)) return top - 7;
    }
    return nullptr;
  });
}

FrameStop frame_records(View data, size_t& at, size_t limit, size_t upcoming, Array<size_t>& found) {
  const size_t size = data.size();
  size_t* const first = found.room((size - at) / kFramingSize);
  size_t* to = first;
  size_t next = at;
  const FrameStop stop = with_crc([&, data, size, limit, upcoming](auto crc) {
    size_t here = next;
    size_t* out = to;
    const uint8_t* const start = data.begin + here;
    const size_t short_end = std::min(limit, size - std::min(size, kShort + kFramingSize));
    const size_t ahead = upcoming >= size - here ? size - here : 0;
    size_t fetched = 0;
    const auto sum_and_fetch = [&](uint32_t state, const uint8_t* from, size_t count) {
      const size_t due = std::min(static_cast<size_t>(from - start) + count, upcoming);
      for (; fetched < due; fetched += 64) __builtin_prefetch(data.end + fetched, 1);
      return crc.extend(state, from, count);
    };
    const auto leave = [&](FrameStop reason) {
      next = here;
      to = out;
      return reason;
    };
    while (size - here >= kHeaderSize) {
      const uint8_t* const header = data.begin + here;
      if (HR_UNLIKELY(!check_header(crc, header))) return leave(FrameStop::kBadHeader);
      if (HR_UNLIKELY(here >= limit)) return leave(FrameStop::kLimit);
      const uint64_t length = load<uint64_t>(header);
      if (HR_UNLIKELY(length + kFramingSize > size - here)) break;
      const uint8_t* from = header + kHeaderSize;
      size_t left = length;
      uint32_t state = ~0u;
      for (; left >= 2 * kPiece; left -= kPiece, from += kPiece) state = sum_and_fetch(state, from, kPiece);
      const uint32_t computed = mask_crc(~sum_and_fetch(state, from, left));
      if (HR_UNLIKELY(computed != load<uint32_t>(header + kHeaderSize + length))) return leave(FrameStop::kBadPayload);
      *out++ = here;
      here += length + kFramingSize;
      if (length <= kShort) {
        here = frame_short(crc, data.begin, here, short_end, ahead, out);
        fetched = static_cast<size_t>(data.begin + here - start);
      }
    }
    return leave(FrameStop::kIncomplete);
  });
  found.advance(static_cast<size_t>(to - first));
  at = next;
  return stop;
}

}  // namespace headrace
