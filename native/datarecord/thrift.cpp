#include "datarecord/thrift.h"

#include <vector>

namespace headrace::thrift {
namespace {

// An open struct, or a container with `left` values to go, whose types alternate.
struct Level {
  bool is_struct;
  uint8_t types[2];
  uint64_t left;
};

bool open_container(View& input, uint8_t type, Level& level) {
  const bool pairs = type == kMap;
  View types, rest;
  size_t count;
  if (!take_bytes(input, 1 + pairs, types)) return false;
  const uint8_t first = types.begin[0], second = types.end[-1];
  const size_t each = least_size(first) + (pairs ? least_size(second) : 0);
  if (!take_count(input, each, count) || (count && !(least_size(first) && least_size(second)))) return false;
  const bool flat = has_fixed_size(first) && has_fixed_size(second);
  level = {false, {first, second}, flat ? 0 : uint64_t{count} << pairs};
  return !flat || take_bytes(input, count * each, rest);
}

}  // namespace

Verdict skip(View& input, uint8_t type, size_t max_depth) {
  static thread_local std::vector<Level> reused;
  std::vector<Level>& levels = reused;
  levels.clear();
  while (true) {
    View bytes;
    if (least_size(type) == 0) return Verdict::kMalformed;
    if (has_fixed_size(type) || type == kString) {
      if (!(type == kString ? take_string(input, bytes) : take_bytes(input, least_size(type), bytes))) {
        return Verdict::kMalformed;
      }
    } else {
      if (levels.size() >= max_depth) return Verdict::kTooDeep;
      Level level{true, {}, 0};
      if (type != kStruct && !open_container(input, type, level)) return Verdict::kMalformed;
      levels.push_back(level);
    }
    for (;; levels.pop_back()) {
      if (levels.empty()) return Verdict::kSound;
      Level& level = levels.back();
      if (level.is_struct) {
        int id;
        if (!take_field(input, type, id)) return Verdict::kMalformed;
        if (type != kStop) break;
      } else if (level.left) {
        type = level.types[level.left-- & 1];
        break;
      }
    }
  }
}

}  // namespace headrace::thrift
