// Lets whoever has taken a job from a pipeline borrow the threads that have nothing else to do.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>

namespace tfrio {

class SpareThreads {
 public:
  // `wake` tells the threads to look at `are_wanted` again.
  explicit SpareThreads(std::function<void()> wake);

  // Calls `work`, as may spare threads at the same time, and returns when all of them have. Each
  // call must take parts of the task until none is left, and must not throw.
  void share(const std::function<void()>& work);

  // The rest is for the pipeline.
  bool are_wanted() const { return offer_ != nullptr; }
  void help();
  // `wake` is not called after this. A job may outlive its pipeline, and then works alone.
  void dismiss();

 private:
  struct Offer {
    const std::function<void()>& work;
    std::atomic<size_t> helpers{0};
  };

  void withdraw(Offer* offer);

  const int owner_pid_;
  std::mutex mutex_;
  std::function<void()> wake_;
  std::atomic<Offer*> offer_{nullptr};
};

}  // namespace tfrio
