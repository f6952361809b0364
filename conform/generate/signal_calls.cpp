// Calls of Fourier transforms, and of the views as another dtype.
#include <primref/meta/promotion.h>

#include "calls.h"

namespace primref {
namespace {

Ints filled_shape(Draw& d) {
  Ints shape = d.shape(1, 3);
  for (int64_t& size : shape) size = std::max<int64_t>(size, 1);
  return shape;
}

Args core_transform(Draw& d, const Op& op) {
  d.be_careful();
  d.tame();
  const Ints shape = filled_shape(d);
  Ints dims = d.permutation(std::ssize(shape));
  dims.resize(d.between(1, std::ssize(shape)));
  const Tensor self = d.tensor(shape, op.family() == "_fft_r2c" ? d.precise() : d.dtype(Category::complex));
  const int64_t length = std::max<int64_t>(2 * shape[dims.back()] - d.between(1, 2), 1);
  return by_signature(d, op,
                      {{"self", self}, {"dim", dims}, {"normalization", d.between(0, 2)}, {"last_dim_size", length}});
}

Args transform(Draw& d, const Op& op) {
  d.tame();
  const Ints shape = filled_shape(d);
  const DType dtype = d.chance(0.4) ? d.dtype(Category::complex) : d.chance(0.8) ? d.precise() : d.dtype();
  const Tensor self = d.tensor(shape, dtype);
  const Value norm = d.slips() ? "other" : d.one_of<Value>({{}, "forward", "backward", "ortho"});
  if (op.signature.position_of("n"))
    return {self, d.chance(0.5) ? Value(d.between(d.slips() ? -1 : 1, 9)) : Value(), d.dim(self.rank()), norm};
  const Ints dims = d.dims(self.rank());
  Ints lengths;
  while (lengths.size() < dims.size()) lengths.push_back(d.chance(0.2) ? -1 : d.between(1, 6));
  const bool may_omit_dims = op.signature.parameters[2].is_optional;
  return {self, d.chance(0.5) ? Value(d.near(lengths)) : Value(),
          may_omit_dims && d.chance(0.4) ? Value() : Value(dims), norm};
}

Args short_time(Draw& d, const Op& op) {
  d.tame();
  const bool inverts = op.family() == "istft";
  const int64_t frame = d.between(2, 9);
  const int64_t width = d.chance(0.6) ? frame : d.between(1, frame);
  const DType real = d.one_of({DType::float32, DType::float64});
  const DType dtype = inverts || d.chance(0.2) ? promote(real, DType::complex64) : real;
  Ints shape = inverts ? Ints{d.chance(0.7) ? frame / 2 + 1 : frame, d.between(2, 5)} : Ints{frame + d.between(0, 9)};
  if (d.chance(0.5)) shape.insert(shape.begin(), d.between(1, 2));
  return by_signature(d, op,
                      {{"self", d.tensor(d.near(shape), dtype)},
                       {"n_fft", frame},
                       {"hop_length", d.chance(0.2) ? Value() : Value(d.between(1, std::max<int64_t>(width / 2, 1)))},
                       {"win_length", width},
                       {"window", d.chance(0.7) ? d.within(d.near({width}), real, 0.25, 1) : Tensor()},
                       {"pad_mode", d.one_of({"reflect", "constant"})},
                       {"length", d.chance(0.3) ? Value(d.between(1, 12)) : Value()},
                       {"align_to_window", Value()}});
}

Args view_as_complex(Draw& d, const Op& /*op*/) {
  const Ints shape = d.near(joined_sizes(d.shape(0, 2), {2}));
  return {d.tensor(shape, d.slips() ? DType::int32 : d.precise())};
}

/// Never views as bool, since only the bytes 0 and 1 are valid bools. Views only small integers as floats, since a
/// case file cannot hold the bits of a NaN.
Args view_dtype(Draw& d, const Op& /*op*/) {
  d.tame();
  const DType to = d.dtype(Category::integer, Category::integer);
  Ints shape = d.shape();
  if (!shape.empty() && d.chance(0.6)) shape.back() = 8;
  if (d.chance(0.7)) return {d.tensor(shape, d.dtype()), to};
  const DType target = d.dtype(Category::floating);
  return {d.within(shape, to, 0, 9), target};
}

}  // namespace

DrawArguments signal_arguments(const Op& op) {
  const llvm::StringRef family = op.family();
  if (family == "view" && op.signature.dtype_position()) return view_dtype;
  if (family.take_front(5) == "_fft_") return core_transform;
  if (family.take_front(4) == "fft_" && op.signature.position_of("norm")) return transform;
  return llvm::StringSwitch<DrawArguments>(family)
      .Cases("stft", "istft", short_time)
      .Case("view_as_complex", view_as_complex)
      .Default(nullptr);
}

}  // namespace primref
