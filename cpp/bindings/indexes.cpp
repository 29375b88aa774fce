#include "batch/ranges.h"
#include "bindings/lent.h"
#include "bindings/results.h"
#include "index/keys.h"

namespace tfrio::bindings {
namespace {

using Pair = std::pair<uint64_t, uint32_t>;
using Release = py::call_guard<ReleaseGil>;

Pair identity_of(const Table& table) {
  return {table.identity().size, table.identity().fingerprint};
}

py::bytes image_of(const Table& table) {
  const auto files = table.files();
  const MappedRead reading(files);
  py::bytes image(table.image().text());
  table.check_all_blocks();  // afterwards, so that a file which was cut meanwhile is noticed
  return image;
}

Table table_from(std::string_view magic, py::handle image) {
  Table table(magic, Block::copy_of(Borrowed(image).span()));
  table.check_all_blocks();
  return table;
}

void register_offsets(py::module_& module) {
  py::class_<Offsets, std::shared_ptr<Offsets>>(module, "Offsets")
      .def_static("scan",
                  [](const std::shared_ptr<LocalFile>& file, uint64_t limit) {
                    const ReleaseGil released;
                    return Offsets::scan(file, std::min(limit, kLongestPayload),
                                         [&] { released.check_signals(); });
                  })
      .def_static(
          "open",
          [](const std::string& path, bool map) {
            return Offsets(Table::open(kOffsetsMagic, path, map));
          },
          Release())
      .def_static("from_image",
                  [](py::handle image) { return Offsets(table_from(kOffsetsMagic, image)); })
      .def_static("from_text",
                  [](py::handle text) {
                    const Borrowed bytes(text);
                    const ReleaseGil released;
                    return Offsets::from_text(bytes.span());
                  })
      .def_static("from_bounds",
                  [](const Int64Array& bounds, Pair identity) {
                    return Offsets::from_bounds(reinterpret_cast<const uint64_t*>(bounds.data()),
                                                bounds.size(), {identity.first, identity.second});
                  })
      .def("__len__", &Offsets::records)
      .def_property_readonly("identity",
                             [](const Offsets& self) { return identity_of(self.table()); })
      .def(
          "check", [](const Offsets& self) { self.table().check_all_blocks(); }, Release())
      .def("image", [](const Offsets& self) { return image_of(self.table()); })
      .def("text", [](const Offsets& self) { return py::memoryview(hold(self.to_text())); })
      .def("bounds", [](const Offsets& self) { return own_vector<int64_t>(self.bounds()); })
      .def("frame", [](const Offsets& self, size_t record) {
        if (record >= self.records()) throw py::index_error("no such record");
        const auto files = self.table().files();
        const MappedRead reading(files);
        const Extent frame = self.frame(record);
        return std::pair(frame.offset, frame.size);
      });
}

void add_keys(KeysBuilder& builder, py::handle values, const Int64Array& splits, uint64_t first) {
  const auto packed =
      py::isinstance<PackedBytes>(values) ? &values.cast<const PackedBytes&>() : nullptr;
  const Borrowed bytes(packed ? py::handle(packed->data) : values);
  const int64_t size = packed ? 0 : values.cast<py::array>().itemsize();
  const int64_t* const offsets = packed ? packed->offsets.data() : nullptr;
  const int64_t* const starts = splits.data();
  const int64_t rows = splits.size() - 1;
  const ReleaseGil released;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = starts[row]; i < starts[row + 1]; ++i) {
      const int64_t begin = offsets ? offsets[i] : i * size,
                    end = offsets ? offsets[i + 1] : begin + size;
      builder.add({bytes.span().data + begin, static_cast<size_t>(end - begin)}, first + row);
    }
  }
}

void register_keys(py::module_& module) {
  py::class_<Table, std::shared_ptr<Table>>(module, "Keys")
      .def_static(
          "open",
          [](const std::string& path, bool map) { return Table::open(kKeysMagic, path, map); },
          Release())
      .def_static("from_image", [](py::handle image) { return table_from(kKeysMagic, image); })
      .def_property_readonly("identity", identity_of)
      .def_property_readonly("tag", &Table::tag)
      .def("check", &Table::check_all_blocks, Release())
      .def("image", image_of);

  py::class_<KeysBuilder>(module, "KeysBuilder")
      .def(py::init<>())
      .def("add", add_keys)
      .def(
          "finish",
          [](KeysBuilder& self, Pair identity, const std::string& key) {
            return self.finish({identity.first, identity.second}, key);
          },
          Release());

  py::class_<KeySearch>(module, "KeySearch")
      .def(py::init<>())
      .def("add", [](KeySearch& self, std::shared_ptr<Table> keys,
                     uint64_t first) { self.add(std::move(keys), first); })
      .def("candidates", [](const KeySearch& self, const std::string& value) {
        return self.candidates(span_of(value));
      });
}

Lists lists_from(py::handle image) { return Lists(table_from(kListsMagic, image)); }

void register_lists(py::module_& module) {
  py::class_<Lists, std::shared_ptr<Lists>>(module, "Lists")
      .def_static(
          "open",
          [](const std::string& path, bool map) {
            return Lists(Table::open(kListsMagic, path, map));
          },
          Release())
      .def_static("from_image", lists_from)
      .def(py::pickle([](const Lists& self) { return py::make_tuple(image_of(self.table())); },
                      [](const py::tuple& state) { return lists_from(state[0]); }))
      .def_property_readonly("identity",
                             [](const Lists& self) { return identity_of(self.table()); })
      .def_property_readonly("tag", [](const Lists& self) { return self.table().tag(); })
      .def(
          "check", [](const Lists& self) { self.table().check_all_blocks(); }, Release())
      .def("image", [](const Lists& self) { return image_of(self.table()); });

  py::class_<ListsBuilder>(module, "ListsBuilder")
      .def(py::init<std::string>())
      .def(
          "add",
          [](ListsBuilder& self, const Job& job) {
            const MappedRead reading(job.records.files);
            for (const Record& record : job.records) try {
                self.add(record.payload, record.number);
              } catch (Fault& fault) {
                check_unchanged(job.records.files);
                throw record.locate(fault);
              }
            check_unchanged(job.records.files);
          },
          Release())
      .def(
          "finish",
          [](ListsBuilder& self, uint64_t records, Pair identity) {
            return self.finish(records, {identity.first, identity.second});
          },
          Release());
}

using GivenLists = std::vector<std::shared_ptr<Lists>>;

// `ranges` has a start and a stop for each pick.
const Range* checked_ranges(const Selection& selection, const GivenLists& tables,
                            const Int64Array& ranges) {
  if (tables.size() != selection.shards.size() ||
      std::count(tables.begin(), tables.end(), nullptr) ||
      static_cast<size_t>(ranges.size()) != 2 * selection.picks.size()) {
    throw py::value_error("each file needs a table, and each row a start and a stop");
  }
  return reinterpret_cast<const Range*>(ranges.data());
}

void register_ranges(py::module_& module) {
  py::class_<RangeReader>(module, "RangeReader")
      .def_static("of", [](const StyledPlan& plan) { return RangeReader::of(plan.plan); })
      .def_static("of_whole_lists",
                  [](const StyledPlan& plan) { return RangeReader::of_whole_lists(plan.plan); })
      .def_property_readonly("key", &RangeReader::key)
      .def("lengths",
           [](const RangeReader& self, const Lists& lists, const Int64Array& records) {
             Int64Array lengths(records.size());
             int64_t* const out = lengths.mutable_data();
             const ReleaseGil released;
             self.lengths(lists, records.data(), records.size(), out);
             return lengths;
           })
      .def("narrow",
           [](const RangeReader& self, Selection& selection, const GivenLists& tables,
              const Int64Array& ranges) {
             self.narrow(selection, {tables.begin(), tables.end()},
                         checked_ranges(selection, tables, ranges));
           })
      .def("read", [](const RangeReader& self, Selection& selection, const GivenLists& tables,
                      const Int64Array& ranges, const ReadOptions& options) {
        const Range* const first = checked_ranges(selection, tables, ranges);
        Borrower<Job> job(new Job);
        {
          const ReleaseGil released;
          self.read(*job, selection, {tables.begin(), tables.end()}, first, options);
        }
        return job;
      });
}

void register_catalog(py::module_& module) {
  py::class_<Selection>(module, "Selection")
      .def("unread",
           [](const Selection& self) {
             std::vector<std::tuple<size_t, uint64_t, uint64_t, uint64_t>> wanted;
             for (size_t position = 0; position < self.picks.size(); ++position) {
               const Shard& shard = self.shards[self.picks[position].shard];
               if (shard.file) continue;
               const auto index = shard.offsets->table().files();
               const MappedRead reading(index);
               try {
                 const Extent frame = self.frame(position);
                 wanted.emplace_back(position, shard.number, frame.offset, frame.size);
               } catch (Fault& fault) {
                 throw fault.at(shard.number, self.picks[position].record);
               }
             }
             return wanted;
           })
      .def("absent",
           [](const Selection& self) {
             std::map<uint64_t, size_t> picks;
             for (const Selection::Pick& pick : self.picks) {
               if (!self.shards[pick.shard].file) ++picks[self.shards[pick.shard].number];
             }
             return picks;
           })
      .def("files",
           [](const Selection& self) {
             std::vector<uint64_t> numbers;
             for (const Shard& shard : self.shards) numbers.push_back(shard.number);
             return numbers;
           })
      .def("supply", [](Selection& self, size_t position, py::handle frame) {
        self.fetched[position] = Block::copy_of(Borrowed(frame).span());
      });

  py::class_<Catalog>(module, "Catalog")
      .def(py::init<const std::vector<uint64_t>&>())
      .def("attach", [](Catalog& self, size_t shard, std::shared_ptr<Offsets> offsets,
                        std::shared_ptr<LocalFile> file) { self.attach(shard, offsets, file); })
      .def("select",
           [](Catalog& self, const Int64Array& numbers) {
             return self.select(numbers.data(), numbers.size());
           })
      .def("select_one", [](Catalog& self, int64_t number) { return self.select(&number, 1); });
}

}  // namespace

void register_indexes(py::module_& module) {
  register_offsets(module);
  register_keys(module);
  register_lists(module);
  register_ranges(module);
  register_catalog(module);
}

}  // namespace tfrio::bindings
