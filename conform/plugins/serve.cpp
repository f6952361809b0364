#include <primref/conform/worker.h>
#include <primref/io/graph_io.h>
#include <unistd.h>

#include <iostream>

#include "process.h"
#include "wire.h"

namespace primref {
namespace {

/// What has been written to standard output, which is a file, since the last time.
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

  /// Valid until the next one is asked for. Nothing once the socket has closed.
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
          plugin->takes_graphs()};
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
  if (const auto lowering = settings.completed_by(declared).lowering())
    options = for_lowered_graphs(lowering->target, options);
  options.derives_bounds = examinee.derives_bounds && settings.derives_bounds;
  WireWriter greeting;
  greeting.put_text(examinee.declaration), greeting.put(examinee.takes_graphs);
  take_output();
  send_all(socket, greeting.framed());

  while ((message = inbox.next())) {
    Verdict verdict = check_case(message->get_case(), examinee.subject, options);
    const std::string output = take_output();
    if (!output.empty() && !options.off.contains(Check::output))
      verdict.add(Check::output, fmt::format("it printed {}", json_string(llvm::StringRef(output).split('\n').first)));
    WireWriter reply;
    reply.put(verdict);
    if (!send_all(socket, reply.framed())) return;
  }
}

}  // namespace primref
