#include "batch/spare_threads.h"

#include <thread>

#include "os/process.h"

namespace tfrio {

SpareThreads::SpareThreads(std::function<void()> wake)
    : owner_pid_(os::process_id()), wake_(std::move(wake)) {}

void SpareThreads::share(const std::function<void()>& work) {
  if (os::process_id() != owner_pid_) return work();
  Offer offer{work};
  if (const std::lock_guard lock(mutex_); wake_ && !offer_) {
    offer_ = &offer;
    wake_();
  }
  work();
  withdraw(&offer);
  while (offer.helpers) std::this_thread::yield();  // Each is in its last part.
}

void SpareThreads::help() {
  std::unique_lock lock(mutex_);
  Offer* const offer = offer_;
  if (!offer) return;
  ++offer->helpers;
  lock.unlock();
  offer->work();
  withdraw(offer);
  --offer->helpers;
}

void SpareThreads::withdraw(Offer* offer) {
  const std::lock_guard lock(mutex_);
  if (offer_ == offer) offer_ = nullptr;
}

void SpareThreads::dismiss() {
  const std::lock_guard lock(mutex_);
  wake_ = nullptr;
}

}  // namespace tfrio
