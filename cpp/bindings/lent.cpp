#include "bindings/lent.h"

#include <atomic>

namespace tfrio::bindings {
namespace {

struct Loan {
  py::object bytes;
  Loan* next = nullptr;
};

// A list with no lock, which a fork could leave held.
std::atomic<Loan*> given_back{nullptr};

void give_back(Loan* loan) {
  loan->next = given_back.load();
  while (!given_back.compare_exchange_weak(loan->next, loan)) {
  }
}

}  // namespace

Block lend(const Borrowed& bytes) {
  free_given_back();
  return {bytes.span(), std::shared_ptr<Loan>(new Loan{bytes.holder()}, give_back)};
}

void free_given_back() {
  for (Loan* loan = given_back.exchange(nullptr); loan;) delete std::exchange(loan, loan->next);
}

}  // namespace tfrio::bindings
