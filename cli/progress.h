#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <thread>

namespace primref::cli {

/// If standard error is a terminal, and once a step has lasted a second, keeps a line there that says how it is going.
/// The line goes when this does.
class Progress {
 public:
  /// With a total, the line has a bar.
  explicit Progress(std::string step, int64_t total = 0);

  void advance(int64_t amount = 1) { done_ += amount; }
  /// Prints a line to standard error, in the bar's place.
  void say(const std::string& line) const;

 private:
  std::atomic<int64_t> done_ = 0;
  std::jthread reporter_;
};

}  // namespace primref::cli
