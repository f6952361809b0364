// Asserts. ONNX has none, but a Gather fails if its index is out of range, and the runtime's error names the node.
//
//   before   _assert_async(ok, "a message")
//   after    zero = Gather(zero, Cast(Not(ok))), in a node that is named "a message"
//
// An output then has that zero subtracted, so that no optimizer takes the check for dead code.
#include "formats.h"
#include "table.h"

namespace primref::onnx {

void Function::require(const Ssa& holds, const std::string& message) {
  if (!options.checks || (holds.fill && holds.fill->as<bool>())) return;
  const Ssa position = reshape((~Expr(*this, holds)).to(DType::int64), Size(1));
  checked_zero = map("Gather", {checked_zero, position});
  const bool has_line = source_ != nullptr && source_->origin && !source_->origin->source.empty();
  current.operations.back().message =
      has_line ? fmt::format("{} ({})", message, without_folders(source_->origin->source)) : message;
}

Ssa Function::after_checks(const Ssa& x) {
  if (checked_zero.id == constant_list({0}).id) return x;
  const Ssa zero = expand(convert(reshape(checked_zero, {}), x.dtype), x.shape);
  return Expr(*this, x)(x.dtype == DType::boolean ? Basic::bit_xor : Basic::subtract, zero);
}

void add_checks(Table& table) {
  table.add_with_results("_assert_async.msg", [](const Step& s) {
    s.f.require(s.self(), std::string(s.arg<std::string_view>("assert_msg")));
    return Ssas();
  });
  table.add_with_results("_assert_scalar", [](const Step& s) {
    s.f.require(s.f.convert(s.f.number(s.arg<Scalar>("self")), DType::boolean),
                std::string(s.arg<std::string_view>("assert_msg")));
    return Ssas();
  });
}

}  // namespace primref::onnx
