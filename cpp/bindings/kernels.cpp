#include "image/kernels.h"

#include "bindings/bindings.h"
#include "example/varint.h"
#include "record/format.h"

namespace tfrio::bindings {
namespace {

template <class Kernel>
std::vector<std::string> names(const std::vector<Kernel>& kernels) {
  std::vector<std::string> all;
  for (const Kernel& kernel : kernels) all.push_back(kernel.name);
  return all;
}

}  // namespace

void register_kernels(py::module_& module) {
  module.attr("CRC32C_KERNEL") = crc32c::kernel.name;
  module.attr("VARINT_KERNEL") = varint::kernel.name;
  module.attr("RESIZE_KERNEL") = image::kernel.name;
  module.def("usable_resize_kernels", [] { return names(image::usable_kernels()); });
  module.def("usable_kernels", [] {
    return std::pair(names(crc32c::usable_kernels()), names(varint::usable_kernels()));
  });
  module.def("crc32c", [](py::handle data, uint32_t value) {
    const Borrowed bytes(data);
    const ReleaseGilFor work(bytes.span().size);
    return crc32c::of(bytes.span(), value);
  });
  module.def("is_record_header", [](py::handle data) {
    const Borrowed head(data);
    return head.span().size >= kHeaderBytes && Header::at(head.span().data).sound();
  });
}

}  // namespace tfrio::bindings
