#include <primref/conform/report.h>
#include <primref/core/large_unsigned.h>

#include "check/sparse_storage.h"
#include "python_literal.h"

namespace primref {
namespace {

std::string tensor_literal(const Tensor& tensor) {
  std::vector<std::string> items;
  const Elements elements(tensor);
  for_each_position(tensor.shape(), [&](Position at) {
    items.push_back(large_unsigned(elements, at) ? describe_element(elements, at)
                                                 : python_literal(elements.scalar(at)));
  });
  const bool is_uniform = llvm::all_of(items, [&](const std::string& item) { return item == items.front(); });
  if (items.size() != 1 && is_uniform)
    return fmt::format("torch.full({}, {}, dtype=torch.{})", tensor.shape(), items.empty() ? "0" : items.front(),
                       tensor.dtype());
  if (tensor.rank() == 0) return fmt::format("torch.tensor({}, dtype=torch.{})", items.front(), tensor.dtype());
  const std::string reshape = tensor.rank() == 1 ? "" : fmt::format(".reshape({})", joined(tensor.shape()));
  return fmt::format("torch.tensor([{}], dtype=torch.{}){}", joined(items), tensor.dtype(), reshape);
}

/// `SeededData::element`, for a whole tensor.
constexpr std::array kSeededFunction{
    "def seeded(shape, dtype, seed, low, step, count, rises, share, values, run):",
    "    def bits(steps):  # SplitMix64",
    "        z = (seed + steps * 0x9E3779B97F4A7C15) % 2**64",
    "        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64",
    "        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64",
    "        return z ^ z >> 31",
    "    def element(i):",
    "        if share and ((z := bits(2 * (i // run) + 2)) >> 11) / 2**53 < share:",
    "            return values[z % 2048 % len(values)]",
    "        value = low + step * ((i if rises else bits(2 * i + 1)) % count)",
    "        return value if dtype.is_floating_point else int(value)",
    "    return torch.tensor([element(i) for i in range(torch.Size(shape).numel())], dtype=dtype).reshape(shape)",
};

std::string seeded_literal(const Tensor& tensor, const SeededData& data) {
  const auto literal = [&](const Scalar& value) { return python_literal(value.cast_to(tensor.dtype())); };
  return fmt::format("seeded({}, torch.{}, {}, {}, {}, {}, {}, {}, [{}], {})", tensor.shape(), tensor.dtype(),
                     data.seed, data.low, data.step, data.count, python_literal(data.rises), data.share,
                     joined(data.values, ", ", literal), data.run);
}

/// Elements that repeat cannot be the target of `copy_`.
std::string in_layout_of(const Tensor& tensor, const std::string& values) {
  if (same(tensor.strides(), contiguous_strides(tensor.shape())) && same(tensor.offset(), 0)) return values;
  Shape distinct = tensor.shape();
  std::vector<std::string_view> last;
  for (auto&& [size, stride] : llvm::zip(distinct, tensor.strides())) {
    last.emplace_back(same(stride, 0) ? "-1:" : ":");
    if (same(stride, 0)) size = 1;
  }
  const std::string memory =
      fmt::format("torch.empty({}, dtype=torch.{}).as_strided({}, {}, {})", tensor.offset() + tensor.span(),
                  tensor.dtype(), distinct, tensor.strides(), tensor.offset());
  if (same(distinct, tensor.shape())) return fmt::format("{}.copy_({})", memory, values);
  return fmt::format("{}.copy_({}[{}]).expand({})", memory, values, joined(last), tensor.shape());
}

class Script {
 public:
  explicit Script(const Invocation& call) : call_(call) {}

  std::string write() {
    if (call_.program) return write_program();
    const auto [statement, result] = call_text();
    return fmt::format("import torch\n{}{}{}print({})\n", lines_, statement, statement.empty() ? "" : "\n", result);
  }

  std::string write_definitions() {
    indent_ = "    ";
    std::string function;
    std::vector<std::string> runs;
    if (call_.program) {
      function = pytorch_function(*call_.program);
      for (const Value& run : call_.args) runs.push_back(inputs_of(run));
    } else {
      const auto [statement, result] = call_text();
      function = fmt::format("def program({}):\n{}    return {}\n", joined(tensors_),
                             statement.empty() ? "" : indent_ + statement + "\n", result);
      runs.push_back(joined(tensors_));
    }
    const auto as_list = [](const std::string& items) { return "[" + items + "]"; };
    return fmt::format("import torch\n\n{}\ndef runs():\n{}    return [{}]\n", function, lines_,
                       joined(runs, ", ", as_list));
  }

 private:
  /// A statement, which is empty but for "setitem", and the expression for the result.
  std::pair<std::string, std::string> call_text() {
    const Op* op = call_.definition();
    std::vector<std::string> args;
    for (Value arg : call_.args) {
      if (op == nullptr || args.size() >= op->signature.parameters.size()) {
        args.push_back(literal(arg, args.empty() ? "x" : "value"));
        continue;
      }
      const Parameter& parameter = op->signature.parameters[args.size()];
      // `torch.ops` takes no single number for a `SymInt[2]`.
      parameter.spell_out(arg);
      args.push_back(literal(arg, parameter.name));
    }
    for (const auto& [name, arg] : call_.kwargs) args.push_back(keyword_argument(name, literal(arg, name)));
    if (!call_.is_subscript())
      return {"", fmt::format("torch.ops.{}({})", op != nullptr ? op->name() : call_.op, joined(args))};
    const std::string key =
        call_.key.empty() ? "()" : joined(call_.key, ", ", [&](const Subscript& item) { return subscript(item); });
    if (call_.op == "getitem") return {"", fmt::format("x[{}]", key)};
    return {fmt::format("x[{}] = {}", key, args[1]), "x"};
  }

  std::string write_program() {
    for (const Value& run : call_.args) {
      const std::string inputs = inputs_of(run);
      lines_ += fmt::format("print(program({}))\n", inputs);
    }
    return fmt::format("import torch\n\n{}\n{}", pytorch_function(*call_.program), lines_);
  }

  std::string inputs_of(const Value& run) {
    return joined(run.get<Value::List>(), ", ", [&](const Value& input) { return literal(input, "x"); });
  }

  std::string literal(const Value& value, const std::string& name) {
    return python_literal(value, [&](const Value& tensor) {
      return tensors_.emplace_back(variable(tensor.tensor(), name == "self" || !is_python_name(name) ? "x" : name));
    });
  }

  std::string subscript(const Subscript& item) {
    const auto* slice = item.get_if<Slice>();
    if (slice == nullptr) return item.get_if<EllipsisType>() != nullptr ? "..." : literal(as_value(item), "index");
    const auto part = [](const std::optional<Size>& size) { return size ? describe(*size) : ""; };
    return fmt::format("{}:{}{}{}", part(slice->start), part(slice->stop), slice->step ? ":" : "", part(slice->step));
  }

  std::string define(const std::string& stem, const std::string& expression) {
    const int earlier = uses_[stem]++;
    std::string name = earlier == 0 ? stem : fmt::format("{}_{}", stem, earlier);
    lines_ += fmt::format("{}{} = {}\n", indent_, name, expression);
    return name;
  }

  std::string variable(const Tensor& tensor, const std::string& name) {
    const auto shares = [&](const Tensor& other) { return other.shares_storage(tensor); };
    const bool is_shared = llvm::count_if(call_.tensors(), shares) > 1;
    if (has_huge_strides(tensor)) return define(name, in_layout_of(tensor, tensor_literal(tensor)));
    if (const auto seed = is_shared || call_.uses_addresses() ? std::nullopt : seed_of(tensor, call_.seeds)) {
      if (uses_["seeded"]++ == 0) {
        for (const char* line : kSeededFunction) lines_ += indent_ + line + "\n";
      }
      return define(name, in_layout_of(tensor, seeded_literal(tensor, *seed)));
    }
    if (!is_shared && same(tensor.strides(), contiguous_strides(tensor.shape())) && same(tensor.offset(), 0))
      return define(name, tensor_literal(tensor));
    std::string& memory = storages_[tensor.storage().get()];
    if (memory.empty()) {
      memory = tensor_literal(all_of_storage(tensor));
      if (is_shared) memory = define("memory", memory);
    }
    return define(name,
                  fmt::format("{}.as_strided({}, {}, {})", memory, tensor.shape(), tensor.strides(), tensor.offset()));
  }

  const Invocation& call_;
  std::string indent_;
  std::string lines_;
  /// The variables of the tensor arguments.
  std::vector<std::string> tensors_;
  std::map<std::string, int> uses_;
  std::map<const Storage*, std::string> storages_;
};

}  // namespace

std::string pytorch_script(const Invocation& call) { return Script(call).write(); }

std::string pytorch_definitions(const Invocation& call) { return Script(call).write_definitions(); }

}  // namespace primref
