#include <primref/prims/prims.h>
#include <primref/prims/reinterpret.h>

namespace primref {
namespace {

Tensor retyped(const Tensor& self, DType dtype, Shape shape, Shape strides, Size offset) {
  return {dtype, std::move(shape), std::move(strides), std::move(offset), self.storage()};
}

Shape times(Sizes strides, int64_t ratio) {
  Shape scaled;
  for (const Size& stride : strides) scaled.push_back(stride * ratio);
  return scaled;
}

Shape divided(Sizes strides, int64_t ratio) {
  Shape scaled;
  for (const Size& stride : strides) scaled.push_back(floor_div(stride, ratio));
  return scaled;
}

/// Whether each run of `ratio` elements along the last dim is one aligned element of a wider dtype.
Condition has_whole_elements(const Tensor& self, int64_t ratio, bool skips_unit_dims) {
  Condition holds =
      self.strides().back() == 1 && mod(self.shape().back(), ratio) == 0 && mod(self.offset(), ratio) == 0;
  for (int64_t dim = 0; dim < self.rank() - 1; ++dim)
    holds = holds && (mod(self.stride(dim), ratio) == 0 || (Condition(skips_unit_dims) && self.size(dim) == 1));
  return holds;
}

Tensor view_dtype_meta(Checker& m, const Tensor& self, DType dtype) {
  const int64_t from = size_of(self.dtype());
  const int64_t to = size_of(dtype);
  if (from == to) return retyped(self, dtype, self.shape(), self.strides(), self.offset());
  if (self.rank() == 0) fail("{} has no last dim that could take up the other size of {}", self, dtype);
  const int64_t last = self.rank() - 1;
  const int64_t ratio = std::max(from, to) / std::min(from, to);
  m.require(has_whole_elements(self, from > to ? 1 : ratio, false),
            "the last dim of {} with strides {} at offset {} does not consist of whole {} elements", self,
            self.strides(), self.offset(), dtype);
  const auto scaled = [&](Sizes sizes) { return from > to ? times(sizes, ratio) : divided(sizes, ratio); };
  return retyped(self, dtype, with_size(self.shape(), last, scaled(self.size(last)).front()),
                 with_size(scaled(self.strides()), last, 1), scaled(self.offset()).front());
}

Tensor view_as_real_meta(const Tensor& self) {
  require_arithmetic(self.dtype(), Category::complex);
  return retyped(self, real_dtype(self.dtype()), with_new_dim(self.shape(), self.rank(), 2),
                 with_new_dim(times(self.strides(), 2), self.rank(), 1), self.offset() * 2);
}

Tensor view_as_complex_meta(Checker& m, const Tensor& self) {
  if (is_half(self.dtype())) fail(ErrorKind::unsupported, "there is no complex dtype with the parts of {}", self);
  require_arithmetic(self.dtype(), Category::floating, Category::floating);
  if (self.rank() == 0) fail("{} has no last dim to hold the two parts", self);
  m.require(self.shape().back() == 2 && has_whole_elements(self, 2, true),
            "the last dim of {} with strides {} at offset {} must be one aligned pair", self, self.strides(),
            self.offset());
  return retyped(self, promote(self.dtype(), DType::complex64), to_shape(Sizes(self.shape()).drop_back()),
                 divided(Sizes(self.strides()).drop_back(), 2), floor_div(self.offset(), 2));
}

Tensor undo_view_dtype(const ViewWrite& w) {
  const DType dtype = w.args[0].tensor().dtype();
  return w.builder("view.dtype", {reinterpretable(w.builder, w.value, dtype), dtype});
}

Tensor undo_view_as_real(const ViewWrite& w) {
  return w.builder("view_as_complex", {reinterpretable(w.builder, w.value, w.args[0].tensor().dtype())});
}

}  // namespace

Tensor reinterpretable(Builder& b, const Tensor& self, DType dtype) {
  const int64_t ratio = std::max<int64_t>(size_of(dtype) / size_of(self.dtype()), 1);
  if (size_of(dtype) == size_of(self.dtype()) || self.rank() == 0 || surely(has_whole_elements(self, ratio, false)))
    return self;
  return clone(b, self, MemoryFormat::contiguous_format);
}

/// The reciprocal tells the two zeros apart.
Tensor has_minus_sign(Builder& b, const Tensor& x) {
  return lt(b, is_exact(x.dtype()) ? x : minimum(b, x, div(b, scalar_tensor(b, 1, x.dtype()), x)), 0);
}

void define_reinterpretations(Registry& ops) {
  ops.add({
      .signature = "view.dtype(Tensor(a) self, ScalarType dtype) -> Tensor(a)",
      .doc = "The same bytes as another dtype. The last dim takes up a difference in size.",
      .meta = view_dtype_meta,
      .range = [](const RangeQuery&) { return ValueRange(); },
      .inverse = undo_view_dtype,
      .reinterprets = true,
  });
  ops.add({
      .signature = "view_as_real(Tensor(a) self) -> Tensor(a)",
      .doc = "The real and the imaginary parts, along a new last dim.",
      .meta = view_as_real_meta,
      .inverse = undo_view_as_real,
      .reinterprets = true,
  });
  ops.add({
      .signature = "view_as_complex(Tensor(a) self) -> Tensor(a)",
      .doc = "Each pair along the last dim as one complex number.",
      .meta = view_as_complex_meta,
      .inverse = [](const ViewWrite& w) { return w.builder("view_as_real", {w.value}); },
      .reinterprets = true,
  });
}

}  // namespace primref
