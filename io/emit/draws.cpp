#include "draws.h"

#include <primref/graph/effects.h>
#include <primref/prims/random.h>

#include <cmath>
#include <numbers>

#include "table.h"

namespace primref::emit {
namespace {

constexpr int64_t as_signed(uint64_t bits) { return static_cast<int64_t>(bits); }
constexpr int64_t kStep = as_signed(kSplitMixStep);

/// As `split_mix`.
Expr mixed(Expr state) {
  state = (state ^ (state >> 30)) * as_signed(0xbf58476d1ce4e5b9);
  state = (state ^ (state >> 27)) * as_signed(0x94d049bb133111eb);
  return state ^ (state >> 31);
}

/// A row of draws for each of `count` elements. It is handed out column by column.
class Draws {
 public:
  Draws(Function& f, const Size& count, int64_t per_element)
      : states_(Expr(f, f.iota(DType::int64, count, 0)) * as_signed(per_element * kSplitMixStep) +
                f.broadcast(f.random_state, count, {})) {
    f.random_state = Expr(f, f.number(count * per_element)) * kStep + f.random_state;
  }

  /// Multiples of a power of 2 that the dtype holds, so that none is rounded up to 1.
  Expr uniform(DType dtype) {
    const int digits = dtype == DType::float64 ? 53 : dtype == DType::float32 ? 24 : dtype == DType::float16 ? 11 : 8;
    states_ = states_ + kStep;
    const Expr whole = (mixed(states_) >> (64 - digits)).to(digits < 32 ? DType::int32 : DType::int64);
    return (whole.to(accumulator(dtype)) * std::ldexp(1.0, -digits)).to(dtype);
  }

  /// By the Box-Muller transform.
  Expr normal(DType dtype, double variance) {
    const Expr radius = (uniform(accumulator(dtype))(Basic::negate)(Basic::log1p) * (-2 * variance))(Basic::sqrt);
    return (radius * (uniform(accumulator(dtype)) * (2 * std::numbers::pi))(Basic::cos)).to(dtype);
  }

 private:
  Expr states_;
};

Ssa draw(const SharedStep& s, bool is_normal) {
  const int64_t parts = is_complex(s.dtype()) ? 2 : 1;
  const DType dtype = real_dtype(s.dtype());
  Draws draws(s.f, product(s.shape()), is_normal ? 2 * parts : parts);
  const auto part = [&] { return is_normal ? draws.normal(dtype, parts == 1 ? 1 : 0.5) : draws.uniform(dtype); };
  const Ssa real = part();
  return s.f.reshape(parts == 1 ? real : s.f.basic(Basic::complex, {real, part()}, s.dtype()), s.shape());
}

}  // namespace

bool draws(const Graph& graph) {
  return llvm::any_of(graph.nodes, [](const Node& node) { return effects_of(node).is_random; });
}

Ssa state_for_key(const Expr& key) {
  const auto word = [&](int64_t which) {
    return key.of(key.f->reshape(key.f->slice(key, 0, which, 1, 1), {})).to(DType::int64);
  };
  return (word(0) << 32) | word(1);
}

Ssa forked_state(Function& f) {
  f.random_state = Expr(f, f.random_state) + kStep;
  return mixed({f, f.random_state});
}

void add_draws(SharedTable& table) {
  table.add("rand", [](const SharedStep& s) { return draw(s, false); });
  table.add("randn", [](const SharedStep& s) { return draw(s, true); });
}

}  // namespace primref::emit
