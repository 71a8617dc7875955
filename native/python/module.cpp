#include "core/cpu.h"
#include "support.h"

NB_MODULE(_native, module) {
  using namespace headrace;
  // Daemon threads may still hold our objects when the interpreter exits.
  nb::set_leak_warnings(false);
  module.attr("HARDWARE_CRC") = cpu().crc32c;
  module.attr("VECTORS") = cpu().vectors;
  for (const auto bind : Bindings::all()) bind(module);
}
