// Mutating bytes rarely keeps nested lengths and checksums right. So each target reads the fuzzer's input as a
// series of choices, builds nearly valid data from them, and then damages it.
#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "../tests/check.h"
#include "core/records.h"

namespace headrace::fuzz {

using std::string;

inline View view_of(const string& text) {
  const auto* const data = reinterpret_cast<const uint8_t*>(text.data());
  return {data, data + text.size()};
}

inline View view_of(const Array<uint8_t>& bytes) { return {bytes.data(), bytes.data() + bytes.size()}; }

template <class T>
string little_endian(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class T>
string big_endian(T value) {
  const string bytes = little_endian(value);
  return {bytes.rbegin(), bytes.rend()};
}

inline string varint(uint64_t value) {
  string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

inline string delimited(uint64_t field, const string& body) {
  return varint(field << 3 | 2) + varint(body.size()) + body;
}

template <class T>
bool same(const Array<T>& left, const Array<T>& right) {
  return left.size() == right.size() &&
         (!left.size() || !std::memcmp(left.data(), right.data(), left.size() * sizeof(T)));
}

template <class List>
bool same_lists(const List& left, const List& right) {
  return same(left.values, right.values) && same(left.value_offsets, right.value_offsets) &&
         same(left.offsets, right.offsets) && same(left.present, right.present);
}

inline std::vector<View> cut(const Array<uint8_t>& data, const Array<int64_t>& offsets) {
  std::vector<View> records;
  for (size_t row = 1; row < offsets.size(); ++row) {
    records.push_back({data.data() + offsets[row - 1], data.data() + offsets[row]});
  }
  return records;
}

// `rows` ascend.
inline std::vector<View> without(std::vector<View> records, const std::vector<size_t>& rows) {
  for (size_t index = rows.size(); index--;) records.erase(records.begin() + static_cast<ptrdiff_t>(rows[index]));
  return records;
}

// Once the input is used up, every choice is the lowest.
class Choices {
 public:
  Choices(const uint8_t* data, size_t size) : input_(data, size) {}

  size_t upto(size_t most) { return input_.ConsumeIntegralInRange<size_t>(0, most); }
  bool one_in(size_t odds) { return upto(odds - 1) == odds - 1; }
  template <class T>
  T among(std::initializer_list<T> options) {
    return options.begin()[upto(options.size() - 1)];
  }
  // Of any size in bits, and of either sign.
  int64_t integer() {
    return one_in(2) ? input_.ConsumeIntegral<int64_t>() >> upto(63) : static_cast<int64_t>(upto(3));
  }
  string exactly(size_t size) {
    string bytes = input_.ConsumeBytesAsString(size);
    bytes.resize(size);
    return bytes;
  }
  string bytes(size_t most) { return exactly(upto(most)); }
  string rest() { return input_.ConsumeRemainingBytesAsString(); }

  template <class Make>
  string times(size_t count, Make make) {
    string joined;
    while (count--) joined += make();
    return joined;
  }

  // Now and then flips, cuts, removes, inserts or repeats some bytes.
  string damaged(string data, size_t odds) {
    for (int round = 0; round < 4 && !data.empty() && one_in(odds); ++round, odds = 2) {
      const size_t at = upto(data.size() - 1);
      switch (upto(5)) {
        case 0: data[at] = static_cast<char>(data[at] ^ 1 << upto(7)); break;
        case 1: data.resize(at); break;
        case 2: data.erase(at, upto(40)); break;
        case 3: data.insert(at, bytes(16)); break;
        case 4: data.replace(at, 4, exactly(4)); break;
        default: {
          const size_t from = upto(data.size() - 1);
          data.insert(at, data.substr(from, upto(200)));
        }
      }
    }
    return data;
  }

 private:
  FuzzedDataProvider input_;
};

// Records in blocks of their own, so that a read past the padding of any of them is caught.
class Held {
 public:
  void add(const string& record) {
    uint8_t* const data = blocks_.emplace_back(record.size()).data();
    std::fill_n(std::copy(record.begin(), record.end(), data), kPadding, 0x0a);  // looks like more of the record
    views.push_back({data, data + record.size()});
  }

  std::vector<View> views;

 private:
  std::vector<Block> blocks_;
};

// For kernels that are promised no padding.
class Exact {
 public:
  explicit Exact(const string& data) : bytes_(data.begin(), data.end()) {}
  View view() const { return {bytes_.data(), bytes_.data() + bytes_.size()}; }

 private:
  std::vector<uint8_t> bytes_;
};

// What a way of reading a file found, to compare with another's.
struct Reading {
  std::vector<std::pair<int64_t, string>> records;  // position and bytes
  std::vector<std::pair<int64_t, int>> damage;      // position and kind

  template <class Damage>
  void add(const Records& found, const std::vector<Damage>& faults) {
    for (size_t row = 0; row < found.size(); ++row)
      records.emplace_back(found.origins().positions[row], found[row].text());
    for (const Damage& each : faults) damage.emplace_back(each.position, static_cast<int>(each.kind));
  }
};

// Gives each dense field a column of its own, of exactly the size that it needs.
template <class Field>
struct DenseColumns {
  DenseColumns(const std::vector<Field>& fields, size_t rows) {
    for (const Field& field : fields) {
      if (field.column >= 0) pointers.push_back(memory.emplace_back(new uint8_t[rows * field.stride]()).get());
    }
  }

  std::vector<std::unique_ptr<uint8_t[]>> memory;
  std::vector<uint8_t*> pointers;
};

template <class Fault>
std::vector<size_t> rows_of(const std::vector<Fault>& faults) {
  std::vector<size_t> rows;
  for (const Fault& fault : faults) rows.push_back(fault.row);
  return rows;
}

}  // namespace headrace::fuzz

#define FUZZ(function)                                                      \
  extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) { \
    headrace::fuzz::Choices choices(data, size);                            \
    function(choices);                                                      \
    return 0;                                                               \
  }
