// The model around a graph: its inputs and outputs with their names, and its weights.
#include <primref/io/onnx.h>

#include "complex.h"
#include "emit/entry_point.h"
#include "formats.h"
#include "function.h"

namespace primref {
namespace {

using emit::EntryPoint;
using emit::Ssa;

constexpr int64_t kFirstOpset = 18;
constexpr int64_t kLastOpset = 23;
/// Protobuf reads no longer message.
constexpr int64_t kLargestModel = INT32_MAX;
/// Smaller weights stay in the model, where shape inference can read them.
constexpr int64_t kLeastExternal = 1024;
/// A runtime can map a weight that starts at a page.
constexpr int64_t kPage = 4096;

int64_t bytes_of(const Ssa& value) { return product(value.shape).value() * size_of(value.dtype); }

Graph lowered(const Graph& graph, const OnnxOptions& options) {
  if (options.opset < kFirstOpset || options.opset > kLastOpset)
    fail(ErrorKind::value, "the opset is {}, but must be from {} to {}", options.opset, kFirstOpset, kLastOpset);
  if (graph.has_verdict())
    fail(ErrorKind::value, "the graph was lowered for a target with a verdict; write ONNX from the original");
  return onnx::without_complex_values(
      emit::lowered_for(graph, {.target = options.profile.target, .checks = options.checks}), options);
}

/// An input or an output of the model.
struct Port {
  std::string name;
  Ssa value;
  /// The caller has chosen the name, so it must not change.
  bool is_chosen = false;
};

void choose_names(llvm::MutableArrayRef<Port> ports, llvm::ArrayRef<std::string> names, std::string_view kind) {
  if (names.size() > ports.size())
    fail(ErrorKind::value, "there are {}, but the model has {}", counted(names.size(), fmt::format("{} name", kind)),
         counted(ports.size(), kind));
  for (size_t i = 0; i < names.size(); ++i) ports[i] = {names[i], ports[i].value, true};
}

class ModelWriter {
 public:
  ModelWriter(const Graph& source, const OnnxOptions& options)
      : options_(options), graph_(lowered(source, options)), f_(options, ops_for(graph_)) {
    const auto require = [&](const Ssa& holds, const std::string& message) { f_.require(holds, message); };
    const EntryPoint entry(graph_, f_, {.embeds_weights = options.with_weights, .require = require});
    add_ports(entry);
    name_dims();
    keep_checks_alive();
    name_values();
    encoded_graph_ = encoder_.graph(f_.current, [&](const Size& size) { return name_of(size); });
  }

  bool fits_in_one_file() const { return graph_bytes(entries("")) < kLargestModel - kPage; }

  /// With a `data_file`, the large weights go to `data`.
  void write(ByteSink model, const std::string& data_file = "", ByteSink data = nullptr) const {
    const std::vector<Entry> all = entries(data_file);
    if (graph_bytes(all) >= kLargestModel - kPage)
      fail(ErrorKind::value, "the model is over 2 GB, so it needs a file, beside which its weights can go");
    model(onnx::Encoder::model(options_.opset, graph_bytes(all)));
    model(encoded_graph_);
    int64_t data_bytes = 0;
    for (const auto& [initializer, header, place] : all) {
      model(header);
      if (place) data(std::string(place->offset - data_bytes, '\0'));
      if (place) data_bytes = place->offset + bytes_of(initializer->value);
      if (initializer->weight == nullptr) model(initializer->bytes);
      if (initializer->weight != nullptr) emit::write_packed_weights(*initializer->weight, place ? data : model);
    }
  }

 private:
  struct Entry {
    const onnx::Initializer* initializer;
    std::string header;
    std::optional<onnx::ExternalPlace> place;
  };

  /// The model's own inputs come first, and then the weights that are inputs. A written buffer keeps its value as the
  /// default of its input.
  void add_ports(const EntryPoint& entry) {
    std::vector<const EntryPoint::Argument*> arguments;
    for (const EntryPoint::Argument& argument : entry.arguments) arguments.push_back(&argument);
    std::stable_partition(arguments.begin(), arguments.end(),
                          [](const auto* one) { return one->input->role == Role::input; });
    for (const EntryPoint::Argument* argument : arguments) {
      const Input& input = *argument->input;
      inputs_.push_back(
          {input.role == Role::input || input.target.empty() ? input.name : input.target, argument->value});
      if (options_.with_weights && has_data(input)) f_.initializers.push_back({argument->value, &input});
    }
    choose_names(inputs_, options_.input_names, "input");
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      const Value& output = graph_.outputs[i].value;
      if (output.get_if<Tensor>() != nullptr || output.get_if<Scalar>() != nullptr)
        outputs_.push_back({entry.results[i].name, entry.results[i].value});
    }
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (const auto place = arguments[i]->new_value)
        outputs_.push_back({"new_" + inputs_[i].name, entry.results[*place].value});
    }
    choose_names(outputs_, options_.output_names, "output");
    if (outputs_.empty()) outputs_.push_back({"checks_hold", f_.constant(true, DType::boolean)});
  }

  void name_dims() {
    llvm::StringMap<Ssa> lengths;
    for (const auto& [port_name, names] : options_.dim_names) {
      auto ports = llvm::concat<const Port>(inputs_, outputs_);
      const auto port = llvm::find_if(ports, [&, &wanted = port_name](const Port& one) { return one.name == wanted; });
      if (port == ports.end())
        fail(ErrorKind::value, "the model has no input or output '{}' whose dims could be named", port_name);
      const Ssa& value = (*port).value;
      for (const auto& [dim, name] : names) {
        if (dim < 0 || dim >= value.rank() || value.shape[dim].is_concrete() || name.empty())
          fail(ErrorKind::value,
               "dim {} of '{}' cannot be named '{}': its shape is {}, and only a dynamic dim has a name", dim,
               port_name, name, value.shape);
        const Size& size = value.shape[dim];
        dim_names_.try_emplace(brief(size), name);
        if (size.is_symbol()) named_symbols_.add(size, Size::symbol(name, size.range()));
        // A runtime may count on dims of one name being equal.
        const Ssa length = f_.number(size);
        if (const Ssa first = lengths.try_emplace(name, length).first->second; first.id != length.id)
          f_.require(emit::Expr(f_, first).is(length), fmt::format("the dims that are named '{}' must be equal", name));
      }
    }
  }

  std::string name_of(const Size& size) const {
    const auto found = dim_names_.find(brief(size));
    return found != dim_names_.end() ? found->second : brief(named_symbols_(size));
  }

  bool is_also_an_input(const Port& output) const {
    return llvm::any_of(
        inputs_, [&](const Port& input) { return input.name == output.name && input.value.id == output.value.id; });
  }

  /// Makes the smallest output depend on the checks, unless some output does already. Otherwise the checks would be
  /// dead code.
  void keep_checks_alive() {
    llvm::DenseSet<int64_t> live;
    for (const Port& output : outputs_) live.insert(f_.unexpanded(output.value).id);
    for (const onnx::Operation& operation : llvm::reverse(f_.current.operations)) {
      if (onnx::is_live(operation, live)) live.insert(operation.inputs.begin(), operation.inputs.end());
    }
    if (live.contains(f_.checked_zero.id)) return;
    const auto cost = [&](const Port& output) {
      return std::pair(is_also_an_input(output), product(output.value.shape).typical());
    };
    Ssa& smallest = std::ranges::min_element(outputs_, {}, cost)->value;
    smallest = f_.after_checks(smallest);
  }

  void name_values() {
    llvm::DenseSet<int64_t> unclaimed;
    for (const onnx::Operation& operation : f_.current.operations)
      unclaimed.insert(operation.outputs.begin(), operation.outputs.end());
    for (const Port& input : inputs_) f_.current.inputs.push_back(input.value);
    for (Port& output : outputs_) {
      // A value has one name, so an input, a constant or an earlier output needs a copy.
      if (!unclaimed.erase(output.value.id) && !is_also_an_input(output))
        output.value = f_.map("Identity", {output.value});
      f_.current.outputs.push_back(output.value);
    }
    for (const bool are_chosen : {true, false}) {
      for (const Port& port : llvm::concat<const Port>(inputs_, outputs_)) {
        if (port.is_chosen != are_chosen || encoder_.is_named(port.value)) continue;
        if (encoder_.name(port.value, port.name) != port.name && are_chosen)
          fail(ErrorKind::value, "'{}' cannot name an input or an output: each needs a name of its own, in UTF-8",
               port.name);
      }
    }
    llvm::DenseSet<int64_t> live;
    for (const Port& input : inputs_) live.insert(input.value.id);
    onnx::remove_dead_operations(f_.current, live);
    std::erase_if(f_.initializers, [&](const onnx::Initializer& one) { return !live.contains(one.value.id); });
    for (const auto& [value, weight, bytes] : f_.initializers) {
      if (!encoder_.is_named(value))
        encoder_.name(value, weight == nullptr ? "constant" : weight->target.empty() ? weight->name : weight->target);
    }
  }

  std::vector<Entry> entries(const std::string& data_file) const {
    std::vector<Entry> all;
    int64_t offset = 0;
    for (const onnx::Initializer& initializer : f_.initializers) {
      const int64_t bytes = bytes_of(initializer.value);
      std::optional<onnx::ExternalPlace> place;
      if (!data_file.empty() && initializer.weight != nullptr && bytes >= kLeastExternal) {
        place = {data_file, offset};
        offset += static_cast<int64_t>(llvm::alignTo(bytes, kPage));
      }
      all.push_back({&initializer, encoder_.initializer(initializer.value, bytes, place), place});
    }
    return all;
  }

  int64_t graph_bytes(llvm::ArrayRef<Entry> all) const {
    int64_t bytes = std::ssize(encoded_graph_);
    for (const Entry& entry : all)
      bytes += std::ssize(entry.header) + (entry.place ? 0 : bytes_of(entry.initializer->value));
    return bytes;
  }

  const OnnxOptions& options_;
  const Graph graph_;
  onnx::Function f_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  /// By the text of a size.
  llvm::StringMap<std::string> dim_names_;
  SizeMap named_symbols_;
  onnx::Encoder encoder_;
  std::string encoded_graph_;
};

}  // namespace

std::string to_onnx(const Graph& graph, const OnnxOptions& options) {
  if (options.external_data) fail(ErrorKind::value, "external data needs a file for the model, beside which it can go");
  std::string bytes;
  ModelWriter(graph, options).write([&](std::string_view piece) { bytes += piece; });
  return bytes;
}

std::vector<Path> save_onnx(const Graph& graph, const Path& path, const OnnxOptions& options) {
  const ModelWriter writer(graph, options);
  OutputFile model(path);
  const auto to_model = [&](std::string_view piece) { model.write(piece); };
  if (!options.external_data && writer.fits_in_one_file()) {
    writer.write(to_model);
    model.commit();
    return {path};
  }
  const Path data_path = through_links(path).concat(".data");
  OutputFile data(data_path);
  data.take_permissions_of(path);
  writer.write(to_model, data_path.filename().string(), [&](std::string_view piece) { data.write(piece); });
  data.commit();
  model.commit();
  return {path, data_path};
}

}  // namespace primref
