// Random features, as python/tfrio/_plan.py makes them, and messages that mostly fit them.
#pragma once

#include "check.h"
#include "example/plan.h"

namespace tfrio::testing {

inline const DTypeInfo& sample_dtype(Random& random) {
  return kDTypes[random.below(std::size(kDTypes))];
}

// `number` keeps the keys of one plan's features apart, most of the time.
Feature sample_feature(Random& random, size_t number, bool in_lists);
// Any of the encodings that protobuf allows.
std::string sample_record(Random& random, const std::vector<Feature>& features);
// `none`, an absent shape and unknown sizes are filled in at random.
std::string sample_tensor(Random& random, DType dtype, const std::optional<Shape>& shape);

}  // namespace tfrio::testing
