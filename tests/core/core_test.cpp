#include <primref/core/elements.h>

#include <random>

#include "support/catch.h"

namespace primref {
namespace {

Size symbol_named(std::string_view name) {
  return Size::symbol(std::string(name), {name == "k" ? -9 : 0, name == "n" ? INT64_MAX : 9});
}
std::string simplified(std::string_view text) { return describe(parse_size(text, symbol_named)); }

/// An expression as text, with its value worked out in plain integers.
std::pair<std::string, int64_t> random_expression(std::mt19937& random, const std::array<int64_t, 3>& values,
                                                  int depth) {
  if (depth == 0) {
    const auto leaf = static_cast<int64_t>(random() % 8);
    return leaf < 3 ? std::pair(std::string(1, "nmk"[leaf]), values[leaf])
                    : std::pair(std::to_string(leaf - 4), leaf - 4);
  }
  const auto [x, a] = random_expression(random, values, static_cast<int>(random() % depth));
  const auto [y, b] = random_expression(random, values, depth - 1);
  const int64_t quotient =
      b == 0 ? 0 : static_cast<int64_t>(std::floor(static_cast<double>(a) / static_cast<double>(b)));
  const std::vector<std::pair<std::string, int64_t>> choices{{"+", a + b},
                                                             {"-", a - b},
                                                             {"*", a * b},
                                                             {">=", a >= b},
                                                             {"<", a < b},
                                                             {"==", a == b},
                                                             {"!=", a != b},
                                                             {"min", std::min(a, b)},
                                                             {"max", std::max(a, b)},
                                                             {"//", quotient},
                                                             {"%", a - quotient * b}};
  const auto& [sign, value] = choices[random() % (choices.size() - (b == 0 ? 2 : 0))];
  return {sign[0] == 'm' ? fmt::format("{}({}, {})", sign, x, y) : fmt::format("(({}) {} ({}))", x, sign, y), value};
}

TEST_CASE("sizes simplify to one form") {
  CHECK(simplified("(n + 1)*(n - 1) + 1") == "n*n");
  CHECK(simplified("(16*n + 16*m)//(m + n)") == "16");
  CHECK(simplified("(4*n + 3)//2") == "2*n + 1");
  CHECK(simplified("min(m, 100)") == "m");
  CHECK(simplified("n + 1 > n") == "1");
  CHECK(simplified("2*n == 2*m") == "m == n");
  CHECK(simplified("min(n, 9223372036854775807)") == "n");
}

TEST_CASE("simplifying keeps a size's value, its bounds hold, and its text reads back") {
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    const std::array values{static_cast<int64_t>(random() % 12), static_cast<int64_t>(random() % 10),
                            static_cast<int64_t>(random() % 19) - 9};
    const auto [text, expected] = random_expression(random, values, 4);
    INFO(text);
    const Size size = parse_size(text, symbol_named);
    const auto value = [&](const Size& symbol) { return Size(values[std::string_view("nmk").find(describe(symbol))]); };
    REQUIRE(size.substitute(value).value() == expected);
    REQUIRE((size.range().low <= expected && expected <= size.range().high));
    REQUIRE(simplified(describe(size)) == describe(size));
  }
}

TEST_CASE("a bad size is an error") {
  CHECK_THAT(error_of([] { simplified("n +"); }), mentions("column 4"));
  CHECK_THAT(error_of([] { simplified("n//0"); }), mentions("divided by zero"));
  CHECK_THAT(error_of([] { simplified(std::string(1000, '(')); }), mentions("nested"));
  CHECK_THAT(error_of([] { Tensor::fresh(DType::int8, {INT64_C(1) << 40, INT64_C(1) << 40}); }), mentions("overflows"));
  CHECK_THAT(error_of([] { Tensor::fresh(DType::int8, Shape(65, 1)); }), mentions("at most 64 dims"));
}

TEST_CASE("float16 decodes by the standard's formula, and rounds ties to even") {
  const auto exact = [](int bits) {
    return bits < 0x400 ? std::ldexp(bits, -24) : std::ldexp(0x400 + bits % 0x400, bits / 0x400 - 25);
  };
  int wrong = 0;
  for (int bits = 0; bits < 0x7c00; ++bits) {
    const auto middle = static_cast<float>((exact(bits) + exact(bits + 1)) / 2);
    wrong += static_cast<int>(static_cast<float>(std::bit_cast<Float16>(static_cast<uint16_t>(bits))) != exact(bits));
    wrong += static_cast<int>(Float16(middle).bits != bits + bits % 2);
    wrong += static_cast<int>(Float16(std::nextafter(middle, 0.0F)).bits != bits);
    wrong += static_cast<int>(Float16(-std::nextafter(middle, INFINITY)).bits != 0x8001 + bits);
  }
  CHECK(wrong == 0);
  CHECK(std::isnan(static_cast<float>(Float16(NAN))));
}

TEST_CASE("the narrow floats round to their nearest value") {
  const auto stored = [](DType dtype, double value) { return Scalar(value).cast_to(dtype).as<double>(); };
  CHECK(stored(DType::bfloat16, 257) == 256);
  CHECK(stored(DType::bfloat16, 259) == 260);
  CHECK(stored(DType::float8_e4m3fn, -17) == -16);
  CHECK(stored(DType::float8_e4m3fn, 450) == 448);
  CHECK(stored(DType::float8_e4m3fn, 0x1p-9) == 0x1p-9);
  CHECK(stored(DType::float8_e4m3fnuz, 0x1p-10) == 0x1p-10);
  CHECK(stored(DType::float8_e5m2, 11) == 12);
  CHECK(stored(DType::float8_e5m2, 1e6) == INFINITY);
  CHECK(std::isnan(stored(DType::float8_e5m2fnuz, 1e6)));
}

}  // namespace
}  // namespace primref
