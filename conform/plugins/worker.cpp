#include <llvm/ADT/ScopeExit.h>
#include <poll.h>
#include <primref/conform/worker.h>
#include <sys/socket.h>

#include <chrono>
#include <deque>

#include "nursery.h"
#include "wire.h"

namespace primref {
namespace {

using Clock = std::chrono::steady_clock;

// The most cases and bytes that a process is sent before it has answered.
constexpr size_t kMostCasesAhead = 256;
constexpr size_t kMostBytesAhead = 256 << 10;
/// Importing a large framework is slow.
constexpr double kLeastStartSeconds = 120;

/// A case on its way through the processes.
struct Ticket {
  Case test;
  std::optional<Verdict> verdict;
};

}  // namespace

struct Worker::Process : Birth {
  void queue(const WireWriter& message) {
    outgoing.erase(0, std::exchange(sent, 0));
    outgoing += message.framed();
  }

  size_t unsent() const { return outgoing.size() - sent; }

  void send_some() {
    sent += std::max<ssize_t>(send(child->socket(), &outgoing[sent], unsent(), MSG_NOSIGNAL | MSG_DONTWAIT), 0);
  }

  /// Waits until one of the processes has a message, has ended or has run out of time, and meanwhile sends pending
  /// bytes. Only the time spent here counts towards a timeout, since a process may be idle until the rest of its case
  /// is sent.
  static void exchange(llvm::ArrayRef<Process*> processes, double seconds) {
    llvm::SmallVector<pollfd, 8> events;
    double left = 60;
    for (const Process* each : processes) {
      events.push_back({each->child->socket(), static_cast<short>(POLLIN | (each->unsent() > 0 ? POLLOUT : 0))});
      left = std::clamp(seconds - each->waited, 0.0, left);
    }
    const auto start = Clock::now();
    poll(events.data(), events.size(), static_cast<int>(left * 1000 + 1));
    const double passed = std::chrono::duration<double>(Clock::now() - start).count();
    for (const auto& [each, event] : llvm::zip(processes, events)) {
      each->waited += passed / each->patience();
      if ((event.revents & POLLOUT) != 0) each->send_some();
      if ((event.revents & ~POLLOUT) == 0) continue;
      each->received.erase(0, each->received.size() - each->unread.size());
      each->has_ended = !receive_some(each->child->socket(), each->received);
      each->unread = each->received;
    }
  }

  /// The next message that has arrived, which is valid until the next exchange.
  std::optional<WireReader> take() {
    std::optional<WireReader> message = WireReader::next(unread);
    if (message) waited = 0;
    return message;
  }

  /// A large case gets a multiple of the timeout, which also has to cover working out its bounds.
  double patience() const {
    constexpr double kElementsPerTimeout = 1 << 16;
    if (tickets.empty()) return 1;
    return std::max(static_cast<double>(tickets.front()->test.call.element_count()) / kElementsPerTimeout, 1.0);
  }

  bool is_silent(double seconds) const { return has_ended || waited >= seconds; }

  std::optional<WireReader> ask(const WireWriter& request, double seconds) {
    queue(request);
    while (!is_silent(seconds)) {
      exchange(this, seconds);
      if (auto message = take()) return message;
    }
    return std::nullopt;
  }

  /// The finding for a process that has crashed or hangs.
  Finding silence(double seconds) const {
    const std::string cause =
        has_ended ? child->cause_of_death() : fmt::format("gave no answer within {:g} s", seconds);
    return {has_ended ? Check::crash : Check::hang, fmt::format("the backend {}{}", cause, last_words())};
  }

  std::string last_words() const {
    const std::string words = transcript->last_words();
    return words.empty() ? "" : "; it last wrote:\n" + words;
  }

  /// Gives the tickets the verdicts that have arrived. False if the process can take no more cases.
  bool collect(double seconds) {
    while (!tickets.empty()) {
      std::optional<WireReader> reply = take();
      if (!reply && !is_silent(seconds)) return true;
      Verdict& verdict = tickets.front()->verdict.emplace();
      tickets.pop_front();
      if (!reply) {
        auto [check, message] = silence(seconds);
        verdict.add(check, std::move(message));
        return false;
      }
      verdict = reply->get_verdict();
      for (Finding& finding : verdict.findings) finding.message += finding.check == Check::crash ? last_words() : "";
      if (!reply->get<bool>()) return false;
    }
    return true;
  }

  std::deque<Ticket*> tickets;
  /// Cases go in bursts, which spares system calls.
  bool is_in_burst = false;
  std::string outgoing;
  size_t sent = 0;
  std::string received;
  std::string_view unread;
  bool has_ended = false;
  /// Seconds since the process's last message.
  double waited = 0;
};

Worker::Worker(Body body, Settings settings, std::optional<double> timeout, size_t jobs)
    : nursery_(std::make_unique<Nursery>(std::move(body))),
      settings_(std::move(settings)),
      timeout_(timeout.value_or(0)),
      processes_(jobs) {
  processes_.front() = start();
  timeout_ = timeout.value_or(declared_.timeout);
}

Worker::~Worker() = default;

std::unique_ptr<Worker::Process> Worker::start() {
  const double seconds = std::max(timeout_, kLeastStartSeconds);
  auto process = std::make_unique<Process>(Process{nursery_->spawn(seconds)});
  WireWriter message;
  message.put_text(settings_.target), message.put(settings_.functional), message.put(settings_.off),
      message.put(settings_.derives_bounds);
  std::optional<WireReader> greeting = process->ask(message, seconds);
  if (!greeting && process->is_fork) {
    // Loading the code may have started something that no fork can use.
    process.reset();
    nursery_->stop_forking();
    return start();
  }
  if (!greeting) {
    const std::string words = process->transcript->last_words();
    if (!process->has_ended || words.empty())
      fail(ErrorKind::value, "as it started, {}", process->silence(seconds).message);
    fail(ErrorKind::value, "the backend did not start: {}", words);
  }
  declared_ = Declaration::from_json(greeting->get_text());
  takes_graphs_ = greeting->get<bool>();
  process->transcript->forget();
  return process;
}

Worker::Process* Worker::hungriest() {
  const auto load = [](const std::unique_ptr<Process>& process) -> size_t {
    if (!process) return 0;
    const bool has_room = process->is_in_burst && process->unsent() < kMostBytesAhead;
    return has_room ? process->tickets.size() : kMostCasesAhead;
  };
  std::unique_ptr<Process>& process = *std::ranges::min_element(processes_, {}, load);
  if (load(process) >= kMostCasesAhead) return nullptr;
  if (!process) (process = start())->is_in_burst = true;
  return process.get();
}

void Worker::check_all(Source next, Sink done, double timeout) {
  // Verdicts are reported in order, so a slow case eventually stalls the other processes. This caps the verdicts that
  // wait.
  const size_t most_tickets = 2 * kMostCasesAhead * processes_.size();
  std::deque<Ticket> tickets;
  std::deque<Ticket*> unassigned;
  bool has_more = true;
  const auto has_unassigned = [&] {
    if (unassigned.empty() && has_more && tickets.size() < most_tickets) {
      std::optional<Case> test = next();
      has_more = test.has_value();
      if (has_more) unassigned.push_back(&tickets.emplace_back(Ticket{std::move(*test)}));
    }
    return !unassigned.empty();
  };
  // A process that still has cases would give their verdicts to the next caller.
  const auto end_busy_processes = llvm::make_scope_exit([&] {
    for (std::unique_ptr<Process>& process : processes_) {
      if (process && !process->tickets.empty()) process.reset();
    }
  });

  while (has_more || !tickets.empty()) {
    for (const std::unique_ptr<Process>& process : processes_) {
      if (process) process->is_in_burst = process->tickets.size() <= kMostCasesAhead / 2;
    }
    for (Process* process = nullptr; has_unassigned() && (process = hungriest()) != nullptr; unassigned.pop_front()) {
      WireWriter message;
      message.put(Request::verdict), message.put(unassigned.front()->test);
      process->queue(message);
      process->tickets.push_back(unassigned.front());
    }
    llvm::SmallVector<Process*, 8> busy;
    for (const std::unique_ptr<Process>& process : processes_) {
      if (process && !process->tickets.empty()) busy.push_back(process.get());
    }
    if (!busy.empty()) Process::exchange(busy, timeout);
    for (std::unique_ptr<Process>& process : processes_) {
      if (!process || process->collect(timeout)) continue;
      unassigned.insert(unassigned.begin(), process->tickets.begin(), process->tickets.end());
      process.reset();
    }
    for (; !tickets.empty() && tickets.front().verdict; tickets.pop_front()) {
      if (!done(std::move(tickets.front().test), std::move(*tickets.front().verdict))) return;
    }
  }
}

Verdict Worker::check(const Case& test, double timeout) {
  std::optional<Case> unsent = test;
  Verdict result;
  check_all([&] { return std::exchange(unsent, std::nullopt); },
            [&](const Case&, Verdict verdict) { return result = std::move(verdict), true; }, timeout);
  return result;
}

std::string Worker::script_for(const Invocation& call) {
  std::unique_ptr<Process>& process = processes_.front();
  if (!process) process = start();
  WireWriter message;
  message.put(Request::script), message.put(Case{.call = call});
  if (std::optional<WireReader> reply = process->ask(message, timeout_)) return std::string(reply->get_text());
  process.reset();
  return "";
}

}  // namespace primref
