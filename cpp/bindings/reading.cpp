// Jobs, and the pipeline that makes them.
#include "batch/pipeline.h"
#include "bindings/lent.h"
#include "bindings/results.h"
#include "record/framing.h"

namespace tfrio::bindings {
namespace {

constexpr uint64_t kUnstoredBytesAtOnce = 16 << 20;

using Release = py::call_guard<ReleaseGil>;

std::shared_ptr<const Plan> core_plan(const StyledPlan* plan) {
  return plan ? plan->plan : nullptr;
}

// Runs `make`, which copies from the job's records. Their files may have changed since the job ran.
template <class Make>
auto from_records(const Job& job, py::object owner, Make&& make) {
  const MappedRead reading(job.records.files);
  Results results(std::move(owner), &job);
  auto made = make(results);
  results.finish();
  check_unchanged(job.records.files);
  return made;
}

py::list payloads(const py::object& self, bool as_views) {
  const Job& job = self.cast<const Job&>();
  return from_records(job, self, [&](Results& results) {
    py::list all(job.records.size());
    size_t i = 0;
    for (const Record& record : job.records) {
      py::object payload =
          results.bytes(record.payload, as_views ? BytesAs::memoryview : BytesAs::bytes);
      PyList_SET_ITEM(all.ptr(), i++, payload.release().ptr());
    }
    return all;
  });
}

bool points_into_records(const Column& column) {
  return column.items || column.values.dtype == DType::bytes;
}

py::dict take_batch(const py::object& self, const py::object& styled) {
  Job& job = self.cast<Job&>();
  Batch batch = std::exchange(job.batch, std::nullopt).value();
  const auto make = [&](Results& results) {
    return results.columns(batch, styled.cast<const StyledPlan&>());
  };
  if (std::any_of(batch.columns.begin(), batch.columns.end(), points_into_records)) {
    return from_records(job, py::make_tuple(self, styled), make);
  }
  Results results{py::none()};
  return make(results);
}

// Decodes records one by one, from `first`. It stops early once the results are large, and before a
// record that does not decode, so that only a call which starts with that one raises.
py::list examples(const py::object& self, const py::object& styled, size_t first, bool may_view) {
  const Job& job = self.cast<const Job&>();
  const auto& plan = styled.cast<const StyledPlan&>();
  return from_records(job, py::make_tuple(self, styled), [&](Results& results) {
    py::list all;
    Decoder decoder(plan.plan);
    uint64_t unstored = 0;
    for (size_t i = first; i < job.records.size() && unstored < kUnstoredBytesAtOnce; ++i) {
      const Record& record = job.records.begin()[i];
      Batch batch;
      try {
        const ReleaseGilFor work(record.payload.size);
        batch = decode_single(decoder, record, may_view);
      } catch (const Fault&) {
        if (i > first) break;
        check_unchanged(job.records.files);
        throw;
      }
      unstored += decoder.unstored_bytes();
      all.append(results.columns(batch, plan));
    }
    return all;
  });
}

py::memoryview frames(const py::object& self) {
  const Job& job = self.cast<const Job&>();
  Buffer out;
  from_records(job, self, [&](Results&) {
    const ReleaseGil released;
    for (const Record& record : job.records) append_frame(record.payload, out);
    return true;
  });
  return py::memoryview(hold(std::move(out)));
}

py::array frame_ends(const Job& job) {
  Buffer ends;
  for (const Record& record : job.records)
    ends.push(record.offset + record.payload.size + kFrameOverhead);
  return own_vector<int64_t>(std::move(ends));
}

void register_job(py::module_& module) {
  py::class_<Job, Borrower<Job>>(module, "Job")
      .def(py::init(
          [](const Selection& selection, const StyledPlan* plan, const ReadOptions& options) {
            auto job = std::make_unique<Job>();
            const ReleaseGil released;
            job->records = selection.gather(options);
            run(*job, core_plan(plan), options);
            return job.release();
          }))
      .def("__len__", [](const Job& job) { return job.records.size(); })
      .def_readonly("found", &Job::found)
      .def_property_readonly(
          "troubled",
          [](const Job& job) { return job.records.error || !job.records.losses.empty(); })
      .def_property_readonly("error",
                             [](const Job& job) {
                               return job.records.error ? to_python(*job.records.error)
                                                        : py::none();
                             })
      .def_property_readonly("losses",
                             [](const Job& job) {
                               py::list losses;
                               for (const Fault& loss : job.records.losses)
                                 losses.append(to_python(loss));
                               return losses;
                             })
      .def("place",
           [](const Job& job, size_t row) {
             if (row >= job.records.size()) throw py::index_error("no such row");
             const Record& record = job.records.begin()[row];
             return std::tuple(record.file, record.number, record.offset);
           })
      .def("payloads", payloads)
      .def("frames", frames)
      .def("frame_ends", frame_ends)
      .def("take_batch", take_batch)
      .def("examples", examples);
}

void push_file(Pipeline& pipeline, uint64_t number, const std::shared_ptr<LocalFile>& file) {
  if (!file || !file->mapping()) throw py::value_error("the file is not mapped");
  pipeline.push(Piece{number, {{file->mapping(), file->size()}, file}, file, true, std::nullopt});
}

void push_bytes(Pipeline& pipeline, uint64_t number, py::handle data, bool in_place) {
  const Borrowed bytes(data);
  Block block;
  if (in_place && PyBytes_CheckExact(data.ptr())) {
    block = lend(bytes);
  } else {
    const ReleaseGilFor work(bytes.span().size);
    block = Block::copy_of(bytes.span());
  }
  pipeline.push(Piece{number, std::move(block), nullptr, false, std::nullopt});
}

void end_file(Pipeline& pipeline, uint64_t number, const std::optional<std::string>& damage,
              bool truncated) {
  Piece piece{number, {}, nullptr, true, std::nullopt};
  if (damage) piece.damage.emplace(truncated ? Cause::truncated : Cause::corrupt, *damage);
  pipeline.push(std::move(piece));
}

}  // namespace

void register_reading(py::module_& module) {
  register_job(module);
  py::class_<Pipeline, Borrower<Pipeline>>(module, "Pipeline")
      .def(py::init([](const StyledPlan* plan, const ReadOptions& read, size_t batch_size,
                       std::optional<size_t> loose_bytes, size_t threads, size_t prefetch) {
             if (batch_size == 0 || prefetch == 0) throw py::value_error("sizes must be positive");
             return new Pipeline(core_plan(plan),
                                 PipelineOptions{read, batch_size, loose_bytes, threads, prefetch});
           }),
           py::arg("plan"), py::arg("options"), py::arg("batch_size"), py::arg("loose_bytes"),
           py::arg("threads"), py::arg("prefetch"))
      .def("push_file", push_file)
      .def("push_bytes", push_bytes, py::arg("number"), py::arg("data"),
           py::arg("in_place") = false)
      .def("end_file", end_file, py::arg("number"), py::arg("damage") = py::none(),
           py::arg("truncated") = false)
      .def("push_selection",
           [](Pipeline& self, Selection& selection, bool wants_whole_files) {
             selection.wants_whole_files = wants_whole_files;
             self.push(std::exchange(selection, {}));
           })
      .def("finish", &Pipeline::finish)
      .def("hungry", &Pipeline::hungry)
      .def("next", [](Pipeline& self) { return Borrower<Job>(self.next().release()); }, Release());
}

}  // namespace tfrio::bindings
