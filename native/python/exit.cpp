// A thread that wants the GIL while the interpreter exits is unwound, which a noexcept frame of another library answers
// with std::terminate. `call_or_park` cannot guard those frames, so there the handler parks the thread.
#include <algorithm>

#include "support.h"

namespace headrace {
namespace {

std::terminate_handler former_handler = nullptr;
const std::vector<unsigned long>* left_behind = nullptr;  // never freed, since they outlive static objects

[[noreturn]] void park_or_terminate() {
  const bool ours = std::count(left_behind->begin(), left_behind->end(), PyThread_get_thread_ident());
  while (ours && !std::current_exception()) pause();
  former_handler();
  std::abort();
}

void park_at_exit(std::vector<unsigned long> threads) {
  if (left_behind) return;
  left_behind = new std::vector(std::move(threads));
  former_handler = std::get_terminate();
  std::set_terminate(park_or_terminate);
}

const Bindings bindings([](nb::module_& module) {
  module.def("park_at_exit", park_at_exit, "threads"_a,
             "Keeps the threads with these identifiers from aborting the process when the interpreter ends them.");
});

}  // namespace
}  // namespace headrace
