// The short-time Fourier transform and its inverse.
#include "elementwise/formula.h"
#include "families.h"

namespace primref {
namespace {

/// The arguments that both directions have.
struct Framing {
  explicit Framing(const Call& call)
      : length(call.arg<int64_t>(1)),
        hop(argument_or(call, "hop_length", length / 4)),
        window_length(argument_or(call, "win_length", length)),
        window(call.arg<Term>(4)),
        is_centred(argument_or(call, "center", false)),
        normalized(argument_or(call, "normalized", false)) {
    if (length <= 0 || hop <= 0) fail("n_fft is {} and hop_length is {}, but both must be positive", length, hop);
    if (window_length <= 0 || window_length > length)
      fail("win_length is {}, but must lie in [1, {}]", window_length, length);
    if (window)
      require(call.builder, equal_sizes(window.shape(), Size(window_length)), "window {} must have the shape [{}]",
              window, window_length);
  }

  /// In the middle of a frame. Without a window, it is all ones.
  Term padded_window(DType dtype) const {
    const Term given = window ? window : window.of(full(*window.b, Size(window_length), 1, dtype));
    const int64_t spare = length - window_length;
    return spare == 0 ? given : given("constant_pad_nd", Ints{spare / 2, spare - spare / 2});
  }

  int64_t length;
  int64_t hop;
  int64_t window_length;
  Term window;
  bool is_centred;
  bool normalized;
};

Tensor stft(Call& call, const Term& self) {
  require_arithmetic(self.dtype(), Category::floating);
  if (self.rank() != 1 && self.rank() != 2) fail("{} must have 1 or 2 dims", self);
  const Framing f(call);
  const bool has_complex = is_complex(self.dtype()) || (f.window && is_complex(f.window.dtype()));
  if (!has_complex && call.named("return_complex").is_none()) fail("a real signal needs return_complex");
  if (f.is_centred && !call.named("align_to_window").is_none()) fail("align_to_window is for center=False");
  Term x = self.rank() == 1 ? self.unsqueezed(0) : self;
  if (f.is_centred) x = x.unsqueezed(0)("pad", Ints(2, f.length / 2), call.named("pad_mode")).selected(0, 0);
  require(*x.b, x.size(1) >= f.length, "{} is shorter than n_fft, which is {}", self, f.length);
  if (argument_or(call, "align_to_window", false)) x = x("constant_pad_nd", Ints(2, (f.length - f.window_length) / 2));
  Term frames = x("unfold", 1, f.length, f.hop);
  if (f.window || f.window_length < f.length) frames = frames * f.padded_window(self.dtype());
  const bool onesided = argument_or(call, "onesided", !has_complex);
  if (onesided && has_complex) fail("a complex signal or window has no one-sided transform");
  const int64_t normalization = f.normalized ? 1 : 0;
  Term spectra = has_complex ? frames("_fft_c2c", Ints{2}, normalization, true)
                             : frames("_fft_r2c", Ints{2}, normalization, onesided);
  spectra = self.rank() == 1 ? spectra.transposed().selected(0, 0) : spectra.transposed();
  return argument_or(call, "return_complex", true) ? spectra : spectra("view_as_real");
}

Tensor istft(Call& call, Builder& b, const Term& self) {
  require_arithmetic(self.dtype(), Category::complex);
  if (self.rank() != 2 && self.rank() != 3) fail("{} must have 2 or 3 dims", self);
  require(b, self.numel() > 0, "{} is empty", self);
  const Framing f(call);
  if (f.hop > f.window_length) fail("hop_length is {}, so windows of {} leave gaps", f.hop, f.window_length);
  const bool gives_complex = argument_or(call, "return_complex", false);
  const bool onesided = argument_or(call, "onesided", !same(self.length(-2), f.length));
  const int64_t expected = onesided ? f.length / 2 + 1 : f.length;
  require(b, self.length(-2) == expected, "{} must have {} frequencies", self, expected);
  if (gives_complex ? onesided : f.window && is_complex(f.window.dtype()))
    fail("a complex result needs both sides of the spectrum, and a complex window a complex result");
  const Term spectra = (self.rank() == 2 ? self.unsqueezed(0) : self).transposed();
  const int64_t normalization = f.normalized ? 1 : 2;
  const Term frames = gives_complex ? spectra("_fft_c2c", Ints{2}, normalization, false)
                                    : spectra("_fft_c2r", Ints{2}, normalization, f.length);
  const Term window = f.padded_window(real_dtype(self.dtype()));
  const Size whole = (frames.size(1) - 1) * f.hop + f.length;
  const auto length = unpack<std::optional<Size>>(call.named("length"));
  const int64_t start = f.is_centred ? f.length / 2 : 0;
  const auto overlapped = [&](const Term& parts) {
    return parts("unfold_backward", Shape{parts.size(0), whole}, 1, f.length, f.hop)
        .sliced(1, start, length ? *length + start : whole - start);
  };
  const Term envelope = overlapped((window * window).expanded({1, frames.size(1), f.length}));
  require(b, envelope.numel() > 0, "no sample of the signal is left");
  require(b, ~(envelope("abs") < 1e-11), "istft: the windows' squares add up to 0 at some sample");
  const Term signal = overlapped(frames * window) / envelope;
  const Term result = self.rank() == 2 ? signal.selected(0, 0) : signal;
  return length ? result("constant_pad_nd", Shape{0, *length - result.length(-1)}) : result;
}

}  // namespace

void define_spectrograms(Registry& ops) {
  add_each(ops, {"stft", "stft.center"}, "The Fourier transform of each frame of a signal, times a window.", stft);
  add_declared(ops, "istft", "The inverse of `stft`, by overlapping and adding.", istft);
}

}  // namespace primref
