// Long `bytes` objects, in memory that earlier ones have used.
//
// When a batch of them is dropped at once, the allocator gives its pages back to the system, and
// faulting them in again costs as much as the copy. So we keep a reference to each, and let one
// that nobody else uses go just as the next is made. No object is ever changed.
#pragma once

#include "bindings/bindings.h"

namespace tfrio::bindings {

// Its content is still to be written. `loop` stands for the iteration that it is made for.
py::object recycled_bytes(size_t size, const std::weak_ptr<void>& loop);

}  // namespace tfrio::bindings
