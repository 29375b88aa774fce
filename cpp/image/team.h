// Sharing cores between callers that each have a list of images.
//
// A loader's threads each decode a batch, and need no help while all of them are busy. When some
// have nothing to do, as at the end of an epoch, or when there is a single caller, helpers take
// their place, and leave again when they return. No helper outlives its call, so a fork finds none.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace tfrio::image {

// Counts the threads at work, against the number that there should be.
class Team {
 public:
  explicit Team(int64_t size) : size_(size), free_(size) {}
  int64_t size() const { return size_; }

  // For a thread that works whether or not there is room.
  void enter() { --free_; }
  void leave(int64_t threads = 1) { free_ += threads; }
  // Takes up to `wanted` free places, and says how many.
  int64_t hire(int64_t wanted);
  // Gives up a place if there are too many at work.
  bool leave_if_crowded();

 private:
  const int64_t size_;
  std::atomic<int64_t> free_;
};

// Each thread gets a function of its own from `make`, and calls it with items' numbers.
struct Work {
  size_t items;
  // Fewer items than this take less time than starting a thread.
  size_t worth_a_helper;
  std::function<std::function<void(size_t)>()> make;
  // Called on the caller's thread between its items. It may throw.
  std::function<void()> poll;
};

// Does every item, on at most `threads` threads. The caller is one, and has entered the team.
void share(const Work& work, Team& team, size_t threads);

}  // namespace tfrio::image
