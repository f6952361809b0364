// Upsampling as Resize, where that reads the same elements as PyTorch does.
#include <bit>
#include <cmath>

#include "table.h"

namespace primref::onnx {
namespace {

/// The factors that the call gives for the dims after the channels, or 0 for those without one.
llvm::SmallVector<double, 3> given_factors(const Step& s) {
  const size_t axes = s.shape().size() - 2;
  llvm::SmallVector<double, 3> factors(axes, 0);
  if (s.has("scale_factors") && s.given("scale_factors").is_none()) return factors;
  // The factors are given as one list, or else as the last arguments.
  const auto given = s.has("scale_factors") ? llvm::ArrayRef<Value>(s.given("scale_factors").get<Value::List>())
                                            : llvm::ArrayRef<Value>(s.node.args).take_back(axes);
  for (size_t axis = 0; axis < given.size(); ++axis)
    factors[axis] = given[axis].is_none() ? 0 : unpack<double>(given[axis]);
  return factors;
}

/// PyTorch multiplies a position by the rounded step, and Resize divides it by the rounded factor. Where the exact
/// quotient is whole, the two may fall on different sides of it.
bool picks_alike(int64_t from, int64_t to) {
  const float step = static_cast<float>(from) / static_cast<float>(to);
  const float factor = static_cast<float>(to) / static_cast<float>(from);
  for (int64_t position = 0; position < to; ++position) {
    const auto place = static_cast<float>(position);
    if (static_cast<int64_t>(place * step) != static_cast<int64_t>(place / factor)) return false;
  }
  return true;
}

Ssa resize(const Step& s, std::string_view mode) {
  Function& f = s.f;
  const Expr x = s.self();
  // Runtimes compute the weights in float32.
  if (accumulator(x.dtype) != DType::float32 || !f.takes("Resize", x.dtype) || same(product(x.shape), 0)) return {};
  const bool is_nearest = mode == "nearest";
  const auto factors = given_factors(s);
  for (int64_t dim = 2; dim < x.rank(); ++dim) {
    const Size& from = x.shape[dim];
    const Size& to = s.shape()[dim];
    const double factor = factors[dim - 2];
    const bool is_static = from.is_concrete() && to.is_concrete();
    const bool is_whole = factor >= 1 && factor < INT32_MAX && factor == std::floor(factor);
    // Given the sizes, Resize goes by their ratio. PyTorch goes by the factor, if it has one.
    if (factor > 0 && !(is_static ? from.typical() * factor == to.typical() : is_whole)) return {};
    if (factor > 0 && !is_static && !s.has("scale_factors") && !same(from * static_cast<int64_t>(factor), to))
      return {};
    if (!is_nearest) continue;
    const bool is_exact = is_static ? picks_alike(from.value(), to.value())
                                    : is_whole && std::has_single_bit(static_cast<uint64_t>(factor));
    if (!is_exact) return {};
  }
  const bool aligns_corners = !is_nearest && s.arg<bool>("align_corners");
  const std::string_view coordinates = is_nearest ? "asymmetric" : aligns_corners ? "align_corners" : "half_pixel";
  Attributes attributes{{"mode", mode}, {"coordinate_transformation_mode", coordinates}};
  if (is_nearest) attributes.push_back({"nearest_mode", std::string_view("floor")});
  Ssa resized = f.op("Resize", {x, Ssa(), Ssa(), f.vector_of(s.shape())}, x.dtype, s.shape(), attributes);
  // A neighbour with a weight of 0 may be read by one and not by the other, which shows if it is not finite.
  return is_nearest ? resized : f.repaired_unless_finite({resized}, {x}, [&] { return f.by_rule(s.node); }).front();
}

}  // namespace

void add_resizing(Table& table) {
  for (const auto& [op, mode] : {std::pair{"upsample_nearest1d", "nearest"},
                                 {"upsample_nearest2d", "nearest"},
                                 {"upsample_nearest3d", "nearest"},
                                 {"upsample_bilinear2d", "linear"},
                                 {"upsample_trilinear3d", "linear"},
                                 {"upsample_bicubic2d", "cubic"}}) {
    for (const char* overload : {"", ".vec"})
      table.add(std::string(op) + overload, [mode = mode](const Step& s) { return resize(s, mode); });
  }
}

}  // namespace primref::onnx
