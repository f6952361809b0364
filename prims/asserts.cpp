// Asserts, and the one way from data to a size.
#include <primref/core/elements.h>
#include <primref/core/large_unsigned.h>
#include <primref/prims/prims.h>

namespace primref {
namespace {

void require_one_element(Checker& m, const Tensor& self) {
  m.require(self.numel() == 1, "{} must have exactly one element", self);
}

void check_assert(Checker& m, const Tensor& self) {
  require_one_element(m, self);
  m.may_refuse_data();
}

void assert_loop(const Tensor& self, std::string_view message) {
  if (!Elements(self).get<bool>(Ints(self.rank(), 0))) fail("{}", message);
}

Results item_meta(Checker& m, const Tensor& self) {
  require_one_element(m, self);
  if (is_complex(self.dtype()))
    fail(ErrorKind::unsupported, "a graph has no complex numbers that depend on data, as in {}", self);
  if (is_exact(self.dtype())) return {m.unknown_size(integer_range(self.dtype()))};
  return {Scalar::float_symbol(describe(m.unknown_size({})))};
}

Results item_loop(const Tensor& self) {
  const Scalar number = only_number(self);
  return {is_exact(self.dtype()) ? Scalar(number.as<int64_t>()) : number};
}

/// Whether a real number lies within what `dtype` holds.
Tensor real_fits(Builder& b, const Tensor& value, DType dtype) {
  const Tensor wide = cast(b, value, is_integer(value.dtype()) ? DType::int64 : DType::float64);
  if (!is_integer(dtype)) {
    const Tensor magnitude = b("abs", {cast(b, wide, DType::float64)});
    const Tensor is_finite = ne(b, magnitude, std::numeric_limits<double>::infinity());
    return logical_not(b, logical_and(b, gt(b, magnitude, largest_finite(dtype)), is_finite));
  }
  const auto [low, high] = integer_range(dtype);
  return logical_and(b, ge(b, wide, is_integer(value.dtype()) ? std::min(low, -high) : low), le(b, wide, high));
}

bool always_fits(DType from, DType to) {
  if (from == DType::boolean || to == DType::boolean) return true;
  if (!is_integer(from)) return !is_integer(to) && largest_finite(from) <= largest_finite(to);
  return surely(Scalar(integer_range(from).low).fits(to) && Scalar(integer_range(from).high).fits(to));
}

}  // namespace

void require(Builder& b, const Condition& holds, std::string_view otherwise) {
  if (!b.asserted.imply(holds)) b.call(b.ops().at("_assert_scalar"), {holds, otherwise});
}

void require(Builder& b, const Tensor& holds, std::string_view otherwise) {
  b.call(b.ops().at("_assert_async.msg"), {all(b, holds), otherwise});
}

Size item(Builder& b, const Tensor& self) {
  return unpack<Size>(b.call(b.ops().at("_local_scalar_dense"), {self}).front());
}

Tensor checked_cast(Builder& b, const Tensor& value, DType dtype) {
  const std::string message = fmt::format("the {} value is one that {} cannot hold", value.dtype(), dtype);
  if (is_complex(value.dtype()) && !is_complex(dtype) && dtype != DType::boolean) {
    const Tensor real = cast(b, value, real_dtype(value.dtype()));
    require(b, logical_or(b, eq(b, real, value), ne(b, real, real)), message);
  }
  if (!always_fits(value.dtype(), dtype)) {
    require(b, real_fits(b, value, dtype), message);
    if (is_complex(value.dtype())) require(b, real_fits(b, mul(b, value, Complex(0, -1)), dtype), message);
  }
  return cast(b, value, dtype);
}

void note_checked_cast(Checker& m, const Tensor& value, DType dtype) {
  if (value.dtype() != dtype) m.may_refuse_data();
}

Tensor fill_value(Builder& b, const Value& value, DType dtype) {
  const auto* number = value.get_if<Scalar>();
  return number != nullptr ? scalar_tensor(b, *number, dtype) : checked_cast(b, value.tensor(), dtype);
}

void define_asserts(Registry& ops) {
  ops.add({
      .signature = "_assert_async.msg(Tensor self, str assert_msg) -> ()",
      .doc = "Refuses unless the one element is true.",
      .meta = check_assert,
      .loop = assert_loop,
  });
  ops.add({
      .signature = "_assert_scalar(Scalar self, str assert_msg) -> ()",
      .doc = "Refuses unless a condition on sizes holds.",
      .meta = [](Checker& m, const Size& holds, std::string_view message) { m.require(holds != 0, "{}", message); },
      .asserts_sizes = true,
  });
  ops.add({
      .signature = "_local_scalar_dense(Tensor self) -> Scalar",
      .doc = "The one element of a tensor, as a size or a float.",
      .meta = item_meta,
      .loop = item_loop,
  });
}

}  // namespace primref
