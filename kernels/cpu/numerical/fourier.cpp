// Fourier transforms, in the signal's own precision. The functions here transform the last dim of a tensor.
#include <primref/meta/dims.h>
#include <primref/prims/prims.h>

#include <bit>
#include <numbers>

#include "kernels.h"
#include "simd/butterflies.h"
#include "simd/panels.h"
#include "support/block_cache.h"
#include "support/element_types.h"
#include "support/packed.h"
#include "support/walk.h"
#include "support/widest.h"

namespace primref::cpu {
namespace {

/// A bundle with more points would not stay in a core's own cache.
constexpr int64_t kMostPoints = 4096;

struct Direction {
  bool forward = true;
  double scale = 1;
};

/// `exp(-2 pi i k / n)`, or its conjugate. Whole quarter turns are taken exactly.
Complex128 root_of_unity(int64_t k, int64_t n, bool forward = true) {
  const double angle = std::numbers::pi / 2 * static_cast<double>(4 * k % n) / static_cast<double>(n);
  Complex128 root{std::cos(angle), -std::sin(angle)};
  for (int64_t quarters = 4 * k / n % 4; quarters > 0; --quarters) root = {root.imag, -root.real};
  return forward ? root : Complex128{root.real, -root.imag};
}

/// Nothing if a prime factor is too large. The odd ones come first, which keeps the highest frequency of a real signal
/// real.
std::optional<std::vector<int64_t>> radices_of(int64_t points) {
  std::vector<int64_t> radices;
  const auto take = [&](int64_t radix) {
    for (; points % radix == 0; points /= radix) radices.push_back(radix);
  };
  for (int64_t odd = kLargestRadix; odd > 1; odd -= 2) {
    if (odd == 3 || odd == 5 || (odd % 3 != 0 && odd % 5 != 0)) take(odd);
  }
  take(4);
  take(2);
  return points == 1 ? std::optional(radices) : std::nullopt;
}

bool fits_bundle(int64_t points) { return points <= kMostPoints && radices_of(points); }

/// The roots take longer than a small transform, so a thread keeps its last few plans.
template <class T>
std::shared_ptr<const FourierPlan<T>> plan_for(int64_t length, bool is_real) {
  constexpr size_t kKept = 8;
  thread_local std::vector<std::shared_ptr<const FourierPlan<T>>> plans;
  const auto found =
      llvm::find_if(plans, [&](const auto& plan) { return plan->length == length && plan->is_real == is_real; });
  if (found != plans.end()) return *found;
  FourierPlan<T> plan{length, is_real, *radices_of(is_real ? length / 2 : length)};
  for (int64_t k = 0; k < length; ++k) {
    const Complex128 root = root_of_unity(k, length);
    plan.roots.insert(plan.roots.end(), {static_cast<T>(root.real), static_cast<T>(root.imag)});
  }
  if (plans.size() == kKept) plans.erase(plans.begin());
  return plans.emplace_back(std::make_shared<FourierPlan<T>>(std::move(plan)));
}

/// Copies a matrix whose rows come in groups: the parts of a complex number, or a single real one.
template <class T>
void copy_parts(Matrix<T> to, int64_t to_step, Matrix<const T> from, int64_t from_step, int64_t groups, int64_t parts,
                int64_t columns) {
  for (int64_t i = 0; i < groups; ++i, to.data += to_step, from.data += from_step) {
    for (int64_t part = 0; part < parts; ++part) {
      for (int64_t j = 0; j < columns; ++j) *to.at(part, j).data = *from.at(part, j).data;
    }
  }
}

/// `in` may be real, and may be `out`.
template <class T>
void transform_bundles(const Tensor& out, const Tensor& in, Direction direction) {
  enum Side : size_t { kOut, kIn };
  const FourierLoops<T> loops = fourier_loops<T>();
  const auto transpose = panel_loops<T>().transpose;
  const int64_t parts = is_complex(in.dtype()) ? 2 : 1;
  const int64_t length = in.shape().back().value();
  const int64_t frequencies = out.shape().back().value();
  const auto plan = plan_for<T>(length, parts == 1);
  Walk signals = Walk::over(out.shape(), {out, in});
  signals.dims.pop_back();
  signals.follow(kIn);
  signals.collapse();
  signals.pad_to(1);
  if (signals.dims.back().size < loops.lanes) signals.make_innermost(signals.longest_dim());
  const Dim across = signals.dims.pop_back_val();
  const int64_t each = divide_up(across.size, loops.lanes);
  const int64_t room = 2 * (frequencies + 1) * loops.lanes;
  const int64_t in_step = parts * in.strides().back().value();
  const int64_t out_step = 2 * out.strides().back().value();
  parallel_for(signals.count() * each, 8 * room * sizeof(T), [&](Range bundles) {
    const Scratch<T> scratch(2 * room);
    for (int64_t i = bundles.begin; i < bundles.end; ++i) {
      const Ints at = signals.at(i / each);
      const Range own = Range{i % each, i % each + 1}.scaled(loops.lanes, across.size);
      const Matrix<const T> from =
          Matrix<const T>{in.data_as<T>() + parts * at[kIn], 1, parts * across.strides[kIn]}.at(0, own.begin);
      const Matrix<T> to = Matrix<T>{out.data_as<T>() + 2 * at[kOut], 1, 2 * across.strides[kOut]}.at(0, own.begin);
      Matrix<T> bundle{scratch.data(), loops.lanes, 1};
      if (own.size() < loops.lanes) std::fill_n(bundle.data, room, 0);
      in_step == parts ? transpose(bundle, from, parts * length, own.size())
                       : copy_parts(bundle, parts * loops.lanes, from, in_step, length, parts, own.size());
      bundle.data = loops.transform(*plan, bundle.data, bundle.data + room, direction.forward, direction.scale);
      out_step == 2 ? transpose(to.transposed(), bundle.transposed().read_only(), own.size(), 2 * frequencies)
                    : copy_parts(to, out_step, bundle.read_only(), 2 * loops.lanes, frequencies, 2, own.size());
    }
  });
}

Tensor with_last(const Tensor& tensor, int64_t dim) {
  Shape shape = tensor.shape();
  Shape strides = tensor.strides();
  std::swap(shape[dim], shape.back());
  std::swap(strides[dim], strides.back());
  return tensor.view(std::move(shape), std::move(strides), tensor.offset());
}

/// The last dim as a matrix with so many rows.
Tensor as_rows(const Tensor& tensor, int64_t rows) {
  Shape shape = tensor.shape();
  Shape strides = tensor.strides();
  shape.back() = shape.back().value() / rows;
  return tensor.view(with_new_dim(shape, tensor.rank() - 1, rows),
                     with_new_dim(strides, tensor.rank() - 1, strides.back() * shape.back()), tensor.offset());
}

Tensor allocated(DType dtype, Sizes shape) { return backend().allocate_for(Tensor::fresh(dtype, shape)); }

template <class T>
void transform(Builder& b, const Tensor& out, const Tensor& in, Direction direction);

/// A long signal is a matrix: its columns are transformed, its elements turned, and its rows transformed.
template <class T>
void transform_as_matrix(Builder& b, const Tensor& out, const Tensor& in, Direction direction) {
  using Number = functors::ComplexOf<T>;
  const int64_t length = in.shape().back().value();
  auto rows = static_cast<int64_t>(std::sqrt(length));
  while (length % rows != 0) --rows;
  const int64_t columns = length / rows;
  const int64_t last = in.rank();
  const Tensor matrices = allocated(in.dtype(), as_rows(in, rows).shape());
  transform<T>(b, with_last(matrices, last - 1), with_last(as_rows(in, rows), last - 1), {direction.forward});
  // Each root is the product of two from small tables.
  const auto bits = static_cast<int>(std::bit_width<uint64_t>(columns));
  std::vector<Complex128> fine, coarse;
  for (int64_t k = 0; k < int64_t{1} << bits; ++k) fine.push_back(root_of_unity(k, length, direction.forward));
  for (int64_t k = 0; k < length; k += std::ssize(fine)) coarse.push_back(root_of_unity(k, length, direction.forward));
  parallel_for(in.numel().value() / columns, 64 * columns, [&](Range some) {
    for (int64_t row = some.begin; row < some.end; ++row) {
      Number* line = matrices.data_as<Number>() + row * columns;
      for (int64_t j = 1, step = row % rows; j < columns && step > 0; ++j) {
        const Complex128 root = functors::mul(coarse[j * step >> bits], fine[j * step & (fine.size() - 1)]);
        line[j] = functors::mul(line[j], functors::convert<Number>(root));
      }
    }
  });
  transform<T>(b, with_last(as_rows(out, columns), last - 1), matrices, direction);
}

/// Any other length is a convolution with a chirp, as Bluestein showed.
template <class T>
void transform_by_chirp(Builder& b, const Tensor& out, const Tensor& in, Direction direction) {
  using Number = functors::ComplexOf<T>;
  const int64_t length = in.shape().back().value();
  const auto padded = static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * length - 1));
  const Tensor chirp = allocated(in.dtype(), Size(length));
  const Tensor filter = full(b, Size(padded), 0, in.dtype());
  for (int64_t k = 0, square = 0; k < length; square = (square + 2 * k + 1) % (2 * length), ++k) {
    const auto root = functors::convert<Number>(root_of_unity(square, 2 * length, direction.forward));
    chirp.data_as<Number>()[k] = root;
    filter.data_as<Number>()[k] = filter.data_as<Number>()[(padded - k) % padded] = {root.real, -root.imag};
  }
  transform<T>(b, filter, filter, {.scale = direction.scale / static_cast<double>(padded)});
  const Tensor signals = full(b, with_size(in.shape(), in.rank() - 1, padded), 0, in.dtype());
  const Tensor start = corner(b, signals, in.shape());
  copy_(b, start, mul(b, in, chirp));
  transform<T>(b, signals, signals, {});
  b("mul_.Tensor", {signals, filter});
  transform<T>(b, signals, signals, {.forward = false});
  copy_(b, out, mul(b, start, chirp));
}

template <class T>
void transform(Builder& b, const Tensor& out, const Tensor& in, Direction direction) {
  const int64_t length = in.shape().back().value();
  if (fits_bundle(length)) return transform_bundles<T>(out, in, direction);
  (radices_of(length) ? transform_as_matrix<T> : transform_by_chirp<T>)(b, out, in, direction);
}

/// `out` has all frequencies, or those up to half of the length.
template <class T>
void transform_real(Builder& b, const Tensor& out, const Tensor& in, double scale) {
  const int64_t length = in.shape().back().value();
  if (length % 2 == 0 && same(out.shape().back(), length / 2 + 1) && fits_bundle(length / 2))
    return transform_bundles<T>(out, in, {.scale = scale});
  const Tensor whole = allocated(out.dtype(), in.shape());
  copy_(b, whole, in);
  transform<T>(b, whole, whole, {.scale = scale});
  // These two frequencies are real. Any noise here would flip a phase of pi to minus pi.
  auto* numbers = whole.data_as<functors::ComplexOf<T>>();
  for (int64_t i = 0; i < whole.numel().value(); i += length % 2 == 0 ? length / 2 : length) numbers[i].imag = 0;
  copy_(b, out, corner(b, whole, out.shape()));
}

template <class T>
void transform_dims(Builder& b, const Tensor& out, Tensor in, const Ints& dims, int64_t normalization, bool forward) {
  if (dims.empty()) copy_(b, out, in);
  for (const int64_t dim : llvm::reverse(dims)) {
    const double scale = std::pow(in.size(dim).typical(), -0.5 * static_cast<double>(normalization));
    is_complex(in.dtype()) ? transform<T>(b, with_last(out, dim), with_last(in, dim), {forward, scale})
                           : transform_real<T>(b, with_last(out, dim), with_last(in, dim), scale);
    in = out;
  }
}

void complex_kernel(Builder& b, const Result& out, const Tensor& self, const Ints& dim, int64_t normalization,
                    bool forward) {
  (out.dtype() == DType::complex64 ? transform_dims<float> : transform_dims<double>)(b, out, self, dim, normalization,
                                                                                     forward);
}

void real_kernel(Builder& b, const Result& out, const Tensor& self, const Ints& dim, int64_t normalization) {
  complex_kernel(b, out, self, dim, normalization, true);
}

/// The spectrum of the signal whose real parts are the even points of a real signal, and whose imaginary parts are the
/// odd points. `roots` are those of the real signal's length.
template <class T>
void fold_spectrum(T* folded, const T* spectrum, const T* roots, int64_t half) {
  // The imaginary parts of the lowest and the highest frequency have no effect.
  folded[0] = spectrum[0] + spectrum[2 * half];
  folded[1] = spectrum[0] - spectrum[2 * half];
#pragma omp simd
  for (int64_t k = 1; k < half; ++k) {
    const T real = spectrum[2 * k];
    const T imag = spectrum[2 * k + 1];
    const T mirrored_real = spectrum[2 * (half - k)];
    const T mirrored_imag = spectrum[2 * (half - k) + 1];
    const T odd_real = real - mirrored_real;
    const T odd_imag = imag + mirrored_imag;
    folded[2 * k] = real + mirrored_real + odd_real * roots[2 * k + 1] - odd_imag * roots[2 * k];
    folded[2 * k + 1] = imag - mirrored_imag + odd_real * roots[2 * k] + odd_imag * roots[2 * k + 1];
  }
}

/// A real signal of even length is a complex one of half the length.
template <class T>
void transform_to_real(Builder& b, const Tensor& out, const Tensor& in, double scale) {
  const int64_t half = out.shape().back().value() / 2;
  const Tensor spectra = packed(b, in, in.dtype());
  const auto plan = plan_for<T>(2 * half, true);
  write_packed(b, out, out.dtype(), [&](const Tensor& signals) {
    parallel_for(signals.numel().value() / (2 * half), 8 * half * sizeof(T), [&](Range some) {
      T* to = signals.data_as<T>();
      const T* from = spectra.data_as<T>();
      for (int64_t i = some.begin; i < some.end; ++i)
        widest<T, fold_spectrum<T>>()(to + i * 2 * half, from + i * 2 * (half + 1), plan->roots.data(), half);
    });
    const Tensor pairs = b("view_as_complex", {view(b, signals, {-1, half, 2})});
    transform<T>(b, pairs, pairs, {false, scale});
  });
}

void to_real_kernel(Builder& b, const Result& out, const Tensor& self, const Ints& dim, int64_t normalization,
                    int64_t length) {
  Tensor spectra = slice(b, self, dim.back(), 0, length / 2 + 1);
  if (dim.size() > 1) spectra = b("_fft_c2c", {spectra, Ints(dim.begin(), dim.end() - 1), normalization, false});
  const double scale = std::pow(static_cast<double>(length), -0.5 * static_cast<double>(normalization));
  (out.dtype() == DType::float32 ? transform_to_real<float> : transform_to_real<double>)(b, with_last(out, dim.back()),
                                                                                         with_last(spectra, dim.back()),
                                                                                         scale);
}

bool has_even_length(const Call& call) {
  const auto length = call.arg<int64_t>(3);
  return has_elements(call) && has_arithmetic(call.self().dtype()) && length % 2 == 0 && fits_bundle(length / 2);
}

}  // namespace

void add_fourier(AddKernel add) {
  add("_fft_c2c", {.run = complex_kernel});
  add("_fft_r2c", {.run = real_kernel});
  add("_fft_c2r", {.run = to_real_kernel, .accepts = has_even_length});
}

}  // namespace primref::cpu
