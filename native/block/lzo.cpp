#include "block/lzo.h"

#include <algorithm>
#include <vector>

namespace headrace {
namespace {

constexpr size_t kNear = 2048, kMiddle = 16384, kFurthest = 49151;
constexpr size_t kStride = 16;  // copies overshoot by up to this much where there is room

class Decompressor {
 public:
  Decompressor(View input, uint8_t* to, size_t size) : in_(input), first_(to), out_(to), end_(to + size) {}

  bool run() {
    size_t state = 0;  // literals after the last match, with 4 for a whole run of them
    if (!in_.empty() && *in_.begin > 17) {
      const size_t count = *in_.begin++ - size_t{17};
      if (!literals(count)) return false;
      state = std::min<size_t>(count, 4);
    }
    // Every instruction is followed by at least the three bytes that end the stream.
    while (in_.size() >= 3) {
      const size_t code = *in_.begin++;
      size_t length, distance;
      if (code >= 64) {
        length = 1 + (code >> 5);
        distance = 1 + (code >> 2 & 7) + 8 * size_t{*in_.begin++};
        state = code & 3;
      } else if (code >= 16) {
        const size_t mask = code >= 32 ? 31 : 7;
        length = 2 + extended(code & mask, mask);
        if (in_.size() < 2) return false;
        const size_t word = load<uint16_t>(in_.begin);
        in_.begin += 2;
        distance = (code >= 32 ? 1 : kMiddle + 2048 * (code & 8)) + (word >> 2);
        if (code < 32 && distance == kMiddle) return in_.empty() && out_ == end_;
        state = word & 3;
      } else if (state == 0) {
        if (!literals(3 + extended(code, 15))) return false;
        state = 4;
        continue;
      } else {
        length = state == 4 ? 3 : 2;
        distance = (state == 4 ? kNear + 1 : 1) + (code >> 2) + 4 * size_t{*in_.begin++};
        state = code & 3;
      }
      if (!match(distance, length) || !literals(state)) return false;
    }
    return false;
  }

 private:
  size_t room() const { return static_cast<size_t>(end_ - out_); }

  // If the input runs out, the caller's next check fails.
  size_t extended(size_t bits, size_t base) {
    if (HR_LIKELY(bits)) return bits;
    for (; !in_.empty(); base += 255) {
      if (const uint8_t byte = *in_.begin++) return base + byte;
    }
    return base;
  }

  bool literals(size_t count) {
    if (HR_LIKELY(count <= kStride && in_.size() >= kStride && room() >= kStride)) {
      std::memcpy(out_, in_.begin, kStride);
    } else {
      if (count > in_.size() || count > room()) return false;
      if (count) std::memcpy(out_, in_.begin, count);
    }
    in_.begin += count;
    out_ += count;
    return true;
  }

  bool match(size_t distance, size_t length) {
    if (HR_UNLIKELY(distance > static_cast<size_t>(out_ - first_) || length > room())) return false;
    const uint8_t* const from = out_ - distance;
    if (HR_LIKELY(distance >= kStride && room() - length >= kStride)) {
      for (size_t i = 0; i < length; i += kStride) std::memcpy(out_ + i, from + i, kStride);
    } else {
      for (size_t i = 0; i < length; ++i) out_[i] = from[i];
    }
    out_ += length;
    return true;
  }

  View in_;
  uint8_t* const first_;
  uint8_t* out_;
  uint8_t* const end_;
};

class Emitter {
 public:
  explicit Emitter(uint8_t* to) : first_(to), out_(to) {}

  void literals(View run) {
    const size_t count = run.size();
    if (count == 0) return;
    if (out_ == first_ && count <= 238) {
      put(17 + count);
    } else if (count <= 3) {
      out_[-2] |= static_cast<uint8_t>(count);  // every kind of match keeps two bits for this there
    } else {
      put_length(0, count - 3, 15);
    }
    out_ = std::copy(run.begin, run.end, out_);
  }

  void match(size_t distance, size_t length) {
    if (length <= 8 && distance <= kNear) {
      put((length - 1) << 5 | ((distance - 1) & 7) << 2);
      put((distance - 1) >> 3);
      return;
    }
    const size_t beyond = distance - (distance <= kMiddle ? 1 : kMiddle);
    if (distance <= kMiddle) {
      put_length(32, length - 2, 31);
    } else {
      put_length(16 | (beyond >> 11 & 8), length - 2, 7);
    }
    put(beyond << 2);
    put(beyond >> 6);
  }

  size_t finish() {
    for (const size_t byte : {17, 0, 0}) put(byte);
    return static_cast<size_t>(out_ - first_);
  }

 private:
  void put(size_t byte) { *out_++ = static_cast<uint8_t>(byte); }

  void put_length(size_t code, size_t length, size_t most) {
    if (length <= most) return put(code | length);
    put(code);
    for (length -= most; length > 255; length -= 255) put(0);
    put(length);
  }

  uint8_t* const first_;
  uint8_t* out_;
};

}  // namespace

bool lzo_decompress(View input, uint8_t* to, size_t size) { return Decompressor(input, to, size).run(); }

// Greedy: it takes the last place where the same four bytes stood, and hurries through data that has no matches.
size_t lzo_compress(View input, uint8_t* to) {
  constexpr int kBits = 14;
  std::vector<uint32_t> last(size_t{1} << kBits);
  Emitter emit(to);
  const uint8_t* const data = input.begin;
  const size_t size = input.size();
  size_t pending = 0;
  for (size_t at = 1; at + 4 <= size;) {
    const uint32_t word = load<uint32_t>(data + at);
    uint32_t& slot = last[word * 0x9e3779b1u >> (32 - kBits)];
    const size_t distance = static_cast<uint32_t>(at - slot);
    slot = static_cast<uint32_t>(at);
    if (distance == 0 || distance > kFurthest || load<uint32_t>(data + at - distance) != word) {
      at += 1 + ((at - pending) >> 5);
      continue;
    }
    size_t length = 4;
    while (at + length < size && data[at + length] == data[at + length - distance]) ++length;
    emit.literals({data + pending, data + at});
    emit.match(distance, length);
    pending = at += length;
  }
  emit.literals({data + pending, input.end});
  return emit.finish();
}

}  // namespace headrace
