// The Fourier transforms, all by `_fft_c2c`.
#include <primref/prims/fourier.h>

#include "elementwise/formula.h"
#include "families.h"

namespace primref {
namespace {

DType complex_dtype(DType dtype) { return promote(dtype, DType::complex64); }

void require_full_precision(const Tensor& self) {
  if (is_half(self.dtype())) fail("{} must be in single or double precision", self);
}

Tensor real_to_complex_meta(Checker& m, const Tensor& self, Ints dim, int64_t normalization, bool onesided) {
  require_floats(self);
  require_full_precision(self);
  if (dim.empty()) fail("dim is empty");
  checked_signal_size(m, self.shape(), dim, normalization);
  const int64_t last = dim.back();
  dim = by_falling_stride(self, {dim.begin(), dim.end() - 1});
  dim.push_back(last);
  const Size length = onesided ? floor_div(self.size(last), 2) + 1 : self.size(last);
  return transform_result(self, complex_dtype(self.dtype()), with_size(self.shape(), last, length), dim);
}

Tensor real_to_complex(const Result& out, const Term& self, const Ints& dim, int64_t normalization, bool onesided) {
  const Term whole = self.to(out.dtype())("_fft_c2c", dim, normalization, true);
  return onesided ? whole.sliced(dim.back(), 0, out.size(dim.back())) : whole;
}

/// Cut off, or padded with zeros.
Term with_length(const Term& x, int64_t dim, const Size& length) {
  if (x.b->asserted.imply(length <= x.size(dim))) return x.sliced(dim, 0, length);
  Shape padding(2 * (x.rank() - dim), 0);
  padding.back() = length - x.size(dim);
  return x("constant_pad_nd", padding);
}

Tensor complex_to_real_meta(Checker& m, const Tensor& self, const Ints& dim, int64_t normalization,
                            const Size& length) {
  require_arithmetic(self.dtype(), Category::complex);
  if (dim.empty()) fail("dim is empty");
  checked_signal_size(m, self.shape(), dim, normalization);
  m.require(length > 0 && self.size(dim.back()) > floor_div(length, 2), "{} is too short to give {} points", self,
            length);
  const Ints others = by_falling_stride(self, {dim.begin(), dim.end() - 1});
  const Tensor halfway = others.empty() ? self : transform_result(self, self.dtype(), self.shape(), others);
  return transform_result(halfway, real_dtype(self.dtype()), with_size(self.shape(), dim.back(), length), {dim.back()});
}

/// A frequency that is left out would add the conjugate of its mirror image, which has the same real part.
Tensor complex_to_real(const Result& out, const Term& self, const Ints& dim, int64_t normalization,
                       const Size& length) {
  const Term half = self.sliced(dim.back(), 0, floor_div(length, 2) + 1);
  const Term frequency = half.positions(dim.back());
  const Term has_mirror = (frequency > 0) & (frequency < floor_div(length + 1, 2));
  const Term weighted = has_mirror.pick(half + half, half);
  return with_length(weighted, dim.back(), length)("_fft_c2c", dim, normalization, false).to(out.dtype());
}

/// The arguments of `fft_fft`, `fft_fftn` and their kin.
struct Request {
  explicit Request(const Call& call) : x(call.arg<Term>(0)), is_single(call.args[2].size_if() != nullptr) {
    require_full_precision(x);
    x = x.to(inexact(x.dtype()));
    const auto lengths = is_single ? std::nullopt : call.arg<std::optional<Shape>>(1);
    if (lengths && std::ssize(*lengths) > x.rank()) fail("s is {}, but {} has fewer dims", *lengths, x);
    const Ints all = iota(x.rank());
    const Ints last(all.end() - (lengths ? std::ssize(*lengths) : x.rank()), all.end());
    dims = is_single ? Ints{call.arg<int64_t>(2)} : call.arg<std::optional<Ints>>(2).value_or(last);
    if (x.rank() == 0 && !dims.empty()) fail(ErrorKind::index, "a 0-dim tensor has no dim to transform");
    dims = wrap_dims(dims, x.rank());
    if (lengths && lengths->size() != dims.size()) fail("s {} and dim [{}] differ in length", *lengths, joined(dims));
    for (size_t i = 0; i < dims.size(); ++i) {
      const auto given = is_single ? call.arg<std::optional<Size>>(1) : lengths ? (*lengths)[i] : std::optional<Size>();
      has_last_length = given && (is_single || !same(*given, -1));
      sizes.push_back(has_last_length ? *given : x.size(dims[i]));
    }
    norm = call.arg<std::optional<std::string_view>>(3).value_or("backward");
    if (norm != "backward" && norm != "forward" && norm != "ortho")
      fail("norm is '{}', but must be backward, forward or ortho", norm);
  }

  int64_t normalization(bool forward) const { return norm == "ortho" ? 1 : (norm == "forward") == forward ? 2 : 0; }
  Ints leading_dims() const { return {dims.begin(), dims.end() - 1}; }

  Term resized() const {
    Term signal = x;
    // Dims are cut before any is padded, so that no zeros are made only to be dropped.
    for (const bool cuts : {true, false}) {
      for (size_t i = 0; i < dims.size(); ++i) {
        if (cuts) require(*x.b, sizes[i] > 0, "a transform needs at least one point, not {}", sizes[i]);
        if (cuts == surely(sizes[i] <= x.size(dims[i]))) signal = with_length(signal, dims[i], sizes[i]);
      }
    }
    return signal;
  }

  Term x;
  bool is_single;
  Ints dims;
  Shape sizes;
  bool has_last_length = false;
  std::string norm;
};

template <bool kForward>
Tensor fft(Call& call) {
  Request r(call);
  if (r.is_single && !is_complex(r.x.dtype())) {
    const Term spectrum = r.resized()("_fft_r2c", r.dims, r.normalization(kForward), false);
    return kForward ? spectrum : spectrum("conj_physical");
  }
  r.x = r.x.to(complex_dtype(r.x.dtype()));
  return r.resized()("_fft_c2c", r.dims, r.normalization(kForward), kForward);
}

/// `rfft`, or backwards `ihfft`.
template <bool kForward>
Tensor from_real(Call& call) {
  const Request r(call);
  if (r.dims.empty()) fail("there is no dim to transform");
  if (kForward) return r.resized()("_fft_r2c", r.dims, r.normalization(true), true);
  const Term spectrum = r.resized()("_fft_r2c", Ints{r.dims.back()}, r.normalization(false), true)("conj_physical");
  return r.dims.size() == 1 ? spectrum : spectrum("_fft_c2c", r.leading_dims(), r.normalization(false), false);
}

/// `irfft`, or forwards `hfft`.
template <bool kForward>
Tensor to_real(Call& call) {
  Request r(call);
  if (r.dims.empty()) fail("there is no dim to transform");
  r.x = r.x.to(complex_dtype(r.x.dtype()));
  const Size length = r.has_last_length ? r.sizes.back() : (r.sizes.back() - 1) * 2;
  require(call.builder, length > 0, "a transform needs at least one point, not {}", length);
  r.sizes.back() = floor_div(length, 2) + 1;
  Term spectrum = r.resized();
  if (!kForward) return spectrum("_fft_c2r", r.dims, r.normalization(false), length);
  if (r.dims.size() > 1) spectrum = spectrum("_fft_c2c", r.leading_dims(), r.normalization(true), true);
  return spectrum("conj_physical")("_fft_c2r", Ints{r.dims.back()}, r.normalization(true), length);
}

template <bool kInverse>
Tensor shifted(const Term& self, const Dims& dim) {
  const Ints dims = dim.value_or(iota(self.rank()));
  Shape shifts;
  for (const int64_t each : dims) shifts.push_back(floor_div(self.length(each) + (kInverse ? 1 : 0), 2));
  return self("roll", shifts, dims);
}

template <bool kOneSided>
Tensor frequencies(Builder& b, int64_t n, double spacing, OptionalDType dtype) {
  if (n < 0) fail("n is {}, but must not be negative", n);
  const DType result = dtype.value_or(DType::float32);
  require_arithmetic(result, Category::floating, Category::floating);
  const Term count(b, arange(b, kOneSided ? n / 2 + 1 : n, DType::int64));
  const Term cycles = kOneSided ? count : (count < n - n / 2).pick(count, count - n);
  return cycles.to(result) * (1 / (static_cast<double>(n) * spacing));
}

}  // namespace

void define_fourier(Registry& ops) {
  add_planned(ops, "_fft_r2c", "`_fft_c2c` of a real signal, with or without its negative frequencies.",
              real_to_complex_meta, real_to_complex);
  add_planned(ops, "_fft_c2r", "The real signal that has these non-negative frequencies.", complex_to_real_meta,
              complex_to_real);

  const auto add = [&](std::string_view name, std::string_view what, const Stage& rule) {
    add_declared(ops, fmt::format("fft_{}", name), fmt::format("{}, along one dim.", what), rule);
    add_declared(ops, fmt::format("fft_{}2", name), fmt::format("`fft_{}n`, by default over two dims.", name), rule);
    add_declared(ops, fmt::format("fft_{}n", name), fmt::format("{}, over several dims.", what), rule);
  };
  add("fft", "The Fourier transform", fft<true>);
  add("ifft", "The inverse Fourier transform", fft<false>);
  add("rfft", "The non-negative frequencies of a real signal", from_real<true>);
  add("irfft", "The real signal that has these non-negative frequencies", to_real<false>);
  add("hfft", "The real spectrum of a signal of which this is the Hermitian half", to_real<true>);
  add("ihfft", "The Hermitian half of the signal that has this real spectrum", from_real<false>);
  add_declared(ops, "fft_fftshift", "Moves the frequency 0 to the middle.", shifted<false>);
  add_declared(ops, "fft_ifftshift", "The inverse of `fft_fftshift`.", shifted<true>);
  add_declared(ops, "fft_fftfreq", "The frequencies that `fft_fft` gives.", frequencies<false>);
  add_declared(ops, "fft_rfftfreq", "The frequencies that `fft_rfft` gives.", frequencies<true>);
}

}  // namespace primref
