// What to read for windows around steps of episodes, so that no step is read twice.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tfrio::samples {

// A row of a batch. `step` is below `length`, that of its episode.
struct Step {
  int64_t episode, step, length;
};

struct StepRange {
  int64_t episode, start, stop;
};

// Returns sorted ranges that do not overlap. For each step and each offset, `inside` tells whether
// the offset lies in the episode, and `picks` where its value is among those of the ranges, end to
// end. One outside picks the episode's edge if `pads_with_edge`, and else 0.
std::vector<StepRange> plan_windows(const std::vector<Step>& steps, const int64_t* offsets,
                                    size_t width, bool pads_with_edge, int64_t* picks,
                                    bool* inside);

}  // namespace tfrio::samples
