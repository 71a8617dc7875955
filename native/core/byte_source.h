// Where kernels get a file's bytes from.
#pragma once

#include <stdexcept>
#include <string>

#include "core/bytes.h"

namespace headrace {

class ByteSource {
 public:
  virtual ~ByteSource() = default;
  // Fills `to` from `offset` on, and returns fewer than `size` bytes only at the end of the data.
  virtual size_t read(int64_t offset, uint8_t* to, size_t size) = 0;
};

struct FileError : std::runtime_error {
  FileError(const std::string& path, int error_number) : std::runtime_error(path), number(error_number) {}
  int number;  // errno, or 0 if the file is no longer as it was listed
};

class LocalFile final : public ByteSource {
 public:
  LocalFile(std::string path, int64_t size);
  LocalFile(const LocalFile&) = delete;
  ~LocalFile() override;
  size_t read(int64_t offset, uint8_t* to, size_t size) override;
  // Throws unless the file was last written at this time, in nanoseconds.
  void verify(int64_t modified) const;

 private:
  std::string path_;
  int64_t size_;
  int descriptor_;
};

class MemorySource final : public ByteSource {
 public:
  explicit MemorySource(View data) : data_(data) {}
  size_t read(int64_t offset, uint8_t* to, size_t size) override;

 private:
  View data_;
};

}  // namespace headrace
