// What all native checks share.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <string>

#include "base/bytes.h"

#define CHECK(...) ((__VA_ARGS__) ? void() : tfrio::testing::fail(__FILE__, __LINE__, #__VA_ARGS__))

namespace tfrio::testing {

[[noreturn]] inline void fail(const char* file, int line, const char* condition) {
  std::fprintf(stderr, "%s:%d: check failed: %s\n", file, line, condition);
  std::abort();
}

// Gives the same numbers with every standard library, which <random>'s distributions do not.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 32) * 0xd6e8feb86659fd93;
    z = (z ^ z >> 32) * 0xd6e8feb86659fd93;
    return z ^ z >> 32;
  }
  size_t below(size_t bound) { return next() % bound; }
  bool one_in(size_t times) { return below(times) == 0; }
  // Every width up to `most_bits` is as likely as another.
  uint64_t number(unsigned most_bits = 64) {
    const unsigned bits = 1 + below(most_bits);
    return next() >> (64 - bits);
  }
  template <class T>
  T pick(std::initializer_list<T> options) {
    return options.begin()[below(options.size())];
  }
  std::string bytes(size_t size) {
    std::string result(size, 0);
    for (char& byte : result) byte = static_cast<char>(next());
    return result;
  }

 private:
  uint64_t state_;
};

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

inline std::string varint_of(uint64_t value) {
  std::string bytes;
  for (; value >= 128; value /= 128) bytes += static_cast<char>(value % 128 + 128);
  return bytes + static_cast<char>(value);
}

}  // namespace tfrio::testing
