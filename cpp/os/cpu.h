// What this processor can do. Only this folder talks to the operating system.
#pragma once

#if defined(__aarch64__) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace tfrio::os {

#if defined(__x86_64__)
struct Cpu {
  bool sse42, pclmul, avx2, bmi2, vpclmulqdq, avx512f, avx512bw, avx512cd, avx512vbmi, avx512vbmi2;
  bool quick_pext;  // AMD's before Zen 3 have it, but take hundreds of cycles.
};

// Kernels are chosen while the module loads, so this relies on no other initialiser.
inline Cpu cpu() {
  __builtin_cpu_init();
  Cpu has;
  has.sse42 = __builtin_cpu_supports("sse4.2");
  has.pclmul = __builtin_cpu_supports("pclmul");
  has.avx2 = __builtin_cpu_supports("avx2");
  has.bmi2 = __builtin_cpu_supports("bmi2");
  has.vpclmulqdq = __builtin_cpu_supports("vpclmulqdq");
  has.avx512f = __builtin_cpu_supports("avx512f");
  has.avx512bw = __builtin_cpu_supports("avx512bw");
  has.avx512cd = __builtin_cpu_supports("avx512cd");
  has.avx512vbmi = __builtin_cpu_supports("avx512vbmi");
  has.avx512vbmi2 = __builtin_cpu_supports("avx512vbmi2");
  has.quick_pext = has.bmi2 && (__builtin_cpu_is("intel") || has.vpclmulqdq);
  return has;
}
#elif defined(__aarch64__)
struct Cpu {
  bool crc, pmull;
};

inline Cpu cpu() {
#if defined(__linux__)
  const unsigned long bits = getauxval(AT_HWCAP);
  return {(bits & HWCAP_CRC32) != 0, (bits & HWCAP_PMULL) != 0};
#elif defined(__APPLE__)
  return {true, true};
#else
  return {false, false};
#endif
}
#endif

}  // namespace tfrio::os
