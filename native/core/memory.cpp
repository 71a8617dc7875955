#include "core/memory.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <mutex>
#include <new>
#include <system_error>
#include <thread>

namespace headrace {
namespace {

// Sanitizers must see each block's exact bounds, so under them nothing is rounded or reused.
#ifdef HEADRACE_SANITIZE
constexpr size_t kSmallestPooled = SIZE_MAX;
#else
constexpr size_t kSmallestPooled = size_t{32} << 10;
#endif
constexpr size_t kLargestPooled = size_t{64} << 20;
// A window's memory is freed at once and is soon wanted again, so any amount may stay idle for a second. A loader's
// worth of it may linger through a longer pause, such as a slow step or a checkpoint. That never raises the pool's
// peak: above kMostIdleBytes, fresh memory is taken only in exchange for idle memory.
constexpr size_t kMostIdleBytes = size_t{128} << 20, kMostLingeringBytes = size_t{512} << 20;
constexpr int kLingerSeconds = 10;
constexpr size_t kMostIdleBlocks = 16384;  // a table has one for each column of each chunk
constexpr size_t kRegion = size_t{32} << 20;

// Eight sizes per doubling, in whole pages so that each block can be unmapped by itself.
size_t size_class(size_t size) {
  static const size_t page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t step = std::max(size_t{1} << (60 - __builtin_clzll(size)), page);
  return (size + step - 1) & ~(step - 1);
}

uint8_t* map(size_t size) {
  void* const data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  madvise(data, size, MADV_HUGEPAGE);
#endif
  return static_cast<uint8_t*>(data);
}

class Pool {
 public:
  static Pool& instance() {
    // Never destroyed: threads may still return blocks while the process exits.
    static Pool* const pool = [] {
      pthread_atfork([] { instance().mutex_.lock(); }, unlock, reset_child);
      return new Pool;
    }();
    return *pool;
  }

  // Updates `size` to that of the block found, which may be a little larger.
  uint8_t* take(size_t& size) {
    std::lock_guard lock(mutex_);
    // Newest first: it is the likeliest to be in a cache still.
    for (auto idle = idle_.rbegin(); idle != idle_.rend(); ++idle) {
      if (idle->size < size || idle->size > size + size / 4) continue;
      uint8_t* const data = idle->data;
      size = idle->size;
      idle_bytes_ -= size;
      unwanted_bytes_ = std::min(unwanted_bytes_, idle_bytes_);
      idle_.erase(std::next(idle).base());
      return data;
    }
    release_down_to(std::max(kMostIdleBytes + size, idle_bytes_) - size);
    if (size > kRegion / 4) return map(size);
    // Neighbours share huge pages. Shuffled records are read from all over, and each would else miss the TLB.
    if (size > unused_.size) {
      uint8_t* const region = map(kRegion);
      if (unused_.size) munmap(unused_.data, unused_.size);
      unused_ = {region, kRegion};
    }
    unused_ = {unused_.data + size, unused_.size - size};
    return unused_.data - size;
  }

  void give(uint8_t* data, size_t size) {
    if (size > kLargestPooled) {
      munmap(data, size);
      return;
    }
    std::lock_guard lock(mutex_);
    idle_.push_back({data, size});
    idle_bytes_ += size;
    if (idle_.size() > kMostIdleBlocks) release_down_to(idle_bytes_ - idle_.front().size);
    if (idle_bytes_ > kMostIdleBytes && !trim_due_) trim_later();
  }

 private:
  struct Idle {
    uint8_t* data;
    size_t size;
  };

  // Oldest first.
  void release_down_to(size_t bytes) {
    for (; idle_bytes_ > bytes; idle_.pop_front()) {
      munmap(idle_.front().data, idle_.front().size);
      idle_bytes_ -= idle_.front().size;
    }
  }

  void release(size_t bytes, size_t least_kept) {
    release_down_to(std::max(least_kept, idle_bytes_ - std::min(bytes, idle_bytes_)));
  }

  void trim() {
    std::unique_lock lock(mutex_);
    while (idle_bytes_ > kMostIdleBytes) {
      size_t never_wanted = idle_bytes_;
      for (int second = 0; second < kLingerSeconds; ++second) {
        unwanted_bytes_ = idle_bytes_;
        lock.unlock();
        std::this_thread::sleep_for(std::chrono::seconds(1));
        lock.lock();
        never_wanted = std::min(never_wanted, unwanted_bytes_);
        release(unwanted_bytes_, kMostLingeringBytes);
      }
      release(never_wanted, kMostIdleBytes);
    }
    trim_due_ = false;
  }

  void trim_later() {
    try {
      std::thread(&Pool::trim, this).detach();
      trim_due_ = true;
    } catch (const std::system_error&) {
      release_down_to(kMostIdleBytes);
    }
  }

  static void unlock() { instance().mutex_.unlock(); }
  static void reset_child() {
    instance().trim_due_ = false;
    unlock();
  }

  std::mutex mutex_;
  std::deque<Idle> idle_;
  Idle unused_{};  // the rest of the latest region
  size_t idle_bytes_ = 0;
  size_t unwanted_bytes_ = 0;  // the least that was idle during this second
  bool trim_due_ = false;
};

}  // namespace

Block::Block(size_t capacity) {
  if (capacity > SIZE_MAX / 4) throw std::bad_alloc();
  size_t size = capacity + kPadding;
  if (size >= kSmallestPooled) {
    size = size_class(size);
    data_ = Pool::instance().take(size);
  } else {
    void* data;
    if (posix_memalign(&data, 64, size) != 0) throw std::bad_alloc();
    data_ = static_cast<uint8_t*>(data);
  }
  size_ = size;
}

Block::~Block() {
  if (size_ >= kSmallestPooled) {
    Pool::instance().give(data_, size_);
  } else {
    std::free(data_);
  }
}

void Block::grow(size_t capacity, size_t kept) {
  Block larger(capacity);
  if (kept) std::memcpy(larger.data_, data_, kept);
  *this = std::move(larger);
}

}  // namespace headrace
