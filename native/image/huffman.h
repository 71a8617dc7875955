// The Huffman decoding of a baseline JPEG, which is three quarters of libjpeg's work. This one takes up to two
// coefficients for each look-up, without a branch. It gives up on anything unusual, and libjpeg then starts afresh.
#pragma once

#include <string>
#include <vector>

#include "image/header.h"

namespace headrace {

class HuffmanTable {
 public:
  static constexpr int kLookupBits = 10;

  // A code's length is 0 if there is no such code. Its symbol holds a run of zeros and the size of a coefficient.
  struct Code {
    uint8_t length, symbol;
  };

  // One or two coefficients. The first lies within the bits looked up; of the last, only the code must.
  struct alignas(8) Pair {
    uint8_t first_step, last_step;  // from the coefficient before the pair to each, in zigzag order
    int16_t first;
    uint16_t last_mask;  // a one for each bit of the last's value
  };

  // From the 16 counts and the symbols of a DHT segment. False if they describe no code.
  bool define(View definition);

  // What the top of `bits` starts with.
  Code code_at(uint64_t bits) const;
  const Pair& pair_at(uint64_t bits) const { return pairs_[bits >> (64 - kLookupBits)]; }
  size_t pair_length_at(uint64_t bits) const { return pair_lengths_[bits >> (64 - kLookupBits)]; }

 private:
  void define_pair(size_t index);

  Pair pairs_[1 << kLookupBits];
  uint8_t pair_lengths_[1 << kLookupBits];  // apart, because each look-up waits for the length before it
  Code short_codes_[1 << kLookupBits];
  uint32_t ends_[17];    // of the codes of each length, as 16 bits
  int32_t symbols_[17];  // a code of each length plus this is the place of its symbol in `definition_`
  std::string definition_;
};

// Keeps its tables from image to image, since most images have the same.
class HuffmanScan {
 public:
  // False unless the image is one baseline scan, with all of its tables. MCUs with no pixel in the columns
  // [left, right) will be passed over.
  bool open(View jpeg, int64_t left, int64_t right);

  // Decodes the next MCU into `blocks`, or passes over it if they are null. False at damage.
  bool next(int16_t* const* blocks);

 private:
  static constexpr size_t kMostBlocks = 10, kMostComponents = 4, kTables = 8;

  struct Unit {  // one block of an MCU
    const HuffmanTable *dc, *ac;
    size_t component;
  };

  bool plan_units(View frame, View scan, const View* definitions);
  void unstuff(View data);
  bool restart();
  template <bool kStore>
  bool read_mcu();

  HuffmanTable tables_[kTables];  // four for DC, then four for AC
  std::vector<Unit> units_;
  std::vector<uint8_t> bytes_;  // without markers and stuffing
  std::vector<size_t> ends_;    // of each restart interval, in `bytes_`
  size_t position_;             // in bits
  size_t interval_, restart_every_, until_restart_;
  int64_t width_, mcu_width_, left_, right_, column_;  // in pixels
  uint32_t predictions_[kMostComponents];
  alignas(32) int16_t coefficients_[(kMostBlocks + 3) * 64];  // in zigzag order, and all 0 between MCUs
};

}  // namespace headrace
