// Solves for symbols.
#include <primref/core/error.h>
#include <primref/core/size_solver.h>

#include <utility>

namespace primref {
namespace {

enum class MayGuess : bool { no, yes };

void solve(const Size& declared, int64_t actual, MayGuess may_guess, SizeMap& values) {
  bool is_open = false;
  declared.for_each_symbol([&](const Size& symbol) { is_open = is_open || !values.contains(symbol); });
  if (!is_open) return;
  if (declared.is_symbol()) return assign_symbol(declared, actual, values);

  const Size rest = values(declared);
  llvm::SmallVector<Size, 2> open;
  rest.for_each_symbol([&](const Size& symbol) { open.push_back(symbol); });
  if (open.size() != 1 || (may_guess == MayGuess::no && !as_linear(rest))) return;
  const auto at = [&](int64_t value) { return rest.substitute([&](const Size&) { return value; }); };
  const Size at_one = at(1);
  const Size slope = at(2) - at_one;
  if (!same(slope, 0)) assign_symbol(open.front(), (floor_div(actual - at_one, slope) + 1).value(), values);
}

}  // namespace

void assign_symbol(const Size& symbol, int64_t value, SizeMap& values) {
  const auto [low, high] = symbol.range();
  if (value < low) fail(ErrorKind::value, "{} is {}, but must be at least {}", symbol, value, low);
  if (value > high) fail(ErrorKind::value, "{} is {}, but must be at most {}", symbol, value, high);
  values.add(symbol, value);
}

void solve_size(const Size& declared, int64_t actual, SizeMap& values) {
  solve(declared, actual, MayGuess::yes, values);
}

void solve_sizes(llvm::ArrayRef<SizeEquation> equations, SizeMap& values) {
  if (equations.empty()) return;
  for (const MayGuess may_guess : {MayGuess::no, MayGuess::yes}) {
    for (size_t known = SIZE_MAX; std::exchange(known, values.size()) != values.size();) {
      for (const auto& [input, declared, actual] : equations) {
        // `within` would format the input's name on every run, also when nothing fails.
        try {
          solve(declared, actual, may_guess, values);
        } catch (const Error& error) {
          throw error.within(fmt::format("the input '{}'", input));
        }
      }
    }
  }
}

}  // namespace primref
