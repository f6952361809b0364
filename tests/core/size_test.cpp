#include <primref/core/scalar.h>
#include <primref/core/size_facts.h>
#include <primref/core/size_solver.h>

#include <cmath>
#include <functional>
#include <map>
#include <random>

#include "support/catch.h"

namespace primref {
namespace {

/// n is a size, m a small one, k a small integer, and u a count of at most n.
Size symbol_named(std::string_view name) {
  if (name == "u") return Size::symbol("u", {0, INT64_MAX}, symbol_named("n"));
  return Size::symbol(std::string(name), {name == "k" ? -9 : 0, name == "m" || name == "k" ? 9 : INT64_MAX});
}
Size size_of(std::string_view text) { return parse_size(text, symbol_named); }
std::string simplified(std::string_view text) { return describe(size_of(text)); }

using Point = std::array<int64_t, 4>;
constexpr std::string_view kNames = "nmku";

int64_t value_at(const Size& size, const Point& point) {
  return size.substitute([&](const Size& symbol) { return Size(point[kNames.find(describe(symbol))]); }).value();
}

/// An expression as text, and in plain integers. It has no value where it divides by zero or grows huge.
struct Formula {
  std::string text;
  std::function<std::optional<int64_t>(const Point&)> at;
};

std::optional<int64_t> plain(std::string_view sign, int64_t a, int64_t b) {
  if (std::abs(a) > INT32_MAX || std::abs(b) > INT32_MAX || (b == 0 && (sign == "//" || sign == "%")))
    return std::nullopt;
  const auto quotient = b == 0 ? 0 : static_cast<int64_t>(std::floor(static_cast<double>(a) / static_cast<double>(b)));
  const std::map<std::string_view, int64_t> results{{"+", a + b},
                                                    {"-", a - b},
                                                    {"*", a * b},
                                                    {"//", quotient},
                                                    {"%", a - quotient * b},
                                                    {">=", a >= b},
                                                    {"<", a < b},
                                                    {"==", a == b},
                                                    {"!=", a != b},
                                                    {"&", a & b},
                                                    {"|", a | b},
                                                    {"^", a ^ b},
                                                    {"min", std::min(a, b)},
                                                    {"max", std::max(a, b)}};
  return results.at(sign);
}

class Formulas {
 public:
  explicit Formulas(uint32_t seed) : random_(seed) {}

  Point point() {
    const int64_t n =
        std::array{INT64_C(0), INT64_C(1), below(12), below(40), 4096 - below(3), below(1 << 20)}[below(6)];
    return {n, below(10), below(19) - 9, std::array{INT64_C(0), n, below(n + 1)}[below(3)]};
  }

  Formula number(int64_t depth) {
    constexpr auto kSigns =
        std::to_array<std::string_view>({"+",   "+",   "-",   "-",  "*", "//", "//", "//", "%", "min",
                                         "max", "min", "max", ">=", "<", "==", "!=", "&",  "|", "^"});
    if (depth == 0) return below(3) == 0 ? constant() : symbol();
    Formula a = number(depth - 1);
    Formula b = below(2) == 0 ? constant() : number(below(depth));
    if (below(4) == 0) std::swap(a, b);
    return combined(kSigns[below(kSigns.size())], a, b);
  }

  Formula condition(int64_t depth) {
    const Formula a = number(below(depth + 1));
    return combined(std::array{">=", ">=", "<", "==", "==", "!="}[below(6)], a, number(below(depth)));
  }

 private:
  int64_t below(int64_t count) { return static_cast<int64_t>(random_() % count); }

  Formula symbol() {
    const int64_t which = std::max<int64_t>(below(6) - 2, 0);
    return {std::string(1, kNames[which]), [which](const Point& point) { return point[which]; }};
  }

  Formula constant() {
    const int64_t value = below(9) - 2;
    return {std::to_string(value), [value](const Point&) { return value; }};
  }

  static Formula combined(std::string_view sign, const Formula& a, const Formula& b) {
    return {sign[0] == 'm' ? fmt::format("{}({}, {})", sign, a.text, b.text)
                           : fmt::format("(({}) {} ({}))", a.text, sign, b.text),
            [=](const Point& point) {
              const auto x = a.at(point);
              const auto y = b.at(point);
              return x && y ? plain(sign, *x, *y) : std::nullopt;
            }};
  }

  std::mt19937 random_;
};

int rounds(int usual) {
  const char* wanted = std::getenv("PRIMREF_PROGRAMS");
  return wanted != nullptr ? std::max(usual, std::stoi(wanted)) : usual;
}

TEST_CASE("sizes simplify to one form") {
  CHECK(simplified("(n + 1)*(n - 1) + 1") == "n*n");
  CHECK(simplified("(16*n + 16*m)//(m + n)") == "16");
  CHECK(simplified("(4*n + 3)//2") == "2*n + 1");
  CHECK(simplified("min(m, 100)") == "m");
  CHECK(simplified("n + 1 > n") == "1");
  CHECK(simplified("2*n == 2*m") == "m == n");
  CHECK(simplified("min(n, 9223372036854775807)") == "n");
  CHECK(simplified("((n - 1)//2 + 1 - 1)//2 + 1") == "(n + 3)//4");
  CHECK(simplified("-(-n//3)") == "(n + 2)//3");
  CHECK(simplified("max(max(n - 2, 0) - 2, 0)") == "max(n - 4, 0)");
  CHECK(simplified("m*n//(4*m)") == "n//4");
  CHECK(simplified("min(2*(n//2), n)") == "2*(n//2)");
  CHECK(simplified("(n + 1)//2 >= 3") == "n >= 5");
  CHECK(simplified("min(u, n)") == "u");
  CHECK(simplified("n & 3") == "n%4");
  CHECK(simplified("math.ceil(n / 4)") == "(n + 3)//4");
}

TEST_CASE("simplifying keeps a size's value at 0, 1 and large sizes, its bounds hold, and its text reads back") {
  Formulas draw(1);
  int compared = 0;
  for (int round = 0; round < rounds(2500); ++round) {
    const Formula formula = draw.number(1 + round % 6);
    INFO(formula.text);
    std::optional<std::pair<Size, Size>> read;
    for (int i = 0; i < 6; ++i) {
      const Point point = draw.point();
      const auto expected = formula.at(point);
      if (!expected) continue;
      if (!read) read = {size_of(formula.text), size_of(simplified(formula.text))};
      ++compared;
      const auto& [size, again] = *read;
      if (value_at(size, point) != *expected || value_at(again, point) != *expected || size.range().low > *expected ||
          size.range().high < *expected)
        FAIL(fmt::format("{} is not {} at {}", describe(size), *expected, joined(point)));
    }
  }
  CHECK(compared > 10000);
}

TEST_CASE("what follows from facts holds wherever they do") {
  Formulas draw(2);
  int proved = 0;
  for (int round = 0; round < rounds(150); ++round) {
    // Conditions that share a point cannot contradict each other.
    const Point witness = draw.point();
    SizeFacts facts;
    std::vector<Formula> assumed;
    while (assumed.size() < 3) {
      const Formula fact = draw.condition(2);
      if (fact.at(witness) != 1 || size_of(fact.text).is_concrete()) continue;
      assumed.push_back(fact);
      facts.assume(Condition(size_of(fact.text)));
    }
    std::vector<Point> points{witness};
    for (int i = 0; i < 20; ++i) {
      const Point point = draw.point();
      if (llvm::all_of(assumed, [&](const Formula& fact) { return fact.at(point) == 1; })) points.push_back(point);
    }
    for (int i = 0; i < 20; ++i) {
      const Formula claim = draw.condition(2);
      if (!claim.at(witness) || size_of(claim.text).is_concrete() || !facts.imply(Condition(size_of(claim.text))))
        continue;
      ++proved;
      if (llvm::any_of(points, [&](const Point& point) { return claim.at(point) == 0; }))
        FAIL(fmt::format("{} from {}", claim.text, joined(assumed, " and ", [](const Formula& f) { return f.text; })));
    }
  }
  CHECK(proved > 50);
}

TEST_CASE("equalities, bounds and divisibility settle conditions") {
  const auto follows = [](std::string_view fact, std::string_view claim) {
    SizeFacts facts;
    facts.assume(Condition(size_of(fact)));
    return facts.imply(Condition(size_of(claim)));
  };
  CHECK(follows("n % 8 == 0", "n // 4 * 4 == n"));
  CHECK(follows("n % 8 == 0", "n % 2 == 0"));
  CHECK(follows("n % 4 == 0", "m * (n // 4) * 4 == m * n"));
  CHECK(follows("n % 4 == 0", "(n + 1) // 2 == 2 * ((n + 3) // 4)"));
  CHECK(follows("a == b and b == c", "a * n == c * n"));
  CHECK(follows("a + b == n", "a <= n"));
  CHECK(follows("n >= 7", "(n - 3) // 2 > 1"));
  CHECK_FALSE(follows("n % 2 == 0", "n % 4 == 0"));
  CHECK_FALSE(follows("a == b or b == c", "a == b"));
}

TEST_CASE("a deep size stays short, and is evaluated, printed and freed without recursion") {
  const Point point{1000, 7, 0, 0};
  const Size m = symbol_named("m");
  Size size = symbol_named("n");
  int64_t expected = point[0];
  for (int64_t level = 0; level < 20000; ++level) {
    size = mod(size * 3 + min(size, m), 1009);
    expected = (expected * 3 + std::min(expected, point[1])) % 1009;
    if (level == 3 || level == 300) CHECK(value_at(size_of(describe(size)), point) == expected);
  }
  CHECK(brief(size).size() <= 160);
  CHECK(value_at(size, point) == expected);
}

TEST_CASE("floats, powers and bits give what Python does") {
  // The values are CPython's, for n = 10 and k = -7.
  const std::vector<std::pair<std::string, std::string>> cases{{"math.trunc(1.3*torch.sym_float(n))", "13"},
                                                               {"math.floor(k / 2)", "-4"},
                                                               {"int(k / 2)", "-3"},
                                                               {"math.ceil(n * 0.7)", "7"},
                                                               {"round(n / 4)", "2"},
                                                               {"round(n * 0.2675, 2)", "2.68"},
                                                               {"n // 0.1", "99.0"},
                                                               {"k % 2.5", "0.5"},
                                                               {"n ** -1", "0.1"},
                                                               {"-2 ** n", "-1024"},
                                                               {"k >> 1", "-4"},
                                                               {"1 << n", "1024"},
                                                               {"k & n | 1 ^ n", "11"},
                                                               {"abs(k) + ~n", "-4"},
                                                               {"n if k > 0 else 3 if n > 5 else 4", "3"},
                                                               {"torch._sym_sqrt(n + 6)", "4.0"},
                                                               {"n & 7 >= 2", "True"},
                                                               {"k < 0 < n <= 9", "False"},
                                                               {"not (n > 3 and k > 3) or False", "True"},
                                                               {"max(n * 1e-1, 0.5, k)", "1.0"},
                                                               {"n / 4 != 2.5", "False"}};
  for (const auto& [text, expected] : cases) {
    INFO(text);
    const Scalar number = parse_number(text, symbol_named);
    for (const Size& size : {number.encoded(), parse_number(describe(number), symbol_named).encoded()})
      CHECK(describe(Scalar::decode(number.category(), value_at(size, {10, 0, -7, 0}))) == expected);
  }
}

TEST_CASE("symbols are solved in any order, and linear sizes go first") {
  const auto solved = [](std::string_view wanted, llvm::ArrayRef<SizeEquation> equations) {
    SizeMap values;
    solve_sizes(equations, values);
    return describe(values(size_of(wanted)));
  };
  CHECK(solved("k", {{"x", size_of("m + k"), 1}, {"y", size_of("n + m"), 5}, {"z", size_of("2*n + 1"), 7}}) == "-1");
  CHECK(solved("n", {{"x", size_of("n*n"), 25}, {"y", size_of("n + 1"), 6}}) == "5");
  CHECK(solved("n", {{"x", size_of("n"), 2}, {"y", size_of("n"), 3}}) == "2");
  CHECK(solved("n", {{"x", size_of("n + m"), 2}}) == "n");
  CHECK(error_of([&] { solved("m", {{"x", size_of("2*m"), 20}}); }) == "the input 'x': m is 10, but must be at most 9");
}

TEST_CASE("a bad size is an error") {
  CHECK_THAT(error_of([] { simplified("n +"); }), mentions("column 4"));
  CHECK_THAT(error_of([] { simplified("n//0"); }), mentions("divided by zero"));
  CHECK_THAT(error_of([] { simplified(std::string(1000, '(')); }), mentions("nested"));
  CHECK_THAT(error_of([] { simplified("n / 2"); }), mentions("is a float"));
  CHECK_THAT(error_of([] { simplified("gamma(n)"); }), mentions("no 'gamma'"));
  CHECK_THAT(error_of([] { value_at(size_of("int(sqrt(k))"), {0, 0, -1, 0}); }), mentions("no finite value at -1.0"));
  CHECK_THAT(error_of([] { value_at(size_of("2**n"), {64, 0, 0, 0}); }), mentions("overflows"));
}

}  // namespace
}  // namespace primref
