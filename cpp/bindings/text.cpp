#include "bindings/bindings.h"
#include "text/cells.h"
#include "text/lines.h"

namespace tfrio::bindings {
namespace {

using Int32Array = py::array_t<int32_t, py::array::c_style>;

template <class Number, class Read>
std::optional<py::array> read_cells(py::handle data, const Int32Array& offsets, Read&& read) {
  if (offsets.size() == 0) throw py::value_error("a column has at least one offset");
  const Borrowed bytes(data);
  const text::Cells cells{bytes.span(), offsets.data(), static_cast<size_t>(offsets.size() - 1)};
  Buffer values;
  {
    const ReleaseGilFor work(8 * cells.count);
    if (!read(cells, values.grow<Number>(cells.count))) return std::nullopt;
  }
  return own_vector<Number>(std::move(values));
}

std::optional<py::list> read_rows(py::handle data, char delimiter, char decimal_mark,
                                  const std::string& kinds) {
  const Borrowed lines(data);
  std::optional<std::vector<Buffer>> columns;
  {
    const ReleaseGilFor work(lines.span().size);
    columns = text::read_rows(lines.span(), delimiter, decimal_mark, kinds);
  }
  if (!columns) return std::nullopt;
  py::list arrays;
  for (size_t i = 0; i < kinds.size(); ++i) {
    if (kinds[i] == text::kSkipped) continue;
    const auto own = kinds[i] == text::kFloat ? own_vector<double> : own_vector<int64_t>;
    arrays.append(own(std::move((*columns)[i])));
  }
  return arrays;
}

}  // namespace

void register_text(py::module_& module) {
  module.def("read_integers", [](py::handle data, const Int32Array& offsets) {
    return read_cells<int64_t>(data, offsets, text::read_integers);
  });
  module.def("read_floats", [](py::handle data, const Int32Array& offsets, char decimal_mark) {
    return read_cells<double>(data, offsets, [&](const text::Cells& cells, double* out) {
      return text::read_floats(cells, decimal_mark, out);
    });
  });
  module.def("read_rows", read_rows);
  module.def("count_line_feeds", [](py::handle data) {
    const Borrowed lines(data);
    const ReleaseGilFor work(lines.span().size);
    return text::count_line_feeds(lines.span());
  });
  module.def("single_spaced", [](py::handle data) {
    const Borrowed lines(data);
    Buffer spaced;
    {
      const ReleaseGilFor work(lines.span().size);
      spaced = text::single_spaced(lines.span());
    }
    return py::memoryview(hold(std::move(spaced)));
  });
}

}  // namespace tfrio::bindings
