#include "core/cpu.h"
#include "core/numbers.h"
#include "core/range.h"
#include "support.h"

NB_MODULE(_native, module) {
  using namespace headrace;
  module.doc() = "The kernels. Arrays are passed as contiguous buffers, and index arrays must be int64.";
  // Daemon threads may still hold our objects when the interpreter exits.
  nb::set_leak_warnings(false);
  module.attr("HARDWARE_CRC") = cpu().crc32c;
  module.attr("VECTORS") = cpu().vectors;
  nb::enum_<Number>(module, "Number", nb::is_arithmetic())
      .value("INT64", Number::kInt64)
      .value("FLOAT32", Number::kFloat32)
      .value("FLOAT64", Number::kFloat64)
      .value("FLOAT16", Number::kFloat16)
      .value("BFLOAT16", Number::kBfloat16)
      .value("INT32", Number::kInt32)
      .value("INT16", Number::kInt16)
      .value("INT8", Number::kInt8)
      .value("UINT64", Number::kUint64)
      .value("UINT32", Number::kUint32)
      .value("UINT16", Number::kUint16)
      .value("UINT8", Number::kUint8)
      .value("BOOL", Number::kBool);
  nb::enum_<RangeVerdict>(module, "RangeVerdict")
      .value("READ", RangeVerdict::kRead)
      .value("UNSURE", RangeVerdict::kUnsure)
      .value("MISLEADING", RangeVerdict::kMisleading);
  for (const auto bind : Bindings::all()) bind(module);
}
