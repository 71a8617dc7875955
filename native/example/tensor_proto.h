// Serialized TensorProtos: first what each one is, so that the caller can check it, and then their elements.
#pragma once

#include "core/bytes.h"
#include "core/memory.h"

namespace headrace {

// Where TensorFlow would drop or wrap stored values, a tensor counts as malformed.
constexpr int64_t kMalformedTensor = -1;

struct TensorDescriptions {
  Array<int64_t> types;         // TensorFlow's DataType, or kMalformedTensor
  Array<int64_t> sizes;         // of every dimension of every tensor
  Array<int64_t> size_offsets;  // where each tensor's sizes end
  Array<int64_t> filled;        // bytes of elements that are not stored, but repeat the last one that is
};

struct TensorElements {
  Array<uint8_t> values;
  Array<int64_t> string_offsets;  // into `values`, for strings
};

void describe_tensor(View tensor, TensorDescriptions& to);

// False if the tensor is malformed, is not of `type`, or would fill in more than `most_filled` bytes.
bool append_tensor(View tensor, int64_t type, uint64_t most_filled, TensorElements& to);

}  // namespace headrace
