#include "bindings/bindings.h"
#include "record/records.h"

namespace tfrio::bindings {

void register_files(py::module_& module) {
  py::class_<LocalFile, std::shared_ptr<LocalFile>>(module, "LocalFile")
      .def(py::init([](const std::string& path, bool map, int descriptor) {
             const ReleaseGil released;
             return std::make_shared<LocalFile>(path, map, descriptor);
           }),
           py::arg("path"), py::arg("map"), py::arg("descriptor") = -1)
      .def_property_readonly("size", &LocalFile::size)
      .def_property_readonly("fingerprint", &LocalFile::fingerprint)
      .def_property_readonly("mapped",
                             [](const LocalFile& self) { return self.mapping() != nullptr; });

  module.def("sampled_extents", [](uint64_t size) {
    std::vector<std::pair<uint64_t, uint64_t>> extents;
    for (const Extent& extent : sampled_extents(size))
      extents.emplace_back(extent.offset, extent.size);
    return extents;
  });

  module.def("start_writeback", os::start_writeback, py::call_guard<ReleaseGil>());

  py::class_<ReadOptions>(module, "ReadOptions")
      .def(py::init([](bool verify, const std::string& on_error, uint64_t max_record_bytes) {
             const OnError choice = on_error == "salvage" ? OnError::salvage
                                    : on_error == "skip"  ? OnError::skip
                                                          : OnError::raise;
             return ReadOptions{verify, choice, std::min(max_record_bytes, kLongestPayload)};
           }),
           py::arg("verify"), py::arg("on_error"), py::arg("max_record_bytes"));
}

}  // namespace tfrio::bindings
