// From the core's columns to NumPy arrays, Ragged and Sparse.
#pragma once

#include "batch/job.h"
#include "bindings/bindings.h"

namespace tfrio::bindings {

enum class BytesAs { bytes, str, memoryview, packed };

// What only Python knows about a feature.
struct Style {
  py::object name;
  BytesAs bytes_as = BytesAs::bytes;
  py::object raw_dtype;  // for a raw feature
};

struct StyledPlan {
  std::shared_ptr<const Plan> plan;
  std::vector<Style> styles;  // of the plan's own features
  BytesAs discovered_bytes_as;
  py::object make_ragged;  // (values, row_splits, present)
  py::object make_sparse;  // (indices, values, dense_shape)
};

// Reads the records, so use it under their `MappedRead`. Its objects are whole after `finish`.
class Results {
 public:
  // `owner` keeps the records and the plan alive, for the views that point into them.
  // `job`, if the records are of one, lends its spare threads.
  explicit Results(py::object owner, const Job* job = nullptr)
      : owner_(std::move(owner)), job_(job) {}

  py::object bytes(Span value, BytesAs as);
  py::object array(Array& values, const Style& style);
  py::object column(Column& column, const Style& style, const StyledPlan& plan);
  py::dict columns(Batch& batch, const StyledPlan& plan);
  // Fills the long `bytes` objects, without the GIL.
  void finish();

 private:
  py::object bytes_array(const Array& values, BytesAs as);

  py::object owner_;
  const Job* job_;
  std::vector<std::pair<char*, Span>> unfilled_;
  size_t unfilled_bytes_ = 0;
};

}  // namespace tfrio::bindings
