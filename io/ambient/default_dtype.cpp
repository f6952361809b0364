#include "default_dtype.h"

#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>
#include <primref/refs/refs.h>

#include "planner.h"

namespace primref {
namespace {

bool has_inexact_tensor(const Args& args) {
  return any_tensor(args, [](const Tensor& x) { return !is_exact(x.dtype()); });
}

bool is_inexact_number(const Value& value) {
  return value.get_if<Scalar>() != nullptr && value.get<Scalar>().category() >= Category::floating;
}

/// The dtype that a result would have if `floats` were the default dtype.
DType under_default(DType dtype, DType floats) {
  if (dtype == DType::complex64) return floats == DType::float64 ? DType::complex128 : dtype;
  return dtype == DType::float32 ? floats : dtype;
}

/// With the first `count` operands that hold data in the default dtype.
Args with_operands_cast(Builder& b, const Op& op, Args args, DType floats, size_t count) {
  for (size_t i = 0; i < std::min(count, args.size()); ++i) {
    if (op.holds_values(i)) args[i] = args[i].map([&](const Tensor& x) { return cast(b, x, floats); }, std::identity());
  }
  return args;
}

/// Whether the op maps a list to a list, as the `_foreach_` ops do, and the list mixes floats with integers that the op
/// promotes.
bool promotes_part_of_list(Builder& b, const Op& op, const Args& args) {
  if (args.empty() || args.front().get_if<Value::List>() == nullptr || !op.signature.writes.empty()) return false;
  if (!has_inexact_tensor({args.front()})) return false;
  const auto items = unpack<Tensors>(args.front());
  if (llvm::none_of(items, [](const Tensor& item) { return is_exact(item.dtype()); })) return false;
  const Results planned = Planner(b).call(op, args);
  if (planned.size() != items.size()) return false;
  return llvm::any_of(llvm::zip(items, planned), [](const auto& pair) {
    return is_exact(std::get<0>(pair).dtype()) && !is_exact(std::get<1>(pair).tensor().dtype());
  });
}

/// An `out=` form computes as its functional form does, whatever the dtype of `out`.
void spell_out_beside_out(Builder& b, const Op& op, Args& args, DType floats) {
  Args operands(args.begin(), args.end() - std::ssize(op.signature.writes));
  // A factory has no `dtype` in this form, and takes that of `out`.
  if (operands.size() != op.twin->signature.parameters.size()) return;
  spell_out_default_dtype(b, *op.twin, operands, floats);
  llvm::copy(operands, args.begin());
}

}  // namespace

bool hides_default_dtype_from_export(const Op& op) { return &op == &aten().ldexp; }

std::optional<Results> spell_out_default_dtype(Builder& b, const Op& op, Args& args, DType floats) {
  if (!is_in_aten(op.name()) || op.is_assert()) return std::nullopt;
  op.signature.complete(args, op.takes_numbers);
  if (promotes_part_of_list(b, op, args))
    fail(ErrorKind::unsupported, "a list of both integer and floating tensors needs float32 as the default dtype");
  if (op.form == Op::Form::out) {
    spell_out_beside_out(b, op, args, floats);
    return std::nullopt;
  }
  if (has_inexact_tensor(args)) return std::nullopt;
  if (llvm::any_of(args, [](const Value& arg) { return arg.get_if<DType>() != nullptr; })) return std::nullopt;
  if (op.form == Op::Form::in_place && llvm::any_of(args, is_inexact_number)) {
    // `gt_` compares integers with a float in the default dtype, as `gt` does.
    Args functional = args;
    spell_out_default_dtype(b, *op.twin, functional, floats);
    if (functional.front().tensor().id() == args.front().tensor().id()) return std::nullopt;
    copy_(b, args.front().tensor(), b.call(*op.twin, functional).front().tensor());
    return Results{args.front()};
  }
  Planner planner(b);
  const Results planned = op.signature.writes.empty() ? planner.call(op, args) : Results();
  if (planned.empty() || planned.front().get_if<Tensor>() == nullptr) return std::nullopt;
  const DType usual = planned.front().tensor().dtype();
  const DType wanted = under_default(usual, floats);
  const bool gives_default = usual == DType::float32 || usual == DType::complex64;
  if (const auto position = op.signature.dtype_position()) {
    if (gives_default) args[*position] = wanted;
    return std::nullopt;
  }
  if (!gives_default && llvm::none_of(args, is_inexact_number)) return std::nullopt;
  if (&op == &aten().where_of_numbers) {
    const auto tensor = [&](const Value& number) { return scalar_tensor(b, number.get<Scalar>(), wanted); };
    return Results{b("where.self", {args[0], tensor(args[1]), tensor(args[2])})};
  }
  // An op that would give another dtype with these casts, as `masked_fill` would, does not compute in floats.
  for (const size_t count : {args.size(), size_t{1}}) {
    const auto with_casts = [&](Builder& on) { return on.call(op, with_operands_cast(on, op, args, floats, count)); };
    if (!planner.gives(std::optional(wanted), with_casts)) continue;
    args = with_operands_cast(b, op, std::move(args), floats, count);
    break;
  }
  return std::nullopt;
}

}  // namespace primref
