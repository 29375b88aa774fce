// Fixed point, for writing. Reading is `assemble_raw`.
#pragma once

#include "example/dtype.h"

namespace tfrio {

// Writes round(value * divisor) as `dtype`. Returns the first value that does not fit, or null.
const double* quantise(const double* values, size_t count, double divisor, DType dtype,
                       uint8_t* out);

}  // namespace tfrio
