#include <primref/conform/compare.h>
#include <primref/conform/plugin.h>
#include <primref/io/graph_io.h>
#include <unistd.h>

#include "check/sparse_storage.h"
#include "process.h"

namespace primref {
namespace {

constexpr int kProtocolVersion = 1;

/// Every tensor has its own `data` in a request, so that a program needs to know nothing of storages.
Invocation without_storages(const Invocation& call) {
  const Tensors tensors = call.tensors();
  return call.map([&](const Tensor& tensor) {
    const bool is_shared =
        llvm::count_if(tensors, [&](const Tensor& other) { return other.shares_storage(tensor); }) > 1;
    const bool shows_storage = call.uses_addresses() && !(is_contiguous(tensor) && same(tensor.offset(), 0));
    if (is_shared || shows_storage || has_huge_strides(tensor)) throw Undeclared("JSON Lines carries no storages");
    Tensor own = Tensor::fresh(tensor.dtype(), tensor.shape(), tensor.strides());
    *own.storage() = Storage::on_host(own.bytes_needed());
    copy_elements(own, tensor);
    return own;
  });
}

Tensor read_output(const Json& json, const Invocation& call, bool is_first) {
  Tensor own = read_tensor(json);
  const auto place = json.find("alias_of");
  const Tensor base = !place ? (is_first ? call.written() : Tensor())
                             : call.argument(place->is_string() ? place->string() : place->text()).tensor();
  if (!base || base.dtype() != own.dtype()) return own;
  if (call.written()) {
    if (!same(base.shape(), own.shape())) return own;
    copy_elements(base, own);
    return base;
  }
  const int64_t offset = json.find("offset") ? json["offset"].integer() : 0;
  Tensor view = base.view(own.shape(), own.strides(), base.offset() + offset);
  if (view.bytes_needed() > base.storage()->bytes) json.refuse("{} reaches past the end of its argument", view);
  if (const auto problem = difference(view, own))
    throw Fault(Check::values, fmt::format("a view's data is not that of its argument: {}", *problem));
  return view;
}

class ProgramPlugin : public Plugin {
 public:
  explicit ProgramPlugin(const std::string& command)
      : child_([&](int socket) {
          dup2(socket, STDIN_FILENO);
          dup2(socket, STDOUT_FILENO);
          execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
        }) {
    const JsonDocument reply =
        ask(JsonObject().string("format", "primref.backend").integer("version", kProtocolVersion), {"name"});
    declaration_ = reply.root().text();
    takes_graphs_ = reply.root().boolean_or("graphs", false);
  }

  std::string declaration() const override { return declaration_; }
  Results call(const Invocation& call) override { return run(call, call_json(without_storages(call))); }
  bool takes_graphs() const override { return takes_graphs_; }

  Program compile(const Graph& graph) override {
    return [this, text = JsonDocument(to_json(graph)).root().text(), id = graphs_++](const Tensors& inputs) {
      const Invocation call{.args = {inputs.begin(), inputs.end()}};
      const std::string args =
          json_list(without_storages(call).tensors(), [](const Tensor& t) { return tensor_json(t).text(); });
      return run(call, JsonObject().raw("graph", text).integer("graph_id", id).raw("args", args));
    };
  }

 private:
  Results run(const Invocation& call, const JsonObject& request) {
    const JsonDocument document = ask(request, {"outputs", "error", "unsupported"});
    const Json reply = document.root();
    Results results;
    std::string refusal;
    try {
      const Tensors arguments = call.tensors();
      const std::vector<Json> after = reply.items_or_none("tensors");
      if (!after.empty() && after.size() != arguments.size())
        reply["tensors"].refuse("the call has {}", counted(arguments.size(), "tensor"));
      for (size_t i = 0; i < after.size(); ++i) {
        const Tensor now = read_tensor(after[i]);
        if (!same(now.shape(), arguments[i].shape())) after[i].refuse("the argument is {}", arguments[i]);
        copy_elements(arguments[i], now);
      }
      for (const Json& output : reply.items_or_none("outputs"))
        results.push_back(read_output(output, call, results.empty()));
      refusal = reply.string_or("error", reply.string_or("unsupported"));
    } catch (const Error& error) {
      throw Fault(Check::output, fmt::format("its reply cannot be read: {}", error.what()));
    }
    if (reply.find("outputs")) return results;
    fail(reply.find("error") ? ErrorKind::runtime : ErrorKind::unsupported, "{}", refusal);
  }

  /// The reply is the first JSON object that has one of `keys`. Any text before the reply is passed on to standard
  /// output.
  JsonDocument ask(const JsonObject& request, llvm::ArrayRef<std::string_view> keys) {
    send_all(child_.socket(), request.text() + "\n");
    while (true) {
      const std::string line = next_line();
      for (size_t start = line.find('{'); start != std::string::npos; start = line.find('{', start + 1)) {
        std::optional<JsonDocument> reply = parsed(std::string_view(line).substr(start));
        if (!reply || llvm::none_of(keys, [&](std::string_view key) { return reply->root().find(key).has_value(); }))
          continue;
        fmt::print("{}", llvm::StringRef(line).take_front(start).trim("\xEF\xBB\xBF ").str());
        return *reply;
      }
      if (!llvm::StringRef(line).trim().empty()) fmt::print("{}\n", line);
      std::fflush(stdout);
    }
  }

  static std::optional<JsonDocument> parsed(std::string_view text) {
    try {
      return JsonDocument(text);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  std::string next_line() {
    size_t searched = 0;
    while (received_.find('\n', searched) == std::string::npos) {
      searched = received_.size();
      if (!receive_some(child_.socket(), received_))
        throw Fault(Check::crash, "the backend " + child_.cause_of_death());
    }
    std::string line = received_.substr(0, received_.find('\n', searched));
    received_.erase(0, line.size() + 1);
    return line;
  }

  Child child_;
  std::string received_;
  std::string declaration_;
  bool takes_graphs_ = false;
  int64_t graphs_ = 0;
};

}  // namespace

std::unique_ptr<Plugin> start_program_plugin(const std::string& command) {
  return std::make_unique<ProgramPlugin>(command);
}

}  // namespace primref
