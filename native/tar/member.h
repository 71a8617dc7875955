// One member of a tar archive: its header, any headers before it that extend that, and its data.
#pragma once

#include <string>

#include "core/bytes.h"

namespace headrace {

constexpr size_t kTarBlock = 512;

struct TarMember {
  std::string name;
  View data;
  size_t size = 0;  // of all of it, with headers and padding
  size_t dot = 0;   // where the key ends in the name; 0 if the member is no field of a sample

  std::string_view key() const { return std::string_view(name).substr(0, dot); }
  std::string_view field() const { return std::string_view(name).substr(dot + 1); }  // in lower case
};

enum class TarRead { kMember, kZeros, kShort, kBad };

// Whether a block has a right checksum.
bool is_tar_header(const uint8_t* block);

// Reads the headers at the start of `bytes`. `member.data` is set only if all of the member is there.
TarRead read_member(View bytes, TarMember& member);

}  // namespace headrace
