#include "example/encoder.h"

#include <algorithm>
#include <stdexcept>
#include <tuple>

#include "example/varint.h"
#include "example/wire.h"
#include "record/format.h"

namespace tfrio {

using wire::field_size;
using wire::open_field;

void sort_columns(std::vector<SourceColumn>& columns) {
  std::sort(columns.begin(), columns.end(), [](const SourceColumn& a, const SourceColumn& b) {
    return std::tie(a.in_lists, a.key) < std::tie(b.in_lists, b.key);
  });
}

// Returns the size of the row's Feature message.
TFRIO_INLINE size_t Encoder::measure_row(const SourceColumn& column, size_t number) {
  const size_t first = column.splits ? column.splits[number] : number * column.row_size;
  const size_t count = column.splits ? column.splits[number + 1] - first : column.row_size;
  Row row{column.values + first * info(column.dtype).size, count, 0, 0};
  if (column.kind == Kind::floats) {
    row.packed_size = 4 * count;
  } else if (column.kind == Kind::ints) {
    auto ints = reinterpret_cast<const int64_t*>(row.values);
    if (column.dtype != DType::int64) {
      ints_.resize(8 * count);
      to_ints(column.dtype, row.values, count, ints_.data<int64_t>());
      ints = ints_.data<int64_t>();
    }
    const size_t before = varints_.size();
    uint8_t* const out = varints_.grow(varint::encoded_bound(count));
    row.packed_size =
        (count < 4 ? varint::encode_portably : varint::kernel.encode)(ints, count, out) - out;
    varints_.resize(before + row.packed_size);
  } else {
    for (size_t i = 0; i < count; ++i)
      row.list_size += field_size(load<Span>(row.values + i * sizeof(Span)).size);
  }
  if (row.packed_size) row.list_size = field_size(row.packed_size);
  rows_.push(row);
  return column.kind == Kind::none ? 0 : field_size(row.list_size);
}

void Encoder::encode(const std::vector<SourceColumn>& columns, size_t record, Buffer& buffer) {
  rows_.resize(0);
  entries_.resize(0);
  varints_.resize(0);
  size_t map_sizes[2] = {0, 0};
  for (const SourceColumn& column : columns) {
    if (column.present && !column.present[record]) continue;
    Entry entry{&column, 1, 0, 0};
    if (column.in_lists) {
      entry.rows = column.steps[record + 1] - column.steps[record];
      for (size_t i = 0; i < entry.rows; ++i) {
        entry.value_size += field_size(measure_row(column, column.steps[record] + i));
      }
    } else {
      entry.value_size = measure_row(column, record);
    }
    entry.size = field_size(column.key.size()) + field_size(entry.value_size);
    map_sizes[column.in_lists] += field_size(entry.size);
    entries_.push(entry);
  }
  size_t size = 0;
  for (size_t map_size : map_sizes) size += map_size ? field_size(map_size) : 0;

  uint8_t* const start = buffer.grow(size + kFrameOverhead);
  uint8_t* out = start + kHeaderBytes;
  const Row* row = rows_.data<Row>();
  const uint8_t* varints = varints_.data();
  const Entry* const entries = entries_.data<Entry>();
  for (const Entry* entry = entries; entry < entries + entries_.size<Entry>(); ++entry) {
    const SourceColumn& column = *entry->column;
    if (size_t& map_size = map_sizes[column.in_lists]) {
      out = open_field(out, column.in_lists ? wire::kFeatureLists : wire::kContext,
                       std::exchange(map_size, 0));
    }
    out = open_field(out, wire::kItem, entry->size);
    out = copy_bytes(open_field(out, wire::kKey, column.key.size()), column.key.data(),
                     column.key.size());
    out = open_field(out, wire::kValue, entry->value_size);
    for (const Row* const end = row + entry->rows; row < end; ++row) {
      const bool kindless = column.kind == Kind::none;
      if (column.in_lists)
        out = open_field(out, wire::kItem, kindless ? 0 : field_size(row->list_size));
      if (kindless) continue;
      out = open_field(out, wire::tag(static_cast<uint32_t>(column.kind), wire::kBytes),
                       row->list_size);
      if (row->packed_size) out = open_field(out, wire::kItem, row->packed_size);
      if (column.kind == Kind::ints) {
        out = copy_bytes(out, varints, row->packed_size);
        varints += row->packed_size;
      } else if (column.kind == Kind::bytes) {
        for (size_t i = 0; i < row->count; ++i) {
          const auto value = load<Span>(row->values + i * sizeof(Span));
          out = copy_bytes(open_field(out, wire::kItem, value.size), value.data, value.size);
        }
      } else if (column.dtype == DType::float32) {
        out = copy_bytes(out, row->values, row->packed_size);
      } else {
        to_floats(column.dtype, row->values, row->count, out);
        out += row->packed_size;
      }
    }
  }
  seal_frame(start, size);
}

}  // namespace tfrio
