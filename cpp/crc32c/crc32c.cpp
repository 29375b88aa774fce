#include "crc32c/crc32c.h"

#include "base/kernels.h"

namespace tfrio::crc32c {

std::vector<Kernel> usable_kernels() {
  std::vector<Kernel> kernels;
#if defined(__x86_64__)
  add_x86_512(kernels);
  add_x86_256(kernels);
  add_x86(kernels);
#elif defined(__aarch64__)
  add_arm(kernels);
#endif
  add_portable(kernels);
  return kernels;
}

const Kernel kernel = choose_kernel(usable_kernels());

}  // namespace tfrio::crc32c
