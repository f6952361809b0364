#include "progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <condition_variable>

namespace primref::cli {

constexpr const char* kEraseLine = "\r\033[K";

Progress::Progress(std::string step, int64_t total) {
  if (isatty(STDERR_FILENO) == 0) return;
  reporter_ = std::jthread([this, step = std::move(step), total](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any timer;
    int seconds = 0;
    while (!timer.wait_for(lock, stop, std::chrono::seconds(1), [&] { return stop.stop_requested(); })) {
      const int64_t percent = total > 0 ? std::min<int64_t>(100, 100 * done_ / total) : 0;
      const std::string bar = total > 0 ? fmt::format(" [{:20}] {}%", std::string(percent / 5, '#'), percent) : "";
      std::fputs(fmt::format("{}{}{} ({} s)", kEraseLine, step, bar, ++seconds).c_str(), stderr);
    }
    if (seconds > 0) std::fputs(kEraseLine, stderr);
  });
}

void Progress::say(const std::string& line) const {
  std::fputs(((reporter_.joinable() ? kEraseLine : "") + line).c_str(), stderr);
}

}  // namespace primref::cli
