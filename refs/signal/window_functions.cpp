// Windows for spectrograms.
#include <numbers>

#include "elementwise/formula.h"
#include "families.h"

namespace primref {
namespace {

/// Of a position that runs from 0 to 1 over a symmetric window.
using Profile = Term (*)(const Call&, const Term& at);

Term wave(const Term& at, double cycles) { return (at * (2 * std::numbers::pi * cycles))("cos"); }

Term hann(const Call& /*call*/, const Term& at) { return 0.5 - wave(at, 1) * 0.5; }
Term blackman(const Call& /*call*/, const Term& at) { return wave(at, 2) * 0.08 - wave(at, 1) * 0.5 + 0.42; }
Term bartlett(const Call& /*call*/, const Term& at) { return at("minimum", 1 - at) * 2; }

Term hamming(const Call& call, const Term& at) {
  return argument_or(call, "alpha", 0.54) - wave(at, 1) * argument_or(call, "beta", 0.46);
}

Term kaiser(const Call& call, const Term& at) {
  const Term beta = at.constant(argument_or(call, "beta", 12.0));
  return ((at * (1 - at))("sqrt") * 2 * beta)("i0") / beta("i0");
}

void add_window(Registry& ops, std::string_view name, Profile profile, std::initializer_list<const char*> more) {
  const auto rule = [profile](Call& call, Builder& b, int64_t length) -> Tensor {
    const DType dtype = argument_or(call, "dtype", DType::float32);
    require_arithmetic(dtype, Category::floating, Category::floating);
    if (length < 0) fail("window_length is {}, but must not be negative", length);
    if (length <= 1) return full(b, Size(length), 1, dtype);
    const Term count(b, arange(b, length, accumulator(dtype)));
    return profile(call, count / (argument_or(call, "periodic", true) ? length : length - 1)).to(dtype);
  };
  const std::string doc = fmt::format("The {} window, periodic or symmetric.", name);
  const std::string base = llvm::StringRef(name).lower() + "_window";
  add_each(ops, {base, base + ".periodic"}, doc, rule);
  for (const char* overload : more) add_declared(ops, base + overload, doc, rule);
}

}  // namespace

void define_window_functions(Registry& ops) {
  add_window(ops, "Hann", hann, {});
  add_window(ops, "Hamming", hamming, {".periodic_alpha", ".periodic_alpha_beta"});
  add_window(ops, "Blackman", blackman, {});
  add_window(ops, "Bartlett", bartlett, {});
  add_window(ops, "Kaiser", kaiser, {".beta"});
}

}  // namespace primref
