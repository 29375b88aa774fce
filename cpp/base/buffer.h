// Growable memory that is recycled, because faulting in fresh pages costs more than parsing.
#pragma once

#include <utility>

#include "base/bytes.h"

namespace tfrio {

class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer() {
    if (data_) recycle();
  }

  template <class T = uint8_t>
  T* data() const {
    return reinterpret_cast<T*>(data_);
  }
  template <class T = uint8_t>
  size_t size() const {
    return size_ / sizeof(T);
  }
  Span span() const { return {data_, size_}; }

  void reserve(size_t bytes) {
    if (bytes > capacity_) move_to_larger(bytes);
  }
  // New bytes are not initialised.
  void resize(size_t bytes) {
    reserve(bytes);
    size_ = bytes;
  }
  // Returns room for `count` more items. Earlier pointers into the buffer are then invalid.
  template <class T = uint8_t>
  T* grow(size_t count) {
    const size_t before = size_;
    resize(before + count * sizeof(T));
    return reinterpret_cast<T*>(data_ + before);
  }
  template <class T>
  void push(T value) {
    store(grow(sizeof value), value);
  }
  void append(Span bytes) { copy_bytes(grow(bytes.size), bytes.data, bytes.size); }

 private:
  void swap(Buffer& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }
  void move_to_larger(size_t bytes);
  void recycle() noexcept;

  uint8_t* data_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

// a * b, or std::bad_alloc if no buffer could be that large.
size_t byte_count(size_t a, size_t b);

}  // namespace tfrio
