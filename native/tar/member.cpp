#include "tar/member.h"

#include <algorithm>
#include <charconv>
#include <optional>

namespace headrace {
namespace {

constexpr uint64_t kLargest = uint64_t{1} << 60;  // so that sums cannot overflow

std::string_view text_at(const uint8_t* block, size_t offset, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(block) + offset, size);
  return text.substr(0, text.find('\0'));
}

std::optional<uint64_t> number_in(std::string_view text, int base) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc() || end != text.data() + text.size() || value > kLargest) return std::nullopt;
  return value;
}

std::optional<uint64_t> octal_in(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.empty() ? 0 : number_in(text.substr(0, text.find(' ')), 8);
}

// In octal, or in base 256 if its top bit is set.
std::optional<uint64_t> size_in(const uint8_t* block) {
  if (block[124] < 0x80) return octal_in(text_at(block, 124, 12));
  const uint64_t size = __builtin_bswap64(load<uint64_t>(block + 128));
  if (load<uint32_t>(block + 124) != 0x80 || size > kLargest) return std::nullopt;
  return size;
}

struct Overrides {
  std::optional<std::string_view> name;
  std::optional<uint64_t> size;
};

// A pax header holds entries of the form "LENGTH key=value\n", whose length counts all of the entry.
bool read_pax(std::string_view text, Overrides& overrides) {
  while (!text.empty() && text[0]) {
    const size_t space = text.find(' ');
    const auto length = space == text.npos ? std::nullopt : number_in(text.substr(0, space), 10);
    if (!length || *length > text.size() || *length < space + 2) return false;
    const std::string_view entry = text.substr(space + 1, *length - space - 2);
    if (entry.substr(0, 5) == "path=") overrides.name = entry.substr(5);
    if (entry.substr(0, 5) == "size=" && !(overrides.size = number_in(entry.substr(5), 10))) return false;
    text.remove_prefix(*length);
  }
  return true;
}

// WebDataset cuts a name at the first dot of its last part. It passes over hidden files, and folders __like_this__.
size_t key_end(std::string_view name) {
  const size_t base = name.rfind('/') + 1, dot = name.find('.', base);
  const std::string_view top = name.substr(0, name.find('/'));
  const bool meta = top.size() >= 4 && top.substr(0, 2) == "__" && top.substr(top.size() - 2) == "__";
  return dot == name.npos || dot == base || meta ? 0 : dot;
}

void name_member(const uint8_t* block, const Overrides& overrides, TarMember& member) {
  const bool has_prefix = !std::memcmp(block + 257, "ustar", 6) && block[345];  // GNU tar's magic ends in a space
  member.name.clear();
  if (has_prefix && !overrides.name) member.name.append(text_at(block, 345, 155)).append("/");
  member.name.append(overrides.name.value_or(text_at(block, 0, 100)));
  const uint8_t type = block[156];
  member.dot = type == '0' || type == '7' || !type ? key_end(member.name) : 0;
  for (size_t at = member.dot; member.dot && at < member.name.size(); ++at) {
    if (member.name[at] >= 'A' && member.name[at] <= 'Z') member.name[at] += 'a' - 'A';
  }
}

}  // namespace

bool is_tar_header(const uint8_t* block) {
  const auto stated = octal_in(text_at(block, 148, 8));
  if (!stated || !*stated) return false;
  uint32_t sum = 8 * ' ';
  for (size_t at = 0; at < kTarBlock; ++at) sum += block[at];
  for (size_t at = 148; at < 156; ++at) sum -= block[at];
  return sum == *stated;
}

TarRead read_member(View bytes, TarMember& member) {
  Overrides overrides;
  for (size_t at = 0;;) {
    if (bytes.size() < at + kTarBlock) return TarRead::kShort;
    const uint8_t* const block = bytes.begin + at;
    if (!is_tar_header(block)) {
      const bool zeros = !at && std::all_of(block, block + kTarBlock, [](uint8_t byte) { return !byte; });
      return zeros ? TarRead::kZeros : TarRead::kBad;
    }
    const uint8_t type = block[156];
    const bool extends = type == 'L' || type == 'K' || type == 'x' || type == 'X' || type == 'g';
    const bool has_data = type < '1' || type > '6';  // links, devices and folders have none, whatever size they state
    const auto stated = !extends && overrides.size ? overrides.size : size_in(block);
    if (!stated) return TarRead::kBad;
    const size_t size = has_data ? *stated : 0, start = at + kTarBlock;
    at = start + (size + kTarBlock - 1) / kTarBlock * kTarBlock;
    const bool whole = at <= bytes.size();
    const View data = whole ? View{bytes.begin + start, bytes.begin + start + size} : View{};
    if (!extends || type == 'g') {  // a global header says nothing that is used here
      name_member(block, overrides, member);
      member.data = data;
      member.size = at;
      return TarRead::kMember;
    }
    if (!whole) return TarRead::kShort;
    if (type == 'L') overrides.name = text_at(data.begin, 0, size);
    if ((type == 'x' || type == 'X') && !read_pax(data.text(), overrides)) return TarRead::kBad;
  }
}

}  // namespace headrace
