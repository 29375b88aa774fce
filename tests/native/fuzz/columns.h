// Checks that results are whole, and gives them a form that can be compared.
#pragma once

#include "example/column.h"

namespace tfrio::testing {

struct Contents {
  std::string layout;    // types, shapes and splits
  std::string elements;  // bytes values come with their sizes

  bool operator==(const Contents& other) const {
    return layout == other.layout && elements == other.elements;
  }
};

// These read every byte that the bindings would, and abort if the parts do not fit each other.
// `raw_size` is the size of an element of an array that has no dtype.
Contents contents_of(const Array& array, size_t raw_size = 0);
// `records` is absent for a column with no batch axis.
Contents contents_of(const Column& column, const Feature& feature, std::optional<size_t> records);

}  // namespace tfrio::testing
