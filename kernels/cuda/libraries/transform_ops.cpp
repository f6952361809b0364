// Fourier transforms. The library takes contiguous signals of up to three dims, and does not normalize.
#include <primref/prims/fourier.h>

#include <cmath>

#include "library_ops.h"

namespace primref::cuda {
namespace {

constexpr int64_t kMostDims = 3;

/// The other dims in the order of the tensor's memory, and then `dims`.
Ints with_signals_last(const Tensor& tensor, const Ints& dims) {
  Ints order = iota(tensor.rank());
  llvm::erase_if(order, [&](int64_t dim) { return llvm::is_contained(dims, dim); });
  order = by_falling_stride(tensor, order);
  order.append(dims);
  return order;
}

/// A new tensor like `like`, into which a transform over `dims` can write directly.
Tensor room_for_signals(Builder& b, const Tensor& like, const Ints& dims) {
  const Shape strides = dense_strides(like.shape(), with_signals_last(like, dims));
  return backend_of(b).allocate_for(Tensor::fresh(like.dtype(), like.shape(), strides));
}

/// The real and imaginary parts of a new dense tensor, in the order of its memory.
Tensor parts_of(const Tensor& fresh) {
  const Size count = fresh.numel() * (is_complex(fresh.dtype()) ? 2 : 1);
  return {real_dtype(fresh.dtype()), {count}, {1}, 0, fresh.storage()};
}

/// `out` is new and dense.
void transform(Builder& b, const Tensor& out, const Tensor& self, const Ints& dims, bool forward) {
  if (std::ssize(dims) > kMostDims) {
    const Ints last(dims.end() - kMostDims, dims.end());
    const Tensor halfway = room_for_signals(b, out, last);
    transform(b, halfway, self, last, forward);
    return transform(b, out, halfway, Ints(dims.begin(), dims.end() - kMostDims), forward);
  }
  const Ints order = with_signals_last(out, dims);
  const auto signals_of = [&](const Tensor& dense) {
    Shape shape{1};
    for (const int64_t dim : dims) shape.push_back(dense.size(dim));
    shape.front() = floor_div(dense.numel(), product(shape));
    return dense.view(shape, contiguous_strides(shape), dense.offset());
  };
  const Tensor input = laid_out(b, self, Tensor::fresh(self.dtype(), self.shape(), dense_strides(self.shape(), order)));
  const bool is_direct = has_strides(out, dense_strides(out.shape(), order));
  const Tensor result = is_direct ? out : room_for_signals(b, out, dims);
  if (!ran_in_library(b, TransformProblem{signals_of(result), signals_of(input), forward}))
    fail(ErrorKind::unsupported, "cuFFT has no transform of {} over the dims [{}]", self, joined(dims));
  if (!is_direct) copy_(b, out, result);
}

void normalize(Builder& b, const Tensor& out, const Tensor& signals, const Ints& dims, int64_t normalization) {
  double points = 1;
  for (const int64_t dim : dims) points *= static_cast<double>(signals.size(dim).value());
  if (normalization != 0) b("mul_.Scalar", {parts_of(out), normalization == 1 ? 1 / std::sqrt(points) : 1 / points});
}

void complex_kernel(Builder& b, const Result& out, const Tensor& self, const Ints& dim, int64_t normalization,
                    bool forward) {
  if (dim.empty()) return copy_(b, out, self);
  transform(b, out, self, by_falling_stride(out, dim), forward);
  normalize(b, out, self, dim, normalization);
}

void from_real_kernel(Builder& b, const Result& out, const Tensor& self, const Ints& dim, int64_t normalization) {
  Ints dims = by_falling_stride(out, Ints(dim.begin(), dim.end() - 1));
  dims.push_back(dim.back());
  transform(b, out, self, dims, true);
  normalize(b, out, self, dim, normalization);
}

bool is_one_sided(const Call& call) { return unpack<bool>(call.named("onesided")); }

/// cuFFT's result is undefined unless the spectrum is that of a real signal. So the other dims are transformed first,
/// and then the frequencies that have no mirror image lose their imaginary parts, which PyTorch ignores.
void to_real_kernel(Builder& b, const Result& out, const Tensor& self, const Ints& dim, int64_t normalization) {
  const int64_t last = dim.back();
  const int64_t length = out.size(last).value();
  const int64_t frequencies = length / 2 + 1;
  const Tensor given = slice(b, self, last, 0, frequencies);
  const Shape strides = dense_strides(given.shape(), with_signals_last(out, {last}));
  const Tensor spectrum = backend_of(b).allocate_for(Tensor::fresh(self.dtype(), given.shape(), strides));
  const Ints others(dim.begin(), dim.end() - 1);
  others.empty() ? copy_(b, spectrum, given) : transform(b, spectrum, given, by_falling_stride(given, others), false);
  const Shape unmirrored{floor_div(spectrum.numel(), frequencies), length % 2 == 0 ? 2 : 1};
  b("zero_", {parts_of(spectrum).view(unmirrored, {2 * frequencies, length}, 1)});
  transform(b, out, spectrum, {last}, false);
  normalize(b, out, out, dim, normalization);
}

}  // namespace

void add_transform_kernels(AddKernel add) {
  add("_fft_c2c", {complex_kernel});
  add("_fft_r2c", {from_real_kernel, is_one_sided});
  add("_fft_c2r", {to_real_kernel});
}

}  // namespace primref::cuda
