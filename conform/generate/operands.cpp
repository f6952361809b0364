#include <primref/conform/operands.h>

#include "draw.h"

namespace primref {
namespace {

/// A `Draw` that gives only valid values, in a plain layout.
Draw careful_draw(uint64_t seed) {
  static const GeneratorOptions kOptions;
  Draw draw(kOptions, seed);
  draw.be_careful();
  return draw;
}

Draw::Style style_named(std::string_view name) {
  // In the order of Draw::Style.
  static constexpr std::array<std::string_view, 7> kNames{"plain",    "large",      "large mean", "tiny",
                                                          "positive", "duplicates", "padded"};
  const auto* found = llvm::find(kNames, name);
  if (found == kNames.end()) fail(ErrorKind::value, "no style of values is called '{}'", name);
  return static_cast<Draw::Style>(found - kNames.begin());
}

}  // namespace

int64_t draw_size(uint64_t seed, int64_t low, int64_t high) {
  if (low < 2 || high < low || high > 32) fail(ErrorKind::value, "2^{} to 2^{} is no range of sizes", low, high);
  return careful_draw(seed).size_around(low, high);
}

Tensor draw_reals(uint64_t seed, int64_t count, DType dtype, std::string_view style, bool exact_sums) {
  Draw draw = careful_draw(seed);
  if (exact_sums) draw.keep_sums_exact();
  return draw.seeded({count}, dtype, false, draw.reals({count}, dtype, style_named(style)));
}

Tensor draw_indices(uint64_t seed, int64_t count, int64_t extent, bool wraps) {
  return careful_draw(seed).index({count}, extent,
                                  {"index", {DType::int64}, wraps ? Negatives::wrapped : Negatives::refused});
}

Tensor draw_mask(uint64_t seed, int64_t count) { return careful_draw(seed).mask({count}); }

}  // namespace primref
