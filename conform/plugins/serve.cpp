#include <primref/conform/worker.h>
#include <primref/io/graph_io.h>
#include <unistd.h>

#include <iostream>

#include "process.h"
#include "wire.h"

namespace primref {
namespace {

/// The text that has been written to standard output, which is a file, since the previous call.
std::string take_output() {
  std::cout.flush();
  std::fflush(stdout);
  const off_t written = lseek(STDOUT_FILENO, 0, SEEK_CUR);
  if (written <= 0) return "";
  std::string text(std::min<off_t>(written, 200), ' ');
  text.resize(std::max<ssize_t>(pread(STDOUT_FILENO, text.data(), text.size(), 0), 0));
  lseek(STDOUT_FILENO, 0, SEEK_SET);
  return ftruncate(STDOUT_FILENO, 0) == 0 ? text : "";
}

class Inbox {
 public:
  explicit Inbox(int socket) : socket_(socket) {}

  /// The next message, which is valid until the next call. Nothing once the socket has closed.
  std::optional<WireReader> next() {
    while (true) {
      if (auto message = WireReader::next(unread_)) return message;
      received_.erase(0, received_.size() - unread_.size());
      if (!receive_some(socket_, received_)) return std::nullopt;
      unread_ = received_;
    }
  }

 private:
  int socket_;
  std::string received_;
  std::string_view unread_;
};

/// The backend gets a lowered graph for each run.
std::string script_for(Plugin& plugin, const Invocation& call, const std::optional<DecomposeOptions>& lowering) {
  const auto lowered = [&](const Invocation& run) {
    return plugin.script_for(Invocation::of(lower_call(run, *lowering), run.tensors()));
  };
  try {
    if (!lowering) return plugin.script_for(call);
    return call.program ? joined(call.args, "", [&](const Value& run) { return lowered(call.with({run})); })
                        : lowered(call);
  } catch (const Error&) {
    return "";  // The report then shows the call in eager PyTorch.
  }
}

/// A device may refuse an invalid call by an assert that breaks the backend. After a valid call, a broken backend
/// counts as a crash.
void blame_for_breaking(const Case& test, Verdict& verdict) {
  if (!test.error.empty()) return;
  const std::string reason = std::exchange(verdict, {}).reason;
  verdict.add(Check::crash, fmt::format("the backend can run nothing after this call: {}", reason));
}

}  // namespace

std::optional<DecomposeOptions> Settings::lowering() const {
  if (target.empty() && !functional) return std::nullopt;
  return DecomposeOptions{.target = load_target(target.empty() ? "prims" : target), .functional = functional};
}

Settings Settings::completed_by(const Declaration& declared) const {
  Settings completed = *this;
  if (target.empty()) completed.target = declared.target;
  return completed;
}

Examinee Examinee::of(const std::shared_ptr<Plugin>& plugin, const Settings& settings) {
  Declaration declared = Declaration::from_json(plugin->declaration());
  declared.checks.off.insert(settings.off);
  return {plugin->declaration(), plugin_subject(plugin, declared, settings.completed_by(declared).lowering()), true,
          plugin->takes_graphs(), plugin};
}

void serve_cases(int socket, llvm::function_ref<Examinee(const Settings&)> prepare) {
  Inbox inbox(socket);
  std::optional<WireReader> message = inbox.next();
  if (!message) return;
  const Settings settings{std::string(message->get_text()), message->get<bool>(), message->get<CheckSet>(),
                          message->get<bool>()};
  const Examinee examinee = prepare(settings);
  const Declaration declared = Declaration::from_json(examinee.declaration);
  CheckOptions options = declared.checks;
  options.off.insert(settings.off);
  const auto lowering = settings.completed_by(declared).lowering();
  if (lowering) options = for_lowered_graphs(lowering->target, options);
  options.derives_bounds = examinee.derives_bounds && settings.derives_bounds;
  WireWriter greeting;
  greeting.put_text(examinee.declaration), greeting.put(examinee.takes_graphs);
  take_output();
  send_all(socket, greeting.framed());

  while ((message = inbox.next())) {
    const auto request = message->get<Request>();
    const Case test = message->get_case();
    WireWriter reply;
    if (request == Request::script) {
      reply.put_text(examinee.plugin ? script_for(*examinee.plugin, test.call, lowering) : "");
      take_output();
      send_all(socket, reply.framed());
      continue;
    }
    Verdict verdict = check_case(test, examinee.subject, options);
    const bool is_broken = examinee.plugin && examinee.plugin->is_broken();
    if (is_broken) blame_for_breaking(test, verdict);
    const std::string output = take_output();
    if (!output.empty() && !is_broken && !options.off.contains(Check::output))
      verdict.add(Check::output, fmt::format("it printed {}", json_string(llvm::StringRef(output).split('\n').first)));
    // After a stray write, nothing in the process can be trusted.
    const bool can_go_on =
        !is_broken && verdict.find(Check::guards) == nullptr && verdict.find(Check::crash) == nullptr;
    reply.put(verdict), reply.put(can_go_on);
    if (!send_all(socket, reply.framed())) return;
  }
}

}  // namespace primref
