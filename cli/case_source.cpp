#include "case_source.h"

#include <llvm/Support/Threading.h>

#include <atomic>
#include <future>

namespace primref::cli {

CaseSource::CaseSource(const Options& options, std::vector<Case> recorded, std::function<bool(size_t)> is_chosen,
                       const GeneratorOptions& drawn)
    : options_(options), is_chosen_(std::move(is_chosen)), recorded_(std::move(recorded)) {
  if (options.generate > 0) calls_.emplace(drawn);
  if (options.programs > 0) programs_.emplace(drawn);
}

Case CaseSource::make(size_t number) {
  if (number < recorded_.size()) return std::move(recorded_[number]);
  const size_t drawn = number - recorded_.size();
  return drawn < options_.generate ? calls_->generate(drawn) : programs_->generate(drawn - options_.generate);
}

/// A case depends on its number alone, so threads can share the work. They end here, because the worker is a fork.
void CaseSource::make_batch() {
  constexpr size_t kBatch = 512;
  constexpr unsigned kMostThreads = 4;
  std::vector<size_t> numbers;
  for (; made_ < count() && numbers.size() < kBatch; ++made_) {
    if (is_chosen_(made_)) numbers.push_back(made_);
  }
  ready_.resize(numbers.size());
  std::atomic<size_t> taken = 0;
  const auto work = [&] {
    for (size_t i = taken++; i < numbers.size(); i = taken++) ready_[i] = make(numbers[i]);
  };
  std::vector<std::future<void>> helpers(std::min(llvm::hardware_concurrency().compute_thread_count(), kMostThreads) -
                                         1);
  for (std::future<void>& helper : helpers) helper = std::async(std::launch::async, work);
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

std::optional<Case> CaseSource::next(Progress& progress) {
  while (next_ < count()) {
    const size_t number = next_++;
    progress.advance();
    if (!is_chosen_(number)) continue;
    if (ready_.empty()) make_batch();
    Case test = std::move(ready_.front());
    ready_.pop_front();
    if (number >= recorded_.size() && !options_.save.empty()) saved.push_back(case_json(test).text());
    return test;
  }
  return std::nullopt;
}

}  // namespace primref::cli
