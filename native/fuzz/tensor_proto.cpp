// TensorProtos: one that is unpacked gives exactly the elements that its described shape holds.
#include "example/tensor_proto.h"

#include "support.h"

namespace headrace::fuzz {
namespace {

constexpr uint64_t kMostFilled = 1 << 16;

struct Type {
  uint64_t number, field;
  size_t width;  // 0 for strings
  bool varints;
};

constexpr Type kTypes[] = {{1, 5, 4, false},  {2, 6, 8, false},  {3, 7, 4, true},     {4, 7, 1, true},
                           {5, 7, 2, true},   {6, 7, 1, true},   {7, 8, 0, false},    {8, 9, 8, false},
                           {9, 10, 8, true},  {10, 11, 1, true}, {14, 13, 2, true},   {17, 7, 2, true},
                           {19, 13, 2, true}, {22, 16, 4, true}, {18, 12, 16, false}, {23, 17, 8, true}};

string make_tensor(Choices& choose, const Type& type) {
  size_t count = 1;
  const string shape = choose.times(choose.upto(3), [&] {
    const uint64_t size = choose.one_in(8) ? static_cast<uint64_t>(choose.integer()) : choose.upto(3);
    count *= size % 4;
    return delimited(2, "\x08" + varint(size));
  });
  if (choose.one_in(4)) count = choose.upto(3);
  string values;
  if (choose.one_in(3)) {
    const size_t each = type.width ? type.width : choose.upto(3);
    values =
        delimited(4, choose.times(type.width ? 0 : count, [&] { return varint(each); }) + choose.exactly(count * each));
  } else if (type.varints) {
    values =
        delimited(type.field, choose.times(count, [&] { return varint(static_cast<uint64_t>(choose.integer())); }));
  } else {
    values = choose.times(
        count, [&] { return delimited(type.field, type.width ? choose.exactly(type.width) : choose.bytes(4)); });
  }
  return choose.damaged("\x08" + varint(type.number) + delimited(2, shape) + values, 3);
}

void run(Choices& choose) {
  const Type& type = kTypes[choose.upto(std::size(kTypes) - 1)];
  const Exact tensor(choose.one_in(16) ? choose.rest() : make_tensor(choose, type));
  TensorDescriptions described;
  describe_tensor(tensor.view(), described);
  size_t count = 1;
  for (size_t index = 0; index < described.sizes.size(); ++index) count *= static_cast<size_t>(described.sizes[index]);

  TensorElements elements;
  const bool unpacked = append_tensor(tensor.view(), static_cast<int64_t>(type.number), kMostFilled, elements);
  const bool allowed = static_cast<uint64_t>(described.filled[0]) <= kMostFilled;
  CHECK(unpacked == (described.types[0] == static_cast<int64_t>(type.number) && allowed));
  if (unpacked)
    CHECK(type.width ? elements.values.size() == count * type.width : elements.string_offsets.size() == count);
}

}  // namespace
}  // namespace headrace::fuzz

FUZZ(headrace::fuzz::run)
