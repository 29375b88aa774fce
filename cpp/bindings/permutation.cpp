#include "index/permutation.h"

#include "bindings/bindings.h"
#include "index/hash.h"
#include "index/mixing.h"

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

// `values` is an array of int64, or a list of bytes and text.
py::array hash_values(py::handle values, uint64_t salt) {
  py::array_t<uint64_t> hashes(py::len(values));
  uint64_t* out = hashes.mutable_data();
  if (py::isinstance<py::list>(values)) {
    for (py::handle value : py::tuple(py::reinterpret_borrow<py::list>(values))) {
      if (py::isinstance<py::str>(value) || py::isinstance<py::bytes>(value)) {
        *out++ = hash_value(span_of(value.cast<std::string_view>()), salt);
      } else if (PyMemoryView_Check(value.ptr()) || PyByteArray_Check(value.ptr())) {
        *out++ = hash_value(Borrowed(value).span(), salt);
      } else {
        throw py::type_error("split(by=) needs all integers, or all bytes or text; got " +
                             std::string(Py_TYPE(value.ptr())->tp_name));
      }
    }
    return hashes;
  }
  const auto numbers = values.cast<Int64Array>();
  const auto* bytes = reinterpret_cast<const uint8_t*>(numbers.data());
  const size_t count = hashes.size();
  {
    const ReleaseGil released;
    for (size_t i = 0; i < count; ++i) out[i] = hash_value({bytes + 8 * i, 8}, salt);
  }
  return hashes;
}

// For each source, the positions of its draws and their numbers within it.
py::list deal(const std::vector<uint64_t>& shares, const Int64Array& draws) {
  std::vector<std::vector<Draw>> dealt;
  {
    const ReleaseGil released;
    dealt = deal_draws(shares, draws.data(), draws.size());
  }
  py::list sources;
  for (const std::vector<Draw>& own : dealt) {
    Int64Array positions(own.size()), numbers(own.size());
    int64_t *position = positions.mutable_data(), *number = numbers.mutable_data();
    for (const Draw& draw : own) {
      *position++ = draw.position;
      *number++ = draw.number;
    }
    sources.append(py::make_tuple(positions, numbers));
  }
  return sources;
}

}  // namespace

void register_permutation(py::module_& module) {
  module.def("deal_draws", deal);
  module.def("hash_values", hash_values);
  py::class_<Permutation>(module, "Permutation")
      .def(py::init<int64_t, uint64_t>(), py::arg("size"), py::arg("key"))
      .def("take", &take, py::arg("places"));
}

}  // namespace tfrio::bindings
