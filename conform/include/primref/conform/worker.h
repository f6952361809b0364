// Keeps a backend in a process of its own, so that a crash, a hang or a print costs one case.
#pragma once

#include <primref/conform/plugin.h>

namespace primref {

/// What a run asks of its backend, whichever way that is plugged in.
struct Settings {
  /// Nothing unless each case is to be lowered first.
  std::optional<DecomposeOptions> lowering() const;
  /// These settings, with the backend's declared target if they name no target.
  Settings completed_by(const Declaration& declared) const;

  std::string target;
  bool functional = false;
  CheckSet off;
  /// False leaves each case to its own tolerance.
  bool derives_bounds = true;
};

/// A backend that is ready to be checked.
struct Examinee {
  static Examinee of(const std::shared_ptr<Plugin>& plugin, const Settings& settings);

  /// As JSON.
  std::string declaration;
  Subject subject;
  bool derives_bounds = true;
  /// Whether the backend runs a graph as a whole, and so could go wrong between the nodes.
  bool takes_graphs = false;
  /// Null for a backend of primref's own.
  std::shared_ptr<Plugin> plugin;
};

/// Runs in the worker's process, after the backend's code is loaded and before any device is opened. Calls `fork` for
/// each worker that the run asks for, and returns in the child with that worker's socket. A process with threads or an
/// open device cannot fork safely, and becomes the worker itself.
int await_worker(int socket, llvm::function_ref<int()> fork);

/// The worker's side: checks the cases that come through the socket, until that closes.
void serve_cases(int socket, llvm::function_ref<Examinee(const Settings&)> prepare);

class Nursery;

class Worker {
 public:
  /// Runs in a child process. The body calls `await_worker` and then `serve_cases`, or executes a program that does.
  using Body = std::function<void(int socket)>;
  using Source = llvm::function_ref<std::optional<Case>()>;
  /// False ends the run.
  using Sink = llvm::function_ref<bool(Case, Verdict)>;

  /// An error if the backend doesn't start. `timeout` takes the place of the declared one. Up to `jobs` processes
  /// share the cases.
  Worker(Body body, Settings settings, std::optional<double> timeout = std::nullopt, size_t jobs = 1);
  Worker(const Worker&) = delete;
  ~Worker();

  const Declaration& declared() const { return declared_; }
  bool takes_graphs() const { return takes_graphs_; }
  double timeout() const { return timeout_; }

  /// Checks cases until `next` has no more, and reports them in order. It asks ahead, to keep the processes busy.
  void check_all(Source next, Sink done) { check_all(next, done, timeout_); }
  Verdict check(const Case& test, double timeout);
  /// See `Plugin::script_for`.
  std::string script_for(const Invocation& call);

 private:
  struct Process;

  std::unique_ptr<Process> start();
  /// The process that should get the next case, or null if all have enough.
  Process* hungriest();
  void check_all(Source next, Sink done, double timeout);

  std::unique_ptr<Nursery> nursery_;
  Settings settings_;
  Declaration declared_;
  bool takes_graphs_ = false;
  double timeout_;
  /// Each process is started when first needed, and is null until then.
  std::vector<std::unique_ptr<Process>> processes_;
};

}  // namespace primref
