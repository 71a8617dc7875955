// Buffers that are reused: a fresh page costs more to fault in than to fill.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

namespace headrace {

// Kernels may read, and scribble on, this many bytes past the capacity of any Block.
constexpr size_t kPadding = 64;

// Uninitialised memory, aligned to 64 bytes.
class Block {
 public:
  Block() = default;
  explicit Block(size_t capacity);
  Block(Block&& other) noexcept : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  Block& operator=(Block&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Block();

  uint8_t* data() const { return data_; }
  size_t capacity() const { return size_ ? size_ - kPadding : 0; }
  // Moves to a block of at least `capacity` bytes, keeping the first `kept`.
  void grow(size_t capacity, size_t kept);
  // Moves to a smaller block if the first `kept` bytes, which it keeps, are only a small part of this one.
  void trim(size_t kept) {
    if (capacity() > 2 * kept + 256) grow(kept, kept);
  }

 private:
  uint8_t* data_ = nullptr;
  size_t size_ = 0;
};

// A growing array of trivial values in a Block.
template <class T>
class Array {
 public:
  Array() = default;
  Array(Array&& other) noexcept : block_(std::move(other.block_)), size_(std::exchange(other.size_, 0)) {}
  Array& operator=(Array&& other) noexcept {
    block_ = std::move(other.block_);
    std::swap(size_, other.size_);
    return *this;
  }

  T* data() const { return reinterpret_cast<T*>(block_.data()); }
  size_t size() const { return size_; }
  T& operator[](size_t index) const { return data()[index]; }
  T& back() const { return data()[size_ - 1]; }

  // Returns room for `count` more values; `advance` then says how many were written.
  T* room(size_t count) {
    const size_t needed = (size_ + count) * sizeof(T);
    if (needed > block_.capacity() || !block_.data()) {
      block_.grow(needed > 2 * block_.capacity() ? needed : 2 * block_.capacity(), size_ * sizeof(T));
    }
    return data() + size_;
  }
  void advance(size_t count) { size_ += count; }
  void push(T value) {
    *room(1) = value;
    ++size_;
  }
  void truncate(size_t size) { size_ = size; }
  Block release() {
    room(0);
    size_ = 0;
    return std::move(block_);
  }

 private:
  Block block_;
  size_t size_ = 0;
};

}  // namespace headrace
