#include "batch/pipeline.h"

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "os/process.h"

namespace tfrio {
namespace {

constexpr size_t kQueuedBytesWanted = 4 << 20;
constexpr size_t kMostQueuedPieces = 256;
// Waking a sleeping thread can take longer than a batch, so a thread first polls this long.
constexpr auto kPollTime = std::chrono::microseconds(100);

}  // namespace

class Pipeline::State {
 public:
  State(std::shared_ptr<const Plan> plan, const PipelineOptions& options)
      : plan_(std::move(plan)), options_(options), scanner_(options.read) {}

  ~State() {
    spare_->dismiss();
    update([&] { stopped_ = true; });
    for (std::thread& thread : threads_) thread.join();
  }

  void start() {
    for (size_t i = 1; i < options_.threads; ++i) {
      threads_.emplace_back([this] {
        for (Lock lock(mutex_); !stopped_;) {
          if (!work(lock) && !help(lock)) wait(lock);
        }
      });
    }
  }

  void push(Piece piece) {
    update([&] {
      queued_bytes_ += piece.block.bytes.size;
      ++queued_pieces_;
      inbox_.push_back(std::move(piece));
      scannable_ = true;
    });
  }
  void push(Selection selection) {
    update([&] { selections_.push_back(std::move(selection)); });
  }
  void finish() {
    update([&] { finished_ = scannable_ = true; });
  }

  bool hungry() {
    const Lock lock(mutex_);
    const bool enough_pieces = queued_pieces_ >= kMostQueuedPieces ||
                               (queued_pieces_ >= 2 && queued_bytes_ >= kQueuedBytesWanted);
    return !finished_ && !enough_pieces &&
           selections_.size() + tasks_.size() <= options_.prefetch + 1;
  }

  std::unique_ptr<Job> next() {
    Lock lock(mutex_);
    while (tasks_.empty() || !tasks_.front().done) {
      if (work(lock)) continue;
      if (tasks_.empty() && !scanning_) return nullptr;
      wait(lock);
    }
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    announce();
    if (task.failure) std::rethrow_exception(task.failure);
    return std::move(task.job);
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Task {
    std::unique_ptr<Job> job = std::make_unique<Job>();
    std::exception_ptr failure;
    bool done = false;
  };

  template <class Change>
  void update(Change&& change) {
    const Lock lock(mutex_);
    change();
    announce();
  }

  void announce() {
    changes_.fetch_add(1, std::memory_order_relaxed);
    changed_.notify_all();
  }

  // Returns after some change of the state.
  void wait(Lock& lock) {
    const uint64_t seen = changes_;
    const auto is_changed = [&] { return changes_.load(std::memory_order_relaxed) != seen; };
    lock.unlock();
    const auto deadline = std::chrono::steady_clock::now() + kPollTime;
    while (!is_changed() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    relock(lock);
    changed_.wait(lock, is_changed);
  }

  // The mutex is held only for moments, so trying again is quicker than sleeping on it.
  static void relock(Lock& lock) {
    for (int tries = 0; tries < 200; ++tries) {
      if (lock.try_lock()) return;
    }
    lock.lock();
  }

  // Does one piece of work, if there is any that may start. Unlocks while it works.
  bool work(Lock& lock) {
    if (failed_ || tasks_.size() >= options_.prefetch) return false;
    if (!selections_.empty()) {
      Selection selection = std::move(selections_.front());
      selections_.pop_front();
      complete(lock, tasks_.emplace_back(),
               [&] { return std::exchange(selection, {}).gather(options_.read); });
      return true;
    }
    if (!scannable_ || scanning_) return false;
    scan(lock);
    return true;
  }

  bool help(Lock& lock) {
    if (!spare_->are_wanted()) return false;
    lock.unlock();
    spare_->help();
    relock(lock);
    return true;
  }

  // Only one thread scans at a time, since each header leads to the next. It then decodes what it
  // found, which is in its cache, while another scans on.
  void scan(Lock& lock) {
    scanning_ = true;
    scannable_ = false;
    const bool finished = finished_;
    const size_t bytes_before = queued_bytes_, pieces_before = queued_pieces_;
    std::vector<Piece> arrived = std::exchange(inbox_, {});
    lock.unlock();
    bool full = true;
    std::exception_ptr failure;
    try {
      for (Piece& piece : arrived) scanner_.push(std::move(piece));
      full = scanner_.scan(partial_, options_.batch_size, options_.loose_bytes.value_or(SIZE_MAX));
    } catch (...) {
      failure = std::current_exception();
    }
    relock(lock);
    queued_bytes_ -= bytes_before - scanner_.queued_bytes();
    queued_pieces_ -= pieces_before - scanner_.queued_pieces();
    scanning_ = false;
    scannable_ |= full;
    failed_ |= failure || partial_.error;
    announce();
    const bool has_news = partial_.size() > 0 || !partial_.losses.empty();
    if (!full && !(has_news && (finished || options_.loose_bytes))) return;
    Records records = std::exchange(partial_, {});
    complete(lock, tasks_.emplace_back(), [&] {
      if (failure) std::rethrow_exception(failure);
      return std::move(records);
    });
  }

  template <class Find>
  void complete(Lock& lock, Task& task, Find&& find_records) {
    lock.unlock();
    try {
      task.job->records = find_records();
      task.job->lead = options_.threads;
      task.job->spare_threads = spare_;
      run(*task.job, plan_, options_.read);
    } catch (...) {
      task.failure = std::current_exception();
    }
    relock(lock);
    failed_ |= task.failure || task.job->records.error;
    task.done = true;
    announce();
  }

  const std::shared_ptr<const Plan> plan_;
  const PipelineOptions options_;
  std::vector<std::thread> threads_;
  const std::shared_ptr<SpareThreads> spare_ =
      std::make_shared<SpareThreads>([this] { update([] {}); });

  // These belong to the thread that set `scanning_`.
  Scanner scanner_;
  Records partial_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<uint64_t> changes_{0};
  std::vector<Piece> inbox_;
  std::deque<Selection> selections_;
  std::deque<Task> tasks_;  // in the order of delivery
  size_t queued_bytes_ = 0;
  size_t queued_pieces_ = 0;
  bool scannable_ = false;
  bool scanning_ = false;
  bool finished_ = false;
  bool failed_ = false;
  bool stopped_ = false;
};

Pipeline::Pipeline(std::shared_ptr<const Plan> plan, const PipelineOptions& options)
    : state_(std::make_unique<State>(std::move(plan), options)), owner_pid_(os::process_id()) {
  state_->start();
}

Pipeline::~Pipeline() {
  if (os::process_id() != owner_pid_) static_cast<void>(state_.release());
}

void Pipeline::push(Piece piece) { state_->push(std::move(piece)); }
void Pipeline::push(Selection selection) { state_->push(std::move(selection)); }
void Pipeline::finish() { state_->finish(); }
bool Pipeline::hungry() const { return state_->hungry(); }
std::unique_ptr<Job> Pipeline::next() { return state_->next(); }

}  // namespace tfrio
