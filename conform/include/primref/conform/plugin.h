// Someone else's backend: a shared library, a program or a subclass of `Plugin`.
//
//   const std::shared_ptr<Plugin> plugin = load_library_plugin("libmine.so");
//   const Declaration declared = Declaration::from_json(plugin->declaration());
//   const Verdict verdict = check_case(test, plugin_subject(plugin, declared, std::nullopt), declared.checks);
#pragma once

#include <primref/conform/declaration.h>

namespace primref {

/// The call cannot be put to the backend, which is no fault of the backend's.
struct Undeclared : Error {
  explicit Undeclared(const std::string& reason) : Error(ErrorKind::unsupported, reason) {}
};

/// A plug-in refuses a call by throwing an Error, and skips a call by throwing `ErrorKind::unsupported`.
class Plugin {
 public:
  /// From a graph's inputs to its outputs, followed by the values of its mutations.
  using Program = std::function<Results(const Tensors&)>;

  virtual ~Plugin() = default;

  /// As JSON.
  virtual std::string declaration() const = 0;
  /// The call is complete. An op that writes to an argument may return nothing.
  virtual Results call(const Invocation& call) = 0;
  virtual bool takes_graphs() const = 0;
  virtual Program compile(const Graph& graph) = 0;
  /// Whether the last call has left the backend unable to run more calls, as a failed assert on a GPU does.
  virtual bool is_broken() const { return false; }
  /// A script that puts the call or the program to the backend's system without primref, or nothing.
  virtual std::string script_for(const Invocation& /*call*/) { return ""; }
};

/// A shared library behind <primref/backend_abi.h>.
std::unique_ptr<Plugin> load_library_plugin(const Path& library);
/// A shell command that speaks JSON Lines.
std::unique_ptr<Plugin> start_program_plugin(const std::string& command);

/// Skips what the backend doesn't declare. With `lowering`, each call is lowered first, and the backend gets the graph
/// whole if it takes graphs, or else the nodes that it declares, while the reference runs the others. A program goes
/// the same way, lowered or not.
Subject plugin_subject(const std::shared_ptr<Plugin>& plugin, const Declaration& declared,
                       const std::optional<DecomposeOptions>& lowering);

}  // namespace primref
