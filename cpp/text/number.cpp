#include "text/number.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace tfrio::text {
namespace {

bool is_word(Span text, std::string_view lowercase) {
  return std::equal(text.data, text.end(), lowercase.begin(), lowercase.end(),
                    [](uint8_t byte, char letter) { return (byte | 0x20) == letter; });
}

}  // namespace

bool read_long(Span text, uint8_t mark, double& out) {
  char copy[64];
  if (text.size == 0 || text.size >= sizeof copy) return false;
  if (static_cast<uint8_t>(text.data[0] - '0') > 9 && text.data[0] != mark) {
    out = is_word(text, "nan") ? NAN : INFINITY;
    return std::isnan(out) || is_word(text, "inf") || is_word(text, "infinity");
  }
  std::string_view number = text.text();
  if (mark != '.') {
    if (number.find('.') != number.npos) return false;
    std::replace_copy(text.data, text.end(), copy, mark, uint8_t{'.'});
    number = {copy, text.size};
  }
#if defined(__cpp_lib_to_chars)
  const char* const end = number.data() + number.size();
  const auto [stop, error] = std::from_chars(number.data(), end, out);
  return stop == end && error == std::errc();
#else
  if (number.find_first_of("xX") != number.npos) return false;
  std::memmove(copy, number.data(), text.size);
  copy[text.size] = 0;
  char* stop = nullptr;
  out = std::strtod(copy, &stop);
  return stop == copy + text.size;  // Never so in a locale with another mark.
#endif
}

}  // namespace tfrio::text
