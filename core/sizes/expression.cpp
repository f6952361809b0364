// What an expression knows about itself: its identity, its bounds and its symbols.
#include "expression.h"

#include <llvm/ADT/DenseSet.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "functions.h"

namespace primref {
namespace {

using Kind = Size::Kind;

constexpr size_t kLongestBrief = 160;
constexpr int64_t kTypicalSize = 4096;
constexpr int64_t kLeastTypicalQuotient = 8;

bool is_unbounded(int64_t bound) { return bound == INT64_MIN || bound == INT64_MAX; }

int64_t bound_sum(int64_t a, int64_t b, int64_t unbounded) {
  int64_t sum = 0;
  return is_unbounded(a) || is_unbounded(b) || __builtin_add_overflow(a, b, &sum) ? unbounded : sum;
}

int64_t bound_product(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  int64_t product = 0;
  if (!is_unbounded(a) && !is_unbounded(b) && !__builtin_mul_overflow(a, b, &product)) return product;
  return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
}

double combined_sample(Kind kind, double a, double b) {
  switch (kind) {
    case Kind::sum:
      return a + b;
    case Kind::product:
      return a * b;
    case Kind::floor_div:
      return b == 0 ? 0 : std::floor(a / b);
    case Kind::mod:
      return a - combined_sample(Kind::floor_div, a, b) * b;
    case Kind::min:
      return std::min(a, b);
    case Kind::max:
      return std::max(a, b);
    case Kind::ge:
      return a >= b ? 1 : 0;
    default:
      return (a == b) == (kind == Kind::eq) ? 1 : 0;
  }
}

/// SplitMix64's finalizer: a bijection in which each bit moves all the others.
uint64_t scrambled(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

Fingerprint fingerprint_of(Kind kind, std::string_view name) {
  Fingerprint fingerprint = mixed({static_cast<uint64_t>(kind), 0}, name.size());
  for (const char c : name) fingerprint = mixed(fingerprint, static_cast<unsigned char>(c));
  return fingerprint;
}

void take_in_operands(Expression& node) {
  llvm::SmallDenseSet<Fingerprint, 8> seen;
  for (const Size& operand : node.operands) {
    if (operand.is_concrete()) {
      node.fingerprint = mixed(node.fingerprint, Fingerprint{0, operand.value()});
      continue;
    }
    const Expression& part = Expression::of(operand);
    node.fingerprint = mixed(node.fingerprint, part.fingerprint);
    node.depth = std::max(node.depth, part.depth + 1);
    node.has_long_part = node.has_long_part || part.has_long_part;
    for (const Expression* symbol : part.symbols) {
      if (seen.insert(symbol->fingerprint).second) node.symbols.push_back(symbol);
    }
  }
}

}  // namespace

Fingerprint mixed(Fingerprint so_far, uint64_t word) {
  const uint64_t first = scrambled(so_far.first + word + 0x9e3779b97f4a7c15);
  const uint64_t second = scrambled(so_far.second ^ first) + word;
  return {first + scrambled(second), second};
}

Interval combined_range(Kind kind, Interval a, Interval b) {
  switch (kind) {
    case Kind::sum:
      return {bound_sum(a.low, b.low, INT64_MIN), bound_sum(a.high, b.high, INT64_MAX)};
    case Kind::product: {
      const auto [low, high] = std::minmax({bound_product(a.low, b.low), bound_product(a.low, b.high),
                                            bound_product(a.high, b.low), bound_product(a.high, b.high)});
      return {low, high};
    }
    case Kind::floor_div: {
      if (b.low < 0) return {};
      const int64_t least = std::max<int64_t>(b.low, 1);
      const int64_t most = std::max<int64_t>(b.high, 1);
      return {a.low == INT64_MIN ? a.low : floor_div(a.low, a.low < 0 ? least : most).value(),
              a.high == INT64_MAX ? a.high : floor_div(a.high, a.high < 0 ? most : least).value()};
    }
    case Kind::mod:
      return b.low < 0 ? Interval{} : Interval{0, bound_sum(b.high, -1, INT64_MAX)};
    case Kind::min:
      return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Kind::max:
      return {std::max(a.low, b.low), std::max(a.high, b.high)};
    default:
      return {0, 1};
  }
}

int64_t fold(Kind kind, int64_t a, int64_t b) {
  int64_t result = 0;
  switch (kind) {
    case Kind::sum:
      if (__builtin_add_overflow(a, b, &result)) fail("{} + {} overflows a 64-bit size", a, b);
      return result;
    case Kind::product:
      if (__builtin_mul_overflow(a, b, &result)) fail("{} * {} overflows a 64-bit size", a, b);
      return result;
    case Kind::floor_div:
    case Kind::mod: {
      if (b == 0) fail("the size {} is divided by zero", a);
      if (b == -1) return kind == Kind::mod ? 0 : fold(Kind::product, a, -1);
      const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
      if (kind == Kind::mod) return rounded_up ? a % b + b : a % b;
      return rounded_up ? a / b - 1 : a / b;
    }
    case Kind::min:
      return std::min(a, b);
    case Kind::max:
      return std::max(a, b);
    case Kind::ge:
      return a >= b ? 1 : 0;
    default:
      return (a == b) == (kind == Kind::eq) ? 1 : 0;
  }
}

Samples samples_of(const Size& size) {
  return size.is_concrete() ? Samples{size.typical(), size.typical()} : Expression::of(size).samples;
}

Size::Expression::~Expression() {
  // Freeing a long chain by recursion would overflow the stack, so its outermost node frees the others in a loop.
  constexpr int64_t kSafeDepth = 64;
  if (depth < kSafeDepth) return;
  thread_local std::vector<Size>* waiting = nullptr;
  std::vector<Size> own;
  if (waiting == nullptr) waiting = &own;
  for (Size& operand : operands) waiting->push_back(std::move(operand));
  waiting->push_back(std::move(most));
  if (waiting != &own) return;
  while (!own.empty()) {
    const Size last = std::move(own.back());
    own.pop_back();
  }
  waiting = nullptr;
}

Size Size::Expression::handle() const {
  Size size;
  size.expression_ = this;
  return size;
}

Size Size::Expression::make(Kind kind, llvm::ArrayRef<Size> operands, const SizeFunction* function) {
  auto node = llvm::makeIntrusiveRefCnt<Expression>();
  node->kind = kind;
  node->function = function;
  node->operands.assign(operands.begin(), operands.end());
  if (function != nullptr) {
    estimate_call(*node);
    node->typical = node->samples[0];
  } else {
    node->range = operands.front().range();
    node->samples = samples_of(operands.front());
    node->typical = operands.front().typical();
    for (const Size& operand : operands.drop_front()) {
      node->range = combined_range(kind, node->range, operand.range());
      const Samples next = samples_of(operand);
      for (size_t i = 0; i < next.size(); ++i) node->samples[i] = combined_sample(kind, node->samples[i], next[i]);
      node->typical = combined_sample(kind, node->typical, operand.typical());
    }
    if (kind == Kind::floor_div && node->typical >= 0)
      node->typical = std::max(node->typical, static_cast<double>(std::min(kLeastTypicalQuotient, node->range.high)));
  }
  if (node->range.low == node->range.high && !is_unbounded(node->range.low)) return node->range.low;
  node->fingerprint = function == nullptr
                          ? Fingerprint{static_cast<uint64_t>(kind), 1}
                          : mixed(fingerprint_of(kind, function->name), fingerprint_of(kind, function->takes));
  take_in_operands(*node);
  node->text = text_of(*node);
  if (node->text.size() > kLongestBrief) {
    node->is_long = node->has_long_part = true;
    node->text = fmt::format("_{:016x}", node->fingerprint.first);
  }
  return node->handle();
}

Size Size::Expression::make_symbol(std::string name, Interval range, const Size& most, bool is_float) {
  range.high = std::min(range.high, most.range().high);
  if (range.low > range.high)
    fail(ErrorKind::value, "symbol {} has the empty range [{}, {}]", name, range.low, range.high);
  auto node = llvm::makeIntrusiveRefCnt<Expression>();
  node->is_float = is_float;
  node->most = most;
  node->depth = most.is_concrete() ? 0 : depth_of(most) + 1;
  node->range = range;
  node->samples = {static_cast<double>(std::clamp(kTypicalSize, range.low, range.high)),
                   static_cast<double>(std::clamp<int64_t>(0, range.low, range.high))};
  // A bound that is small only because many divisions lead to it says nothing about layouts.
  if (most.typical() > 1) node->samples[0] = std::min(node->samples[0], most.typical());
  node->typical = node->samples[0];
  node->fingerprint = fingerprint_of(Kind::symbol, name);
  node->text = std::move(name);
  node->symbols.push_back(node.get());
  return node->handle();
}

Size Size::symbol(std::string name, Interval range) { return symbol(std::move(name), range, INT64_MAX); }
Size Size::symbol(std::string name, Interval range, const Size& most) {
  return Expression::make_symbol(std::move(name), range, most, false);
}

const Size::Expression& Size::expression() const { return static_cast<const Expression&>(*expression_); }
Size::Kind Size::kind() const { return is_concrete() ? Kind::constant : expression().kind; }
llvm::ArrayRef<Size> Size::operands() const {
  return is_concrete() ? llvm::ArrayRef<Size>() : llvm::ArrayRef<Size>(expression().operands);
}
Interval Size::symbolic_range() const { return expression().range; }
double Size::symbolic_typical() const { return expression().typical; }
bool Size::is_long() const { return !is_concrete() && expression().is_long; }

std::optional<Size> Size::symbolic_bound() const {
  return is_symbol() && !expression().most.is_concrete() ? std::optional(expression().most) : std::nullopt;
}

int64_t Size::refuse_symbolic() const {
  fail(ErrorKind::unsupported, "a concrete integer is needed here, but {} is known only at run time", *this);
}

bool Size::same_expression(const Size& other) const {
  return !is_concrete() && !other.is_concrete() && expression().fingerprint == other.expression().fingerprint;
}

void Size::visit_symbols(llvm::function_ref<void(const Size&)> visit) const {
  if (is_symbol()) return visit(*this);
  for (const Expression* symbol : expression().symbols) visit(symbol->handle());
}

void Size::walk(llvm::function_ref<bool(const Size&)> enter, llvm::function_ref<void(const Size&)> leave) const {
  llvm::SmallVector<std::pair<const Size*, size_t>, 16> path;
  if (!is_concrete() && enter(*this)) path.emplace_back(this, 0);
  while (!path.empty()) {
    const Size& part = *path.back().first;
    if (path.back().second == part.operands().size()) {
      leave(part);
      path.pop_back();
    } else if (const Size& next = part.operands()[path.back().second++]; !next.is_concrete() && enter(next)) {
      path.emplace_back(&next, 0);
    }
  }
}

}  // namespace primref
