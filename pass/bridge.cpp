#include "bridge.h"

namespace primref::pass {
namespace {

using Kind = Value::Kind;
/// A tensor's name, and that of its storage.
using Naming = llvm::function_ref<std::pair<std::string, std::string>(const Tensor&)>;

Size plain(const primref::Size& size) { return size.is_concrete() ? Size{size.value()} : Size{0, describe(size)}; }

Value plain(const Tensor& tensor, Naming naming) {
  Value value{.kind = Kind::tensor, .dtype = std::string(describe(tensor.dtype())), .offset = plain(tensor.offset())};
  std::tie(value.text, value.storage) = naming(tensor);
  for (int64_t dim = 0; dim < tensor.rank(); ++dim) {
    value.shape.push_back(plain(tensor.size(dim)));
    value.strides.push_back(plain(tensor.stride(dim)));
  }
  return value;
}

std::vector<Value> plain_list(llvm::ArrayRef<primref::Value> values, Naming naming);

Value plain(const primref::Value& value, Naming naming) {
  if (const auto* tensor = value.get_if<Tensor>()) return plain(*tensor, naming);
  if (const primref::Size* size = value.size_if()) return {.kind = Kind::integer, .size = plain(*size)};
  if (const auto* number = value.get_if<Scalar>()) {
    if (const primref::Size* expression = number->expression())
      return {.kind = number->category() == Category::boolean ? Kind::boolean : Kind::real, .size = plain(*expression)};
    if (number->category() == Category::boolean) return Value::boolean(number->as<bool>());
    return {.kind = number->category() == Category::floating ? Kind::real : Kind::complex,
            .number = number->as<Complex>()};
  }
  if (const auto* list = value.get_if<primref::Value::List>()) return Value::list(plain_list(*list, naming));
  if (const auto* text = value.get_if<std::string>()) return {Kind::text, *text};
  if (const auto* graph = value.get_if<primref::Value::Subgraph>())
    return {.kind = Kind::graph, .graph = std::make_shared<Graph>(Bridge::wrap(*graph))};
  if (value.get_if<DType>() != nullptr) return {Kind::dtype, describe(value)};
  if (value.get_if<MemoryFormat>() != nullptr) return {Kind::memory_format, describe(value)};
  if (value.get_if<LayoutName>() != nullptr) return {Kind::layout, describe(value)};
  return value.is_none() ? Value() : Value{Kind::device, describe(value)};
}

std::vector<Value> plain_list(llvm::ArrayRef<primref::Value> values, Naming naming) {
  std::vector<Value> items;
  for (const primref::Value& value : values) items.push_back(plain(value, naming));
  return items;
}

Node plain(const primref::Node& node, Naming naming) {
  const Origin origin = node.origin ? *node.origin : Origin();
  std::vector<std::string> names;
  for (const Parameter& parameter : node.op->signature.parameters) names.push_back(parameter.name);
  return {node.op->name(),
          plain_list(node.args, naming),
          names,
          plain_list(node.results, naming),
          origin.op,
          origin.module,
          origin.source,
          node.in_range,
          node.on_host,
          node.may_overflow,
          node.unique_indices};
}

/// The tensors and symbols that one application of a rule has been shown, by their names.
class RuleScope {
 public:
  std::vector<Value> show(llvm::ArrayRef<primref::Value> values) {
    for (const primref::Value& value : values)
      for_each_symbol_in(value, [&](const primref::Size& symbol) { symbols_[describe(symbol)] = symbol; });
    return plain_list(values, [&](const Tensor& tensor) {
      const std::string name = fmt::format("%{}", tensors_.size());
      tensors_[name] = tensor;
      return std::pair(name, std::string());
    });
  }

  Args take(const std::vector<Value>& values) const {
    Args args;
    for (const Value& value : values) args.push_back(take(value));
    return args;
  }

 private:
  template <class T>
  static T shown(const llvm::StringMap<T>& known, std::string_view name) {
    if (known.count(name) == 0) fail(ErrorKind::defect, "the rule has not been given '{}'", name);
    return known.lookup(name);
  }

  primref::Value take(const Value& value) const {
    if (!value.size.expression.empty()) {
      const Scalar number =
          parse_number(value.size.expression, [&](std::string_view name) { return shown(symbols_, name); });
      if (value.kind == Kind::real) return *python_call("float", number);
      return value.kind == Kind::boolean ? *python_call("bool", number) : *python_call("+", number);
    }
    switch (value.kind) {
      case Kind::tensor:
        return shown(tensors_, value.text);
      case Kind::boolean:
        return value.size.value != 0;
      case Kind::integer:
        return value.size.value;
      case Kind::real:
        return value.number.real();
      case Kind::complex:
        return value.number;
      case Kind::list:
        return take(value.items);
      case Kind::text:
        return value.text;
      case Kind::dtype:
        return parse_dtype(value.text);
      case Kind::memory_format:
        return parse_memory_format(value.text);
      case Kind::layout:
        return LayoutName{value.text};
      case Kind::device:
        return DeviceName{value.text};
      default:
        return {};
    }
  }

  llvm::StringMap<Tensor> tensors_;
  llvm::StringMap<primref::Size> symbols_;
};

/// In the order of `Error::Kind`.
constexpr std::array kOwnKinds{ErrorKind::value, ErrorKind::unsupported, ErrorKind::system, ErrorKind::defect};

}  // namespace

Program to_program(const primref::Graph& graph) {
  const Names names(graph);
  const auto naming = [&](const Tensor& tensor) {
    return std::pair<std::string, std::string>(names.of(tensor), names.of_base(tensor));
  };
  Program program;
  for (const primref::Input& input : graph.inputs) {
    const auto own_name = [&](const Tensor&) { return std::pair(input.name, input.name); };
    program.inputs.push_back({input.name, std::string(describe(input.role)), plain(input.value, naming),
                              input.host ? std::optional(plain(input.host, own_name)) : std::nullopt});
  }
  for (const primref::Node& node : graph.nodes) program.nodes.push_back(plain(node, naming));
  for (const primref::Output& output : graph.outputs) {
    program.outputs.push_back({output.name, plain(output.value, naming),
                               std::string(output.host_dtype ? describe(*output.host_dtype) : ""), output.is_verdict,
                               output.is_size, output.is_number});
  }
  for (const auto& [input, value] : graph.mutations)
    program.mutations.push_back({naming(input).first, naming(value).first});
  return program;
}

Stage to_stage(const Rule& rule) {
  return [&rule](Call& call, Builder& b) {
    RuleScope scope;
    const Emit emit = [&](const std::string& op, const std::vector<Value>& args) {
      return guarded([&] { return scope.show(b.call(b.ops().at(op), scope.take(args))); });
    };
    const auto results = rule(emit, scope.show(call.args));
    if (!results)
      throw primref::Error(kOwnKinds.at(static_cast<size_t>(results.error().kind)), results.error().message);
    const Args taken = scope.take(*results);
    return Results(taken.begin(), taken.end());
  };
}

Error current_error() noexcept {
  try {
    throw;
  } catch (const primref::Error& error) {
    const auto kind = error.is_refusal() ? 0 : llvm::find(kOwnKinds, error.kind()) - kOwnKinds.begin();
    return {static_cast<Error::Kind>(kind), error.what()};
  } catch (const std::bad_alloc&) {
    return {Error::Kind::system, "out of memory"};
  } catch (const std::exception& error) {
    return {Error::Kind::system, error.what()};
  } catch (...) {
    return {Error::Kind::defect, "a rule has thrown"};
  }
}

}  // namespace primref::pass
