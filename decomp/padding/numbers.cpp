// Arithmetic on sizes, as ops on 0-dim tensors.
#include <primref/decomp/explicit_form.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include <map>

namespace primref {
namespace {

using Kind = Size::Kind;

struct Function {
  std::string_view op;
  bool gives_integer = false;
  /// Python raises an error where the function gives an infinity or a NaN for finite arguments.
  bool may_refuse = false;
};

/// The op for one of `python_call`'s functions. The math module's functions have the same names in ATen.
Function function_named(std::string_view name) {
  static const llvm::StringMap<Function> kOthers{
      {"&", {"bitwise_and.Tensor"}},
      {"|", {"bitwise_or.Tensor"}},
      {"^", {"bitwise_xor.Tensor"}},
      {"+", {"add.Tensor"}},
      {"-", {"sub.Tensor"}},
      {"*", {"mul.Tensor"}},
      {"/", {"div.Tensor", false, true}},
      {"//", {"div.Tensor_mode", false, true}},
      {"%", {"remainder.Tensor", false, true}},
      {"**", {"pow.Tensor_Tensor", false, true}},
      {">=", {"ge.Tensor", true}},
      {">", {"gt.Tensor", true}},
      {"==", {"eq.Tensor", true}},
      {"!=", {"ne.Tensor", true}},
      {"floor", {"floor", true}},
      {"ceil", {"ceil", true}},
      {"trunc", {"trunc", true}},
      {"round", {"round", true}},
      {"min", {"minimum"}},
      {"max", {"maximum"}},
      {"where", {"where.self"}},
      {"float", {"_to_copy"}},
  };
  const auto found = kOthers.find(name);
  return found != kOthers.end() ? found->second : Function{name, false, true};
}

class Calculator {
 public:
  Calculator(Builder& builder, llvm::function_ref<Tensor(const Size&)> known) : b_(builder), known_(known) {}

  Tensor value_of(const Scalar& number) {
    const DType dtype = number.category() == Category::floating ? DType::float64 : DType::int64;
    if (number.is_concrete()) return scalar_tensor(b_, number, dtype);
    const auto enter = [&](const Size& part) {
      const auto [entry, is_new] = values_.try_emplace(brief(part));
      if (is_new) entry->second = known_(part);
      return !entry->second;
    };
    number.expression()->walk(enter, [&](const Size& part) {
      const Tensor value = called(part);
      values_[brief(part)] = value;
    });
    return values_.lookup(brief(*number.expression()));
  }

 private:
  Tensor called(const Size& part) {
    if (part.is_symbol()) fail(ErrorKind::unsupported, "the size {} has no value here", part);
    const auto [name, numbers] = tree_of(part);
    const Function function = function_named(name);
    const Op& op = b_.ops().at(function.op);
    Args args;
    for (const Scalar& number : numbers) args.emplace_back(value_of(number));
    if (op.kind == OpKind::copy) return cast(b_, args.front().tensor(), DType::float64);
    // A sum or a product may have more than two operands.
    while (part.kind() != Kind::call && args.size() > 2) {
      args[1] = b_.call(op, {args[0], args[1]}).front();
      args.erase(args.begin());
    }
    if (args.size() > op.signature.parameters.size())
      fail(ErrorKind::unsupported, "no op computes the number {}", part);
    if (!op.condition.empty()) args.front() = cast(b_, args.front().tensor(), DType::boolean);
    Tensor result =
        &op == &aten().div_rounded ? floor_divide(b_, args[0].tensor(), args[1]) : b_.call(op, args).front().tensor();
    if (function.may_refuse && is_floating(result.dtype())) {
      Tensor is_valid = b_("isfinite", {result});
      for (const Value& arg : args) is_valid = logical_or(b_, is_valid, logical_not(b_, b_("isfinite", {arg})));
      require(b_, is_valid, fmt::format("{} has no finite value", part));
    }
    return function.gives_integer ? cast(b_, result, DType::int64) : result;
  }

  Builder& b_;
  llvm::function_ref<Tensor(const Size&)> known_;
  llvm::StringMap<Tensor> values_;
};

}  // namespace

std::pair<std::string_view, std::vector<Scalar>> tree_of(const Size& size) {
  static const std::map<Kind, std::string_view> kSigns{
      {Kind::sum, "+"},   {Kind::product, "*"}, {Kind::floor_div, "//"}, {Kind::mod, "%"}, {Kind::min, "min"},
      {Kind::max, "max"}, {Kind::ge, ">="},     {Kind::eq, "=="},        {Kind::ne, "!="},
  };
  if (size.kind() == Kind::call) return call_in(size);
  return {kSigns.at(size.kind()), {size.operands().begin(), size.operands().end()}};
}

Tensor computed_number(Builder& b, const Scalar& number, llvm::function_ref<Tensor(const Size&)> known) {
  return Calculator(b, known).value_of(number);
}

}  // namespace primref
