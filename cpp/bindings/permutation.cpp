#include "index/permutation.h"

#include "bindings/bindings.h"

namespace tfrio::bindings {
namespace {

Int64Array take(const Permutation& permutation, const Int64Array& places) {
  Int64Array items(places.size());
  const int64_t* in = places.data();
  int64_t* out = items.mutable_data();
  const auto count = static_cast<size_t>(places.size());
  {
    const ReleaseGil released;
    permutation.take(in, count, out);
  }
  return items;
}

}  // namespace

void register_permutation(py::module_& module) {
  py::class_<Permutation>(module, "Permutation")
      .def(py::init<int64_t, uint64_t>(), py::arg("size"), py::arg("key"))
      .def("take", &take, py::arg("places"));
}

}  // namespace tfrio::bindings
