#include "core/byte_source.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace headrace {

LocalFile::LocalFile(std::string path, int64_t size) : path_(std::move(path)), size_(size) {
  do {
    descriptor_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  } while (descriptor_ < 0 && errno == EINTR);
  if (descriptor_ < 0) throw FileError(path_, errno);
  struct stat status;
  const int failure = fstat(descriptor_, &status) == 0 ? 0 : errno;
  if (failure || status.st_size != size) {
    close(descriptor_);
    throw FileError(path_, failure);
  }
}

LocalFile::~LocalFile() { close(descriptor_); }

size_t LocalFile::read(int64_t offset, uint8_t* to, size_t size) {
  size = std::min(size, static_cast<size_t>(std::max<int64_t>(size_ - offset, 0)));
  for (size_t done = 0; done < size;) {
    const ssize_t got = pread(descriptor_, to + done, size - done, offset + static_cast<int64_t>(done));
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) throw FileError(path_, got < 0 ? errno : 0);
    done += static_cast<size_t>(got);
  }
  return size;
}

void LocalFile::verify(int64_t modified) const {
  struct stat status;
  if (fstat(descriptor_, &status) != 0) throw FileError(path_, errno);
#ifdef __APPLE__
  const timespec time = status.st_mtimespec;
#else
  const timespec time = status.st_mtim;
#endif
  if (int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec != modified) throw FileError(path_, 0);
}

size_t MemorySource::read(int64_t offset, uint8_t* to, size_t size) {
  if (static_cast<size_t>(offset) >= data_.size()) return 0;
  size = std::min(size, data_.size() - static_cast<size_t>(offset));
  std::memcpy(to, data_.begin + offset, size);
  return size;
}

}  // namespace headrace
