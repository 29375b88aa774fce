#include "index/mixing.h"

#include <numeric>
#include <stdexcept>

namespace tfrio {
namespace {

using Draws = std::vector<Draw>;

void deal(const uint64_t* first, const uint64_t* last, Draws draws, Draws* dealt) {
  if (last - first == 1) *dealt = std::move(draws);
  if (last - first == 1 || draws.empty()) return;
  const uint64_t* const middle = first + (last - first) / 2;
  const uint64_t share = std::accumulate(first, middle, uint64_t{0});
  const uint64_t total = std::accumulate(middle, last, share);
  Draws left(draws.size()), right(draws.size());
  size_t lefts = 0, rights = 0;
  uint64_t expected = UINT64_MAX, went_left = 0, excess = 0;
  for (const Draw& draw : draws) {
    const auto number = static_cast<uint64_t>(draw.number);
    if (number != expected) {  // Mostly one follows the other, which spares these divisions.
      const uint64_t scaled = number % total * share + total / 2;
      went_left = number / total * share + scaled / total;
      excess = scaled % total;
    }
    const bool goes_left = excess + share >= total;
    left[lefts] = {draw.position, static_cast<int64_t>(went_left)};
    right[rights] = {draw.position, static_cast<int64_t>(number - went_left)};
    lefts += goes_left;
    rights += !goes_left;
    went_left += goes_left;
    excess += share - goes_left * total;
    expected = number + 1;
  }
  left.resize(lefts);
  right.resize(rights);
  deal(first, middle, std::move(left), dealt);
  deal(middle, last, std::move(right), dealt + (middle - first));
}

}  // namespace

std::vector<Draws> deal_draws(const std::vector<uint64_t>& shares, const int64_t* draws,
                              size_t count) {
  const uint64_t total = std::accumulate(shares.begin(), shares.end(), uint64_t{0});
  if (total == 0 || total >> 31) throw std::invalid_argument("the shares do not fit");
  Draws all(count);
  for (size_t i = 0; i < count; ++i) all[i] = {static_cast<int64_t>(i), draws[i]};
  std::vector<Draws> dealt(shares.size());
  deal(shares.data(), shares.data() + shares.size(), std::move(all), dealt.data());
  return dealt;
}

}  // namespace tfrio
