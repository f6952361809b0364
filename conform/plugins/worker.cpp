#include <fcntl.h>
#include <poll.h>
#include <primref/conform/worker.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <chrono>
#include <deque>

#include "process.h"
#include "wire.h"

namespace primref {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMostCasesAhead = 256;
constexpr size_t kMostBytesAhead = 256 << 10;
/// Importing a large framework is slow.
constexpr double kLeastStartSeconds = 120;

/// The last lines of what was written to a file from `start` on.
std::string tail_of(const Descriptor& file, off_t start) {
  constexpr off_t kShown = 1500;
  const off_t end = lseek(file.get(), 0, SEEK_CUR);
  std::string text(std::clamp<off_t>(end - start, 0, kShown), ' ');
  text.resize(std::max<ssize_t>(pread(file.get(), text.data(), text.size(), end - std::ssize(text)), 0));
  llvm::StringRef lines = text;
  if (end - start > kShown && lines.rtrim().contains('\n')) lines = lines.split('\n').second;
  return lines.trim().empty() ? "" : fmt::format("; it last wrote:\n{}", lines.trim().str());
}

}  // namespace

struct Worker::Process {
  explicit Process(const Body& body)
      : child([&](int socket) {
          // Its own group, so that what it starts can be killed with it.
          setpgid(0, 0);
          dup2(Descriptor(open("/dev/null", O_RDONLY)).get(), STDIN_FILENO);
          dup2(output.get(), STDOUT_FILENO);
          dup2(errors.get(), STDERR_FILENO);
          fcntl(socket, F_SETFD, 0);
          body(socket);
        }) {}

  void send_some() {
    const ssize_t sent = send(child.socket(), unsent.data(), unsent.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    unsent.erase(0, std::max<ssize_t>(sent, 0));
  }

  /// Sends what it can meanwhile. The message is valid until the next one is asked for.
  std::optional<WireReader> receive(double seconds) {
    const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
    while (true) {
      if (auto message = WireReader::next(unread)) return message;
      received.erase(0, received.size() - unread.size());
      unread = received;
      const double left = std::chrono::duration<double>(deadline - Clock::now()).count();
      pollfd events{child.socket(), static_cast<short>(POLLIN | (unsent.empty() ? 0 : POLLOUT))};
      const int ready = poll(&events, 1, static_cast<int>(std::clamp(left * 1000 + 1, 0.0, 60'000.0)));
      if (ready == 0 && left <= 0) return std::nullopt;
      if ((events.revents & POLLOUT) != 0) send_some();
      if ((events.revents & ~POLLOUT) == 0) continue;
      has_ended = !receive_some(child.socket(), received);
      unread = received;
      if (has_ended) return std::nullopt;
    }
  }

  /// Why `receive` gave nothing.
  Finding silence(double seconds) {
    const std::string cause = has_ended ? child.cause_of_death() : fmt::format("gave no answer within {:g} s", seconds);
    return {has_ended ? Check::crash : Check::hang, fmt::format("the backend {}{}", cause, last_words())};
  }

  std::string last_words() const {
    const std::string words = tail_of(errors, old_errors);
    return words.empty() ? tail_of(output, 0) : words;
  }

  Descriptor output{memfd_create("output", MFD_CLOEXEC)};
  Descriptor errors{memfd_create("errors", MFD_CLOEXEC)};
  Child child;
  std::string unsent;
  std::string received;
  std::string_view unread;
  bool has_ended = false;
  /// How much it wrote to standard error while it started.
  off_t old_errors = 0;
};

Worker::Worker(Body body, Settings settings, std::optional<double> timeout)
    : body_(std::move(body)), settings_(std::move(settings)), timeout_(timeout.value_or(0)) {
  start();
  timeout_ = timeout.value_or(declared_.timeout);
}

Worker::~Worker() = default;

void Worker::start() {
  process_ = std::make_unique<Process>(body_);
  WireWriter message;
  message.put_text(settings_.target), message.put(settings_.functional), message.put(settings_.off),
      message.put(settings_.derives_bounds);
  process_->unsent = message.framed();
  const double seconds = std::max(timeout_, kLeastStartSeconds);
  std::optional<WireReader> greeting = process_->receive(seconds);
  if (!greeting) {
    const std::string words = process_->last_words();
    if (!process_->has_ended || words.empty())
      fail(ErrorKind::value, "as it started, {}", process_->silence(seconds).message);
    fail(ErrorKind::value, "the backend did not start: {}", llvm::StringRef(words).split('\n').second.str());
  }
  declared_ = Declaration::from_json(greeting->get_text());
  takes_graphs_ = greeting->get<bool>();
  process_->old_errors = lseek(process_->errors.get(), 0, SEEK_CUR);
}

void Worker::check_all(Source next, Sink done, double timeout) {
  std::deque<Case> waiting;
  size_t sent = 0;
  bool has_more = true;
  while (true) {
    if (!process_ && (has_more || !waiting.empty())) start(), sent = 0;
    // Cases go in bursts, which spares system calls.
    const bool refills = sent <= kMostCasesAhead / 2;
    while (refills && process_ && sent < kMostCasesAhead && process_->unsent.size() < kMostBytesAhead) {
      if (sent == waiting.size()) {
        std::optional<Case> test = has_more ? next() : std::nullopt;
        has_more = test.has_value();
        if (!has_more) break;
        waiting.push_back(std::move(*test));
      }
      WireWriter message;
      message.put(waiting[sent++]);
      process_->unsent += message.framed();
    }
    if (waiting.empty()) return;
    // The backend works on this burst while the next one is made.
    if (refills && !process_->unsent.empty()) process_->send_some();

    Verdict verdict;
    if (std::optional<WireReader> reply = process_->receive(timeout)) {
      verdict = reply->get_verdict();
      for (Finding& finding : verdict.findings)
        finding.message += finding.check == Check::crash ? process_->last_words() : "";
    } else {
      auto [check, message] = process_->silence(timeout);
      verdict.add(check, std::move(message));
    }
    // After a stray write, nothing in the process can be trusted.
    const auto is_fatal = [](const Finding& finding) {
      return finding.check == Check::guards || finding.check >= Check::crash;
    };
    if (llvm::any_of(verdict.findings, is_fatal)) process_.reset();
    done(std::move(waiting.front()), std::move(verdict));
    waiting.pop_front();
    --sent;
  }
}

Verdict Worker::check(const Case& test, double timeout) {
  std::optional<Case> unsent = test;
  Verdict result;
  check_all([&] { return std::exchange(unsent, std::nullopt); },
            [&](const Case&, Verdict verdict) { result = std::move(verdict); }, timeout);
  return result;
}

}  // namespace primref
