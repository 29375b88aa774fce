// The input is lines of a text table. The C library's reading of each cell is the reference.
#include <algorithm>
#include <cerrno>
#include <cmath>

#include "fuzz/target.h"
#include "text/cells.h"
#include "text/lines.h"

namespace tfrio::testing {
namespace {

using Words = std::vector<std::string>;

std::string digits(Random& random, size_t most) {
  std::string text(random.below(most + 1), 0);
  for (char& digit : text) digit = static_cast<char>('0' + random.below(10));
  return text;
}

std::string sample_cell(Random& random, bool is_float) {
  std::string cell = random.pick({"", "-"}) + std::to_string(random.number(is_float ? 30 : 64));
  if (is_float) cell += "." + digits(random, 18);
  if (is_float && random.one_in(4))
    cell += random.pick({"e", "E-", "e+"}) + digits(random, 2) + "1";
  return random.one_in(100) ? random.pick({"nan", "-Inf", "", "007", "1.2.3", "-", "."}) : cell;
}

// The cells of each line that has any.
std::vector<Words> rows_of(Span lines) {
  std::vector<Words> rows(1);
  std::string cell;
  for (const char byte : lines.text()) {
    if (byte != ' ' && byte != '\t' && byte != '\n' && byte != '\r') {
      cell += byte;
      continue;
    }
    if (!cell.empty()) rows.back().push_back(std::exchange(cell, {}));
    if ((byte == '\n' || byte == '\r') && !rows.back().empty()) rows.emplace_back();
  }
  rows.pop_back();
  return rows;
}

void check_value(const std::string& cell, char kind, const uint8_t* value) {
  char* stop = nullptr;
  if (kind == text::kInteger) {
    errno = 0;
    CHECK(std::strtoll(cell.c_str(), &stop, 10) == load<int64_t>(value) && errno == 0);
  } else {
    const double expected = std::strtod(cell.c_str(), &stop);
    CHECK(std::isnan(expected) ? std::isnan(load<double>(value))
                               : load<uint64_t>(&expected) == load<uint64_t>(value));
  }
  CHECK(stop == cell.c_str() + cell.size());
}

void check_rows(Span lines, char delimiter, std::string_view kinds,
                const std::vector<Words>& rows) {
  const auto columns = text::read_rows(lines, delimiter, '.', kinds);
  for (size_t i = 0; columns && i < kinds.size(); ++i) {
    CHECK((*columns)[i].size<int64_t>() == rows.size());
    for (size_t row = 0; row < rows.size(); ++row) {
      CHECK(rows[row].size() == kinds.size());
      check_value(rows[row][i], kinds[i], (*columns)[i].data() + 8 * row);
    }
  }
}

// Each cell as a column of one, with all before it as the bytes that must not matter.
void check_cells(const std::vector<Words>& rows) {
  std::vector<uint8_t> bytes;
  for (const Words& row : rows) {
    for (const std::string& cell : row) {
      const int32_t offsets[] = {static_cast<int32_t>(bytes.size()),
                                 static_cast<int32_t>(bytes.size() + cell.size())};
      bytes.insert(bytes.end(), cell.begin(), cell.end());
      const text::Cells cells{{bytes.data(), bytes.size()}, offsets, 1};
      if (int64_t value; text::read_integers(cells, &value))
        check_value(cell, text::kInteger, reinterpret_cast<uint8_t*>(&value));
      if (double value; text::read_floats(cells, '.', &value))
        check_value(cell, text::kFloat, reinterpret_cast<uint8_t*>(&value));
    }
  }
}

}  // namespace

std::string sample(Random& random) {
  const std::string gap = random.pick({" ", "\t", "  \t"}), end = random.pick({"\n", "\r\n"});
  std::string lines;
  for (size_t rows = random.below(20); rows > 0; --rows)
    lines += sample_cell(random, true) + gap + sample_cell(random, false) + end;
  return lines;
}

void fix_up(uint8_t* input, size_t size) {
  if (size) input[size - 1] = '\n';
}

void check_input(Span input) {
  const std::vector<Words> rows = rows_of(input);
  const Buffer spaced = text::single_spaced(input);
  CHECK(rows_of(spaced.span()) == rows);
  for (const char* spare : {"\t", "  ", " \n", "\n ", " \r", "\r "})
    CHECK(spaced.span().text().find(spare) == std::string_view::npos);
  CHECK(text::count_line_feeds(input) ==
        static_cast<size_t>(std::count(input.data, input.end(), '\n')));
  for (const char* kinds : {"f", "fi", "ff", "iif"}) {
    check_rows(input, ' ', kinds, rows);
    check_rows(input, '\t', kinds, rows);
  }
  check_cells(rows);
}

}  // namespace tfrio::testing
