#include "bindings/bindings.h"

PYBIND11_MODULE(_core, module, py::mod_gil_not_used()) {
  using namespace tfrio::bindings;
  module.attr("VERSION") = TFRIO_VERSION;
  register_faults(module);
  register_memory(module);
  register_kernels(module);
  register_files(module);
  register_indexes(module);
  register_permutation(module);
  register_plans(module);
  register_reading(module);
  register_fetching(module);
  register_rows(module);
  register_samples(module);
  register_writing(module);
  register_images(module);
}
