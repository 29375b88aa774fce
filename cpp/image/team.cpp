#include "image/team.h"

#include <algorithm>
#include <exception>
#include <thread>
#include <vector>

namespace tfrio::image {
namespace {

class Sharing {
 public:
  Sharing(const Work& work, Team& team, size_t helpers)
      : work_(work), team_(team), helpers_(helpers) {}
  ~Sharing() { join(); }

  void lead() {
    const auto run = work_.make();
    for (size_t item; (item = next_++) < work_.items;) {
      hire();
      run(item);
      work_.poll();
    }
    join();
    for (const Helper& helper : helpers_) {
      if (helper.error) std::rethrow_exception(helper.error);
    }
  }

 private:
  struct Helper {
    std::thread thread;
    std::atomic<bool> is_working{false};
    std::exception_ptr error;
  };

  bool has_work_for(size_t helpers) const {
    return next_ + helpers * work_.worth_a_helper <= work_.items;
  }

  void hire() {
    for (size_t i = 0; i < helpers_.size() && has_work_for(i + 1); ++i) {
      Helper& helper = helpers_[i];
      if (helper.is_working) continue;
      if (!team_.hire(1)) return;
      if (helper.thread.joinable()) helper.thread.join();
      helper.is_working = true;
      try {
        helper.thread = std::thread([this, &helper] { help(helper); });
      } catch (const std::exception&) {  // No thread is to be had: the others do its part.
        team_.leave();
        return;
      }
    }
  }

  void help(Helper& helper) {
    bool has_left = false;
    try {
      const auto run = work_.make();
      for (size_t item; !(has_left = team_.leave_if_crowded()) && (item = next_++) < work_.items;)
        run(item);
    } catch (...) {
      helper.error = std::current_exception();
      next_ = work_.items;
    }
    if (!has_left) team_.leave();
    helper.is_working = false;
  }

  void join() {
    next_ = work_.items;
    for (Helper& helper : helpers_) {
      if (helper.thread.joinable()) helper.thread.join();
    }
  }

  const Work& work_;
  Team& team_;
  std::vector<Helper> helpers_;
  std::atomic<size_t> next_{0};
};

}  // namespace

int64_t Team::hire(int64_t wanted) {
  for (int64_t free = free_; free > 0 && wanted > 0;) {
    const int64_t hired = std::min(free, wanted);
    if (free_.compare_exchange_weak(free, free - hired)) return hired;
  }
  return 0;
}

bool Team::leave_if_crowded() {
  for (int64_t free = free_; free < 0;) {
    if (free_.compare_exchange_weak(free, free + 1)) return true;
  }
  return false;
}

void share(const Work& work, Team& team, size_t threads) {
  if (work.items) Sharing(work, team, std::clamp<size_t>(threads, 1, work.items) - 1).lead();
}

}  // namespace tfrio::image
