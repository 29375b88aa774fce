#include "samples/windows.h"

#include <algorithm>
#include <tuple>

namespace tfrio::samples {
namespace {

// Offsets that follow one another, from `first` to `last`.
struct Run {
  int64_t first, last;
};

struct Window {
  std::vector<Run> runs;
  std::vector<size_t> run_of;  // each offset
};

// No episode is this long, and sums stay far from overflow.
int64_t bounded(int64_t offset) { return std::clamp(offset, INT64_MIN / 4, INT64_MAX / 4); }

Window in_runs(const int64_t* offsets, size_t width) {
  std::vector<std::pair<int64_t, size_t>> sorted(width);
  for (size_t i = 0; i < width; ++i) sorted[i] = {bounded(offsets[i]), i};
  std::sort(sorted.begin(), sorted.end());
  Window window{{}, std::vector<size_t>(width)};
  for (const auto& [offset, i] : sorted) {
    if (window.runs.empty() || offset > window.runs.back().last + 1) {
      window.runs.push_back({offset, offset});
    }
    window.runs.back().last = offset;
    window.run_of[i] = window.runs.size() - 1;
  }
  return window;
}

// What one run needs for one row. Its `slot` is the row times the number of runs, plus the run.
struct Need {
  StepRange range;
  size_t slot;
};

std::vector<Need> needs_of(const std::vector<Step>& steps, const std::vector<Run>& runs,
                           bool pads_with_edge) {
  std::vector<Need> needs;
  needs.reserve(steps.size() * runs.size());
  size_t slot = 0;
  for (const auto& [episode, step, length] : steps) {
    for (const Run& run : runs) {
      const int64_t first = step + run.first, last = step + run.last;
      if (pads_with_edge || (last >= 0 && first < length)) {
        const int64_t start = std::clamp<int64_t>(first, 0, length - 1);
        needs.push_back({{episode, start, std::clamp<int64_t>(last, 0, length - 1) + 1}, slot});
      }
      ++slot;
    }
  }
  std::sort(needs.begin(), needs.end(), [](const Need& a, const Need& b) {
    return std::tie(a.range.episode, a.range.start) < std::tie(b.range.episode, b.range.start);
  });
  return needs;
}

}  // namespace

std::vector<StepRange> plan_windows(const std::vector<Step>& steps, const int64_t* offsets,
                                    size_t width, bool pads_with_edge, int64_t* picks,
                                    bool* inside) {
  const auto [runs, run_of] = in_runs(offsets, width);
  std::vector<StepRange> ranges;
  std::vector<int64_t> shifts(steps.size() * runs.size());  // from a step's number to its pick
  int64_t before = 0;                                       // values before the last range
  for (const auto& [range, slot] : needs_of(steps, runs, pads_with_edge)) {
    if (ranges.empty() || range.episode != ranges.back().episode ||
        range.start > ranges.back().stop) {
      if (!ranges.empty()) before += ranges.back().stop - ranges.back().start;
      ranges.push_back(range);
    }
    ranges.back().stop = std::max(ranges.back().stop, range.stop);
    shifts[slot] = before - ranges.back().start;
  }
  for (size_t row = 0; row < steps.size(); ++row) {
    for (size_t i = 0; i < width; ++i) {
      const int64_t wanted = steps[row].step + bounded(offsets[i]);
      const int64_t nearest = std::clamp<int64_t>(wanted, 0, steps[row].length - 1);
      *inside++ = wanted == nearest;
      const bool is_read = pads_with_edge || wanted == nearest;
      *picks++ = is_read ? nearest + shifts[row * runs.size() + run_of[i]] : 0;
    }
  }
  return ranges;
}

}  // namespace tfrio::samples
