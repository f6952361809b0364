#include "maps.h"

#include <primref/core/elements.h>
#include <primref/meta/promotion.h>

namespace primref::cpu {

Tensor operand_in(Builder& b, const Value& operand, DType dtype) {
  if (const auto* number = operand.get_if<Scalar>()) return make_tensor(dtype, {}, *number);
  const Tensor& tensor = operand.tensor();
  // Reading into a working type converts as a cast would, unless `dtype` is narrower than that type.
  const bool is_read_right = is_real(tensor.dtype()) && size_of(dtype) >= 4;
  return tensor.dtype() == dtype || is_read_right ? tensor : b("_to_copy", {tensor, dtype});
}

DType promoted(const Call& call) { return result_type(llvm::ArrayRef<Value>(call.args).take_front(2)); }

bool has_arithmetic_operands(const Call& call) { return has_arithmetic(promoted(call)) && gives_arithmetic(call); }

bool gives_arithmetic(const Call& call) { return has_arithmetic(call.results[0].tensor().dtype()); }

bool gives_floats(const Call& call) { return gives_arithmetic(call) && is_floating(call.results[0].tensor().dtype()); }

bool gives_narrow_floats(const Call& call) { return gives_floats(call) && call.result().dtype() != DType::float64; }

bool is_one_number(const Value& operand) {
  return operand.get_if<Scalar>() != nullptr || same(operand.tensor().numel(), 1);
}

Operands::Operands(const Call& call, Numbers numbers)
    : out(call.results[0].tensor()), common(out.dtype() == DType::boolean ? promoted(call) : out.dtype()) {
  const Value& other = call.args[1];
  const bool widens = numbers == Numbers::widened && is_one_number(other);
  x = operand_in(call.builder, call.args[0], common);
  y = operand_in(call.builder, other, widens ? accumulator(common) : common);
}

template <class Out, class Work>
void Operands::map(Loop<Out, Work> loop) const {
  const BlockAccess<Out> results(out);
  const BlockAccess<Work> left(x);
  const BlockAccess<Work> right(y);
  Work number;
  if constexpr (functors::kHasParts<Work>) {
    number = functors::convert<Work>(Complex128{constant.as<Complex>().real(), constant.as<Complex>().imag()});
  } else {
    number = static_cast<Work>(constant.as<std::conditional_t<std::is_integral_v<Work>, int64_t, double>>());
  }
  const auto map = [results, left, right, loop, number](const Stretch& at) {
    Block<Out> room;
    Block<Work> left_room, right_room;
    Out* values = results.place(at, 0, room);
    if (at.is_short()) {
      loop(values, {left.read(at, 1, left_room), 0, false}, {right.read(at, 2, right_room), 0, false}, number, 1,
           at.count());
    } else {
      const Lines<Work> first = at.strides[1] == 0 ? Lines<Work>{left.read(at, 1, left_room), at.length, false}
                                                   : left.read_lines(at, 1, left_room);
      loop(values, first, right.read_lines(at, 2, right_room), number, at.lines, at.length);
    }
    results.write(at, 0, values);
  };
  run_elementwise({out, x, y}, map, [&](const Stretch& at) {
    return results.is_direct(at, 0) && left.is_direct(at.strides[1]) && right.has_direct_lines(at, 2);
  });
}

template void Operands::map(Loop<uint8_t, uint8_t>) const;
template void Operands::map(Loop<uint8_t, int32_t>) const;
template void Operands::map(Loop<uint8_t, int64_t>) const;
template void Operands::map(Loop<uint8_t, float>) const;
template void Operands::map(Loop<uint8_t, double>) const;
template void Operands::map(Loop<uint8_t, Complex64>) const;
template void Operands::map(Loop<uint8_t, Complex128>) const;
template void Operands::map(Loop<int32_t, int32_t>) const;
template void Operands::map(Loop<int64_t, int64_t>) const;
template void Operands::map(Loop<float, float>) const;
template void Operands::map(Loop<double, double>) const;
template void Operands::map(Loop<Complex64, Complex64>) const;
template void Operands::map(Loop<Complex128, Complex128>) const;

void add_overloads(AddKernel add, std::string_view name, const Stage& run, std::string_view suffix) {
  for (const char* overload : {"Tensor", "Scalar"})
    add(fmt::format("{}.{}{}", name, overload, suffix), {.run = run, .accepts = has_arithmetic_operands});
}

}  // namespace primref::cpu
