// State that Python's threads share, in a build of Python with no GIL as well.
#pragma once

#include <pybind11/critical_section.h>

#include <atomic>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace tfrio::bindings {

// Does for one object what the GIL does for all, and is as weak: it lapses wherever the GIL would
// be given up, as in any call into Python. So a fork never finds it held. With a GIL it costs
// nothing.
class Exclusive {
 public:
  explicit Exclusive(pybind11::handle object) : section_(object) {
#ifdef __SANITIZE_THREAD__  // It cannot see Python's own locks.
    __tsan_acquire(address_ = object.ptr());
  }
  ~Exclusive() {
    __tsan_release(address_);
#endif
  }

 private:
  pybind11::scoped_critical_section section_;
  [[maybe_unused]] void* address_ = nullptr;
};

// An object that is made on first use, and kept for good. Threads that race may each make one.
class Lazy {
 public:
  template <class Make>
  pybind11::handle get(Make&& make) {
    PyObject* made = object_.load(std::memory_order_acquire);
    if (!made) object_.store(made = pybind11::object(make()).release().ptr());
    return made;
  }

 private:
  std::atomic<PyObject*> object_{nullptr};
};

}  // namespace tfrio::bindings
