// Threads share what the loader's threads share: the pool of memory, a decoder, and chunks of records.
// native/fuzz/run.sh runs it under ThreadSanitizer.
#include <mutex>
#include <numeric>
#include <thread>

#include "check.h"
#include "core/shuffle.h"
#include "example/decoder.h"
#include "example/encoder.h"
#include "tfrecord/range.h"

namespace headrace {
namespace {

constexpr size_t kThreads = 4, kRows = 20'000, kRounds = 5;

template <class Container>
View view_of(const Container& values) {
  const auto* const data = reinterpret_cast<const uint8_t*>(values.data());
  return {data, data + values.size() * sizeof *values.data()};
}

template <class Work>
void on_all_threads(Work work) {
  std::vector<std::thread> threads;
  for (size_t index = 0; index < kThreads; ++index) threads.emplace_back(work, index);
  for (std::thread& thread : threads) thread.join();
}

// Each thread reads a range of one file, and frees memory that another has filled.
std::vector<Records> read_ranges(View file) {
  std::vector<Records> chunks(kThreads);
  std::mutex mutex;
  Records passed_on;
  on_all_threads([&](size_t index) {
    MemorySource source(file);
    ScanOptions options;
    options.file_size = static_cast<int64_t>(file.size());
    const int64_t size = options.file_size / kThreads + 1, start = size * static_cast<int64_t>(index);
    for (size_t round = 0; round < kRounds; ++round) {
      Records records;
      std::vector<Damage> damage;
      const RangeResult result = read_range(source, options, start, start + size, -1, size, records, damage);
      CHECK(result.verdict == RangeVerdict::kRead && damage.empty());
      std::swap(records, chunks[index]);
      const std::lock_guard lock(mutex);
      std::swap(records, passed_on);
    }
  });
  return chunks;
}

// Each thread decodes all chunks in an order of its own, with one decoder.
void decode_shuffled(const std::vector<Records>& chunks, const ExampleDecoder& decoder) {
  on_all_threads([&](size_t index) {
    std::vector<const Records*> borrowed;
    std::vector<int64_t> refs, ids(kRows), decoded(kRows);
    for (const Records& chunk : chunks) {
      for (size_t row = 0; row < chunk.size(); ++row) refs.push_back(static_cast<int64_t>(borrowed.size() << 32 | row));
      borrowed.push_back(&chunk);
    }
    CHECK(refs.size() == kRows);
    std::iota(ids.begin(), ids.end(), 0);
    for (size_t round = 0; round < kRounds; ++round) {
      shuffle(refs.data(), kRows, index);
      shuffle(ids.data(), kRows, index);
      uint8_t* const columns[] = {reinterpret_cast<uint8_t*>(decoded.data())};
      const Decoded result = decoder.decode({borrowed, refs.data(), kRows}, columns, false);
      CHECK(result.faults.empty() && decoded == ids);
      CHECK(view_of(result.lists[0].values).text() == view_of(ids).text());
    }
  });
}

}  // namespace
}  // namespace headrace

int main() {
  using namespace headrace;
  std::vector<int64_t> ids(kRows);
  std::iota(ids.begin(), ids.end(), 0);
  Field dense, list;
  dense.key = "id";
  dense.column = 0;
  dense.count = 1;
  dense.stride = sizeof(int64_t);
  list.key = "ids";
  const auto column = [&](const Field& field) {
    return ColumnToEncode{view_of(field.key), Kind::kInt64, view_of(ids), {}, {}, 1, {}, {}};
  };
  const Serialized records = encode_examples({column(dense), column(list)}, kRows);
  const Serialized file = frame_tfrecords(view_of(records.data), {records.offsets.data(), records.offsets.size()});
  decode_shuffled(read_ranges(view_of(file.data)), ExampleDecoder({dense, list}, false));
  std::printf("%zu threads read and decoded side by side\n", kThreads);
}
