// Spans of bytes, and unaligned loads and stores.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(size_t) == 8,
              "tfrio needs a 64-bit little-endian machine");

#define TFRIO_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define TFRIO_INLINE inline __attribute__((always_inline))

namespace tfrio {

// Owns nothing: whoever hands one out says what keeps it alive.
struct Span {
  const uint8_t* data;
  size_t size;

  const uint8_t* end() const { return data + size; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data), size}; }
};

inline Span span_of(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

template <class T>
TFRIO_INLINE T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
TFRIO_INLINE void store(void* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

// A hint, which may point past the end of the data.
TFRIO_INLINE void prefetch(const uint8_t* data, size_t ahead) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(data) + ahead));
}

// memcpy that allows null with a size of zero. Returns the end of what it wrote.
TFRIO_INLINE uint8_t* copy_bytes(void* to, const void* from, size_t size) {
  if (size) std::memcpy(to, from, size);
  return static_cast<uint8_t*>(to) + size;
}

}  // namespace tfrio
