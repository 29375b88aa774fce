// What the binding files share. Each has one `register_*`, which module.cpp calls.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "base/fault.h"
#include "bindings/gil.h"
#include "bindings/sharing.h"
#include "example/dtype.h"

namespace py = pybind11;

namespace tfrio::bindings {

void register_faults(py::module_& module);
void register_kernels(py::module_& module);
void register_memory(py::module_& module);
void register_files(py::module_& module);
void register_indexes(py::module_& module);
void register_permutation(py::module_& module);
void register_plans(py::module_& module);
void register_reading(py::module_& module);
void register_fetching(py::module_& module);
void register_rows(py::module_& module);
void register_samples(py::module_& module);
void register_writing(py::module_& module);
void register_images(py::module_& module);

using Int64Array = py::array_t<int64_t, py::array::c_style | py::array::forcecast>;

inline void require(bool holds, const char* message) {
  if (!holds) throw py::value_error(message);
}

// As an instance of `_core.Fault`.
py::object to_python(const Fault& fault);

// The bytes of a contiguous buffer, which stays alive and keeps its size while this does.
class Borrowed {
 public:
  explicit Borrowed(py::handle object);
  Span span() const { return span_; }
  const py::object& holder() const { return holder_; }

 private:
  py::object holder_;
  Span span_;
};

// An object with the buffer protocol that owns `buffer`, or that keeps `owner` alive.
py::object hold(Buffer buffer);
py::object hold(Span bytes, py::handle owner);

py::dtype numpy_dtype(DType dtype);
// `none` unless the type is one of ours, in native byte order.
DType dtype_of(const py::dtype& dtype);
py::array own_array(const py::dtype& dtype, const Shape& shape, Buffer buffer, size_t skipped = 0);
template <class T>
py::array own_vector(Buffer buffer) {
  const auto size = static_cast<int64_t>(buffer.size<T>());
  return own_array(py::dtype::of<T>(), {size}, std::move(buffer));
}

// Many bytes values as one array, with no Python object for each.
struct PackedBytes {
  py::array_t<uint8_t, py::array::c_style> data;
  Int64Array offsets;
};

}  // namespace tfrio::bindings
