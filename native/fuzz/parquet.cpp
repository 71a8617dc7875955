// Parquet pages: sound ones give back what was written, however they are cut into batches. Damaged ones give arrays
// whose every offset can be followed, or are unhandled.
#include <numeric>

#include "arrow/gather.h"
#include "parquet/footer.h"
#include "parquet/group.h"
#include "parquet/snappy.h"
#include "support.h"

namespace headrace::fuzz {
namespace {

using namespace parquet;

// A column of `depth` nullable lists around nullable values.
struct Column {
  size_t depth, width;  // a width of 0 stands for strings
  size_t rows = 0;
  std::vector<uint32_t> repetitions = {}, definitions = {}, indices = {};
  std::vector<string> dictionary = {};

  uint32_t defined() const { return static_cast<uint32_t>(2 * depth + 1); }
  string plain(const string& value) const { return width ? value : little_endian(uint32_t(value.size())) + value; }

  void add_entries(Choices& choose, uint32_t level, uint32_t repetition) {
    const bool null = choose.one_in(6);
    const size_t items = null || level == depth ? 0 : choose.upto(level ? 2 : 12);
    for (size_t item = 0; item < items; ++item) add_entries(choose, level + 1, item ? level + 1 : repetition);
    if (items) return;
    repetitions.push_back(repetition), definitions.push_back(2 * level + !null);
    indices.push_back(static_cast<uint32_t>(choose.upto(dictionary.size() - 1)));
  }
};

string hybrid(Choices& choose, const std::vector<uint32_t>& values, size_t width) {
  string runs;
  for (size_t at = 0, length; at < values.size(); at += length) {
    for (length = 1; at + length < values.size() && values[at + length] == values[at];) ++length;
    if (choose.one_in(2)) {
      runs += varint(length << 1) + little_endian(values[at]).substr(0, (width + 7) / 8);
      continue;
    }
    length = 8 * (1 + choose.upto(9));
    string bits(length / 8 * width, 0);
    for (size_t bit = 0; bit < std::min(length, values.size() - at) * width; ++bit) {
      bits[bit / 8] = static_cast<char>(bits[bit / 8] | (values[at + bit / width] >> bit % width & 1) << bit % 8);
    }
    runs += varint(length / 8 << 1 | 1) + bits;
  }
  return runs;
}

// A poor compressor, but one that writes each kind of element.
string snappy(const string& data) {
  string stream = varint(data.size());
  for (size_t at = 0, length; at < data.size(); at += length) {
    const size_t offset = 1 + at * 7 % 24;
    for (length = 0; offset <= at && length < 64 && at + length < data.size(); ++length) {
      if (data[at + length] != data[at + length - offset]) break;
    }
    if (!length) {
      length = std::min(at % 37 ? 1 + at % 5 : 70, data.size() - at);
      stream += length > 60 ? string{char(60 << 2), char(length - 1)} : string{char((length - 1) << 2)};
      stream += data.substr(at, length);
    } else if (4 <= length && length <= 11) {
      stream += {char((length - 4) << 2 | 1), char(offset)};
    } else {
      const bool wide = at % 16 == 0;
      stream += char((length - 1) << 2 | (2 + wide)) + little_endian(uint32_t(offset)).substr(0, wide ? 4 : 2);
    }
  }
  return stream;
}

uint32_t sum_of(uint32_t start, const uint8_t* data, uint32_t size) {
  return std::accumulate(data, data + size, start);
}

string numbers(std::initializer_list<size_t> fields) {
  string bytes;
  for (const size_t field : fields) bytes += "\x15" + varint(2 * field);
  return bytes;
}

string page(Choices& choose, PageType type, const string& own, const string& levels, const string& body,
            bool compress) {
  const string stored = levels + (compress ? snappy(body) : body);
  const size_t checksum = sum_of(0, view_of(stored).begin, static_cast<uint32_t>(stored.size()));
  const bool checked = choose.one_in(4);
  const size_t field = type == kDataPage ? 5 : type == kDictionaryPage ? 7 : 8;
  return numbers({size_t(type), levels.size() + body.size(), stored.size()}) + (checked ? numbers({checksum}) : "") +
         char((field - 3 - checked) << 4 | 12) + own + string(2, 0) + stored;
}

string sized(const string& bytes) { return little_endian(uint32_t(bytes.size())) + bytes; }

string write_chunk(Choices& choose, const Column& column, bool compress) {
  string entries;
  for (const string& value : column.dictionary) entries += column.plain(value);
  string chunk = page(choose, kDictionaryPage, numbers({column.dictionary.size(), kPlain}), "", entries, compress);
  for (size_t at = 0, count; at < column.indices.size(); at += count) {
    count = std::min(column.indices.size() - at, choose.one_in(2) ? 1 + choose.upto(20) : SIZE_MAX);
    const auto part = [&](const std::vector<uint32_t>& all) {
      return std::vector<uint32_t>(all.data() + at, all.data() + at + count);
    };
    std::vector<uint32_t> indices;
    string values;
    for (size_t entry = at; entry < at + count; ++entry) {
      if (column.definitions[entry] != column.defined()) continue;
      indices.push_back(column.indices[entry]);
      values += column.plain(column.dictionary[indices.back()]);
    }
    const size_t encoding = choose.among({kPlain, kRleDictionary}), bits = 3 + choose.upto(29);
    if (encoding != kPlain) values = char(bits) + hybrid(choose, indices, bits);
    const string repetitions = column.depth ? hybrid(choose, part(column.repetitions), column.depth) : "";
    const string definitions = hybrid(choose, part(column.definitions), column.depth + 1);
    if (choose.one_in(2)) {
      const string own = numbers({count, 0, 0, encoding, definitions.size(), repetitions.size()});
      chunk += page(choose, kDataPageV2, own, repetitions + definitions, values, compress);
    } else {
      const string body = (column.depth ? sized(repetitions) : "") + sized(definitions) + values;
      chunk += page(choose, kDataPage, numbers({count, encoding, kRle, kRle}), "", body, compress);
    }
  }
  return chunk;
}

// The values that are not null, end to end.
string read_chunk(Choices& choose, const Column& column, const string& chunk, bool compress) {
  const char* const leaf = column.width == 4   ? "i"
                           : column.width == 8 ? "l"
                           : column.width      ? "w:3"
                                               : choose.among({"z", "Z", "vz"});
  ArrowSchema schemas[4] = {};
  ArrowSchema* children[4] = {schemas + 1, schemas + 2, schemas + 3};
  for (size_t level = 0; level <= column.depth + 1; ++level) {
    schemas[level].format = !level ? "+s" : level <= column.depth ? choose.among({"+l", "+L"}) : leaf;
    schemas[level].flags = 2, schemas[level].n_children = level <= column.depth;
    schemas[level].children = children + level;
  }
  const Exact bytes(chunk);
  MemorySource source(bytes.view());
  const ColumnChunk described{
      0,     int64_t(chunk.size()), column.indices.size(), column.width, compress ? snappy_decompress : Decompress(),
      sum_of};
  GroupReader reader(source, schemas[0], {{described, column.depth, column.defined()}});
  string values;
  for (size_t left = column.rows; left;) {
    const size_t wanted = left - choose.upto(left - 1);
    reader.fill(wanted, choose.among({1 << 20, 100, 0}));
    ArrowArray array;
    export_array(reader.take(wanted), array);
    const ArrowColumn batch(schemas[0], array);
    CHECK(0 < batch.length && batch.length <= wanted);
    std::vector<int64_t> refs(batch.length);
    std::iota(refs.begin(), refs.end(), 0);
    const Gathered found = std::move(ArrowRows({&batch}, refs.data(), refs.size()).gather({0}).back());
    const string text(view_of(*found.values).text());
    for (size_t at = 0; !found.offsets && at < text.size(); at += column.width) {
      if (!found.nulls || !(*found.nulls)[at / column.width]) values += text.substr(at, column.width);
    }
    if (found.offsets) values += text;
    left -= batch.length;
    array.release(&array);
  }
  return values;
}

void run_pages(Choices& choose) {
  Column column{choose.upto(2), choose.among<size_t>({0, 3, 4, 8})};
  for (size_t left = 1 + choose.upto(7); left; --left) {
    column.dictionary.push_back(column.width ? choose.exactly(column.width) : choose.bytes(40));
  }
  column.rows = 1 + choose.upto(40);
  for (size_t row = 0; row < column.rows; ++row) column.add_entries(choose, 0, 0);
  string values;
  for (size_t entry = 0; entry < column.indices.size(); ++entry) {
    if (column.definitions[entry] == column.defined()) values += column.dictionary[column.indices[entry]];
  }
  const bool compress = choose.one_in(2);
  const string chunk = write_chunk(choose, column, compress);
  try {
    read_chunk(choose, column, choose.damaged(chunk, 1), compress);
  } catch (const Unhandled&) {
  }
  CHECK(read_chunk(choose, column, chunk, compress) == values);
}

// Long enough for the decoder's quick path.
void run_snappy(Choices& choose) {
  const string pattern = choose.bytes(24) + "x";
  string data;
  for (size_t round = choose.upto(400); round; --round) data += pattern + char(round * round / 3);
  const auto decompress = [&data](const string& stream) {
    Held held;
    Block room;
    held.add(stream);
    return string(snappy_decompress(held.views[0], data.size(), room).text());
  };
  const string stream = snappy(data);
  CHECK(decompress(stream) == data);
  try {
    CHECK(decompress(choose.damaged(stream, 1)).size() == data.size());
  } catch (const Unhandled&) {
  }
}

// A row group whose one chunk has two encodings, a codec, and statistics with a count of nulls.
void run_footer(Choices& choose) {
  const string footer = "\x49\x1c\x19\x1c\x3c\x29\x25\x06\x10\x25\x02\x8c\x36\x0e" + string(5, 0);
  const std::vector<ChunkFacts> facts = read_chunk_facts(Exact(footer).view());
  CHECK(facts.size() == 1 && facts[0].codec == 1 && facts[0].encodings == 0x108 && facts[0].nulls == 7);
  try {
    read_chunk_facts(Exact(choose.damaged(footer + choose.bytes(60), 1)).view());
  } catch (const Unhandled&) {
  }
}

void run(Choices& choose) { (choose.one_in(16) ? run_snappy : choose.one_in(8) ? run_footer : run_pages)(choose); }

}  // namespace
}  // namespace headrace::fuzz

FUZZ(headrace::fuzz::run)
