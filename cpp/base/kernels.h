// The run-time choice among kernels that do the same job.
#pragma once

#include <cstdlib>
#include <string_view>
#include <vector>

namespace tfrio {

// `usable` is ranked best first, and ends with the portable kernel. TFRIO_SIMD may name one.
template <class Kernel>
Kernel choose_kernel(const std::vector<Kernel>& usable) {
  if (const char* wanted = std::getenv("TFRIO_SIMD")) {
    for (const Kernel& kernel : usable) {
      if (std::string_view(wanted) == kernel.name) return kernel;
    }
  }
  return usable.front();
}

}  // namespace tfrio
