// What each fuzz target defines. driver.cpp joins it to libFuzzer.
#pragma once

#include "check.h"

namespace tfrio::testing {

// A mostly valid input. These are the seeds, and the mutator also mixes in new ones.
std::string sample(Random& random);
// Mends a mutated input enough to get it past checksums, if it has any.
void fix_up(uint8_t* input, size_t size);
// Aborts if the core mishandles the input.
void check_input(Span input);

// From the driver: aborts if any kernel differs from the portable one on these bytes.
void compare_kernels(Span bytes);

}  // namespace tfrio::testing
