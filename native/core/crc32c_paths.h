// The implementations of CRC-32C, as policies that hot loops inline. `extend` works on the raw, uninverted state.
#pragma once

#include <array>

#include "core/bytes.h"
#include "core/cpu.h"

#if defined(__x86_64__)
#include <immintrin.h>
#define HR_CRC_TARGET __attribute__((target("sse4.2,pclmul")))
#define HR_WIDE_CRC_TARGET __attribute__((target("sse4.2,pclmul,avx512f,avx512vl,avx512bw,vpclmulqdq,bmi2")))
#elif defined(__aarch64__) && defined(__clang__)
#define HR_CRC_TARGET __attribute__((target("crc")))
#elif defined(__aarch64__)
#define HR_CRC_TARGET __attribute__((target("+crc")))
#endif

namespace headrace {

constexpr uint32_t times_x(uint32_t state) { return (state >> 1) ^ (state & 1 ? 0x82f63b78 : 0); }

struct PortableCrc {
  static constexpr auto kTables = [] {
    std::array<std::array<uint32_t, 256>, 8> tables{};
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t state = byte;
      for (auto& table : tables) {
        for (int bit = 0; bit < 8; ++bit) state = times_x(state);
        table[byte] = state;
      }
    }
    return tables;
  }();

  static uint32_t word(uint32_t state, uint64_t value) {
    value ^= state;
    state = 0;
    for (int byte = 0; byte < 8; ++byte) state ^= kTables[7 - byte][(value >> (8 * byte)) & 0xff];
    return state;
  }

  static uint32_t extend(uint32_t state, const uint8_t* data, size_t size) {
    for (; size >= 8; data += 8, size -= 8) state = word(state, load<uint64_t>(data));
    for (; size; ++data, --size) state = (state >> 8) ^ kTables[0][(state ^ *data) & 0xff];
    return state;
  }
};

#ifdef HR_CRC_TARGET
struct HardwareCrc {
#if defined(__x86_64__)
  HR_CRC_TARGET static uint32_t word(uint32_t state, uint64_t value) {
    return static_cast<uint32_t>(_mm_crc32_u64(state, value));
  }
#else
  HR_CRC_TARGET static uint32_t word(uint32_t state, uint64_t value) {
    asm("crc32cx %w0, %w0, %x1" : "+r"(state) : "r"(value));
    return state;
  }
#endif

  HR_CRC_TARGET static uint32_t extend(uint32_t state, const uint8_t* data, size_t size) {
    if (size < 8) return PortableCrc::extend(state, data, size);
#if defined(__x86_64__)
    while (size >= 2 * kRound) {
      const size_t rounds = size / kRound < kMostRounds ? size / kRound : kMostRounds;
      state = fold(state, data, rounds);
      data += rounds * kRound;
      size -= rounds * kRound;
    }
#endif
    for (; size >= 8; data += 8, size -= 8) state = word(state, load<uint64_t>(data));
    // The last 0 to 7 bytes, without a branch: leading zeros leave a zero state as it is.
    const unsigned bits = static_cast<unsigned>(size) * 8;
    const uint64_t tail = load<uint64_t>(data + size - 8) >> 1 >> (63 - bits);
    return word(0, (tail ^ state) << 1 << (63 - bits)) ^ static_cast<uint32_t>(uint64_t{state} >> bits);
  }

#if defined(__x86_64__)
 protected:
  // The CRC and the multiply instructions run on different units, so each round gives both a share:
  // 32 bytes to two lanes of carry-less folding, and kWords words to each of kChains chains of CRC instructions.
  static constexpr size_t kChains = 3, kWords = 4, kRound = 32 + kChains * 8 * kWords, kMostRounds = 32;

  // kShift[n] is x^(64 n - 33): multiplying by it moves a value n words further from the end.
  static constexpr auto kShift = [] {
    std::array<uint32_t, kChains * kWords * kMostRounds + 1> shifts{};
    uint32_t power = 1;
    for (size_t words = 1; words < shifts.size(); ++words) {
      shifts[words] = power;
      for (int bit = 0; bit < 64; ++bit) power = times_x(power);
    }
    return shifts;
  }();

  HR_CRC_TARGET static __m128i move(__m128i lane, __m128i by, __m128i next) {
    return _mm_xor_si128(_mm_xor_si128(_mm_clmulepi64_si128(lane, by, 0x00), next),
                         _mm_clmulepi64_si128(lane, by, 0x11));
  }

  static __m128i lane_at(const uint8_t* data) { return _mm_loadu_si128(reinterpret_cast<const __m128i*>(data)); }

  // A state, as a word to be summed so many words later.
  HR_CRC_TARGET static __m128i moved(uint32_t state, size_t words) {
    return _mm_clmulepi64_si128(_mm_cvtsi32_si128(static_cast<int>(state)),
                                _mm_cvtsi32_si128(static_cast<int>(kShift[words])), 0x00);
  }

  HR_CRC_TARGET static uint32_t fold(uint32_t state, const uint8_t* data, size_t rounds) {
    const size_t words = kWords * rounds;  // in a chain
    const uint8_t* chained = data + 32 * rounds;
    uint64_t chains[kChains] = {};
    const auto extend_chains = [&]() HR_CRC_TARGET {
      for (size_t count = 0; count < kWords; ++count, chained += 8) {
        for (size_t chain = 0; chain < kChains; ++chain) {
          chains[chain] = _mm_crc32_u64(chains[chain], load<uint64_t>(chained + 8 * words * chain));
        }
      }
    };
    __m128i first = _mm_xor_si128(lane_at(data), _mm_cvtsi32_si128(static_cast<int>(state)));
    __m128i second = lane_at(data + 16);
    extend_chains();
    const __m128i by_32_bytes = _mm_set_epi64x(kShift[4], kShift[5]);
    for (size_t round = 1; round < rounds; ++round) {
      first = move(first, by_32_bytes, lane_at(data + 32 * round));
      second = move(second, by_32_bytes, lane_at(data + 32 * round + 16));
      extend_chains();
    }
    const __m128i both = move(first, _mm_set_epi64x(kShift[2], kShift[3]), second);
    __m128i sum = moved(word(word(0, _mm_cvtsi128_si64(both)), _mm_extract_epi64(both, 1)), kChains * words);
    for (size_t chain = 0; chain + 1 < kChains; ++chain) {
      sum ^= moved(static_cast<uint32_t>(chains[chain]), (kChains - 1 - chain) * words);
    }
    return word(0, _mm_cvtsi128_si64(sum)) ^ static_cast<uint32_t>(chains[kChains - 1]);
  }
#endif
};

template <class Function>
HR_CRC_TARGET __attribute__((flatten)) auto with_hardware_crc(Function function) {
  return function(HardwareCrc{});
}
#endif

#ifdef HR_WIDE_CRC_TARGET
// Folds 64 bytes with each pair of multiplications.
struct WideCrc : HardwareCrc {
  HR_WIDE_CRC_TARGET static uint32_t extend(uint32_t state, const uint8_t* data, size_t size) {
    if (size < 4 * kLine) return HardwareCrc::extend(state, data, size);
    // Zeros go in front, where they change nothing, so that the data ends with a whole line. The state belongs over the
    // first four bytes, which the first line therefore holds, or else are taken before it.
    if (size % kLine - 1 < 3) {
      state = word(state, load<uint64_t>(data));
      data += 8, size -= 8;
    }
    const size_t zeros = -size % kLine;
    const uint8_t* const end = data + size;
    const __m512i states = _mm512_set1_epi32(static_cast<int>(state << zeros % 4 * 8 | state >> -(zeros * 8) % 32));
    data = reinterpret_cast<const uint8_t*>(reinterpret_cast<uintptr_t>(data) - zeros);
    __m512i sum = _mm512_xor_si512(_mm512_maskz_loadu_epi8(~uint64_t{0} << zeros, data),
                                   _mm512_maskz_mov_epi8(uint64_t{15} << zeros, states));
    __m512i second = line_at(data + kLine), third = line_at(data + 2 * kLine), fourth = line_at(data + 3 * kLine);
    for (data += 4 * kLine; end - data >= static_cast<ptrdiff_t>(4 * kLine); data += 4 * kLine) {
      sum = move<4>(sum, line_at(data));
      second = move<4>(second, line_at(data + kLine));
      third = move<4>(third, line_at(data + 2 * kLine));
      fourth = move<4>(fourth, line_at(data + 3 * kLine));
    }
    sum = move<2>(move<1>(sum, second), move<1>(third, fourth));
    for (; data != end; data += kLine) sum = move<1>(sum, line_at(data));

    const __m512i to_last = _mm512_set_epi64(0, 0, kShift[2], kShift[3], kShift[4], kShift[5], kShift[6], kShift[7]);
    alignas(kLine) __m128i lanes[4];
    _mm512_store_si512(lanes, move(sum, to_last, _mm512_maskz_mov_epi64(0xc0, sum)));
    const __m128i last = lanes[0] ^ lanes[1] ^ lanes[2] ^ lanes[3];
    return word(word(0, _mm_cvtsi128_si64(last)), _mm_extract_epi64(last, 1));
  }

 private:
  static constexpr size_t kLine = 64;

  HR_WIDE_CRC_TARGET static __m512i line_at(const uint8_t* data) { return _mm512_loadu_si512(data); }

  HR_WIDE_CRC_TARGET static __m512i move(__m512i line, __m512i by, __m512i next) {
    return _mm512_clmulepi64_epi128(line, by, 0x00) ^ _mm512_clmulepi64_epi128(line, by, 0x11) ^ next;
  }

  template <int kLines>
  HR_WIDE_CRC_TARGET static __m512i move(__m512i line, __m512i next) {
    constexpr int64_t high = kShift[8 * kLines], low = kShift[8 * kLines + 1];
    return move(line, _mm512_set_epi64(high, low, high, low, high, low, high, low), next);
  }
};

template <class Function>
HR_WIDE_CRC_TARGET __attribute__((flatten)) auto with_wide_crc(Function function) {
  return function(WideCrc{});
}
#endif

// Calls `function` with the best policy that this processor supports.
template <class Function>
auto with_crc(Function function) {
#ifdef HR_WIDE_CRC_TARGET
  if (cpu().wide) return with_wide_crc(function);
#endif
#ifdef HR_CRC_TARGET
  if (cpu().crc32c) return with_hardware_crc(function);
#endif
  return function(PortableCrc{});
}

}  // namespace headrace
