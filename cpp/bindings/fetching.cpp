// One record by its number, in one call.
#include "batch/gather.h"
#include "bindings/results.h"

namespace tfrio::bindings {
namespace {

// Serves sound records of mapped files. For any other it gives None, and leaves the reading, or
// the words of the error, to a job.
class Fetcher {
 public:
  Fetcher(py::object catalog, py::object plan, const ReadOptions& options, bool may_view)
      : held_catalog_(std::move(catalog)),
        held_plan_(std::move(plan)),
        catalog_(held_catalog_.cast<const Catalog&>()),
        plan_(held_plan_.cast<const StyledPlan*>()),
        options_(options),
        may_view_(may_view),
        gives_views_(may_view) {
    if (!plan_) return;
    for (const Style& style : plan_->styles) gives_views_ |= style.bytes_as == BytesAs::memoryview;
  }

  py::object fetch(int64_t number) try {
    const auto [shard, record] = find(number);
    if (!shard.file || !shard.file->mapping()) return py::none();
    const Offsets* const offsets = shard.offsets.get();
    std::vector<OpenFile> files;
    files.reserve(2);
    files.push_back({shard.file, 0});
    if (const auto& table = offsets->table().mapped()) files.push_back({table, 0, false});
    const MappedRead reading(files);
    const std::optional<Span> payload = sound_payload(*files[0].file, offsets->frame(record));
    if (!payload) return py::none();
    Results results(gives_views_ ? py::object(py::make_tuple(files[0].file, held_plan_))
                                 : py::none());
    py::object made = plan_ ? decode(*payload, results) : results.bytes(*payload, BytesAs::bytes);
    results.finish();
    check_unchanged(files);
    return made;
  } catch (const Fault&) {
    return py::none();
  }

 private:
  // The copy outlives a change to the catalog by another thread.
  std::pair<Shard, uint64_t> find(int64_t number) const {
    const Exclusive catalog(held_catalog_);
    const auto [shard, record] = catalog_.find(number);
    return {shard ? *shard : Shard{}, record};
  }

  std::unique_ptr<Decoder> swap_idle(std::unique_ptr<Decoder> decoder) {
    const Exclusive idle(held_catalog_);
    return std::exchange(idle_decoder_, std::move(decoder));
  }

  std::optional<Span> sound_payload(const LocalFile& file, Extent frame) const {
    const uint64_t size = frame.size - kFrameOverhead;
    if (size > options_.max_record_bytes || frame.offset + frame.size > file.size()) return {};
    const Span payload{file.mapping() + frame.offset + kHeaderBytes, size};
    const ReleaseGilFor work(size);
    const Header header = Header::at(payload.data - kHeaderBytes);
    if (header.length != size || !header.sound()) return {};
    if (options_.verify && !payload_is_sound(payload)) return {};
    return payload;
  }

  py::object decode(Span payload, Results& results) {
    // Taken out while it is used, since another thread may come in meanwhile.
    std::unique_ptr<Decoder> decoder = swap_idle(nullptr);
    if (!decoder) decoder = std::make_unique<Decoder>(plan_->plan);
    Batch batch;
    {
      const ReleaseGilFor work(payload.size);
      decoder->begin(1, true, may_view_);
      decoder->add(payload);
      batch = decoder->finish();
    }
    py::object columns = results.columns(batch, *plan_);
    swap_idle(std::move(decoder));
    return columns;
  }

  const py::object held_catalog_, held_plan_;
  const Catalog& catalog_;
  const StyledPlan* const plan_;
  const ReadOptions options_;
  const bool may_view_;
  bool gives_views_;
  std::unique_ptr<Decoder> idle_decoder_;
};

}  // namespace

void register_fetching(py::module_& module) {
  py::class_<Fetcher>(module, "Fetcher")
      .def(py::init<py::object, py::object, const ReadOptions&, bool>())
      .def("fetch", &Fetcher::fetch);
}

}  // namespace tfrio::bindings
