// Random ops, all from `rand` and `randn`.
#include <cmath>
#include <numbers>

#include "elementwise/formula.h"
#include "families.h"

namespace primref {
namespace {

/// Where values are drawn, before they are rounded to their dtype.
struct Draws {
  Builder& b;
  Shape shape;
  DType dtype;

  Term uniform() const { return {b, b("rand", {shape, accumulator(dtype)})}; }
  Term normal() const { return {b, b("randn", {shape, accumulator(dtype)})}; }
  /// It is never 0.
  Term exponential() const { return (-(-uniform())("log1p"))("clamp", 1e-30); }

  Term integers(const Size& low, const Size& high) const {
    constexpr int64_t kChunk = INT64_C(1) << 32;
    require(b, low < high, "there is no integer from {} to below {}", low, high);
    require(b,
            Scalar(low).fits(dtype) && Scalar(high - 1).fits(dtype) &&
                Condition(dtype != DType::boolean || surely(low >= 0 && high <= 2)),
            "{} cannot hold the integers from {} to below {}", dtype, low, high);
    const auto below = [&](const Size& bound) {
      return (Draws{b, shape, DType::float64}.uniform() * bound).to(DType::int64);
    };
    const Size range = high - low;
    if (!range.is_concrete() || range.value() <= kChunk) return below(range) + low;
    const Term upper = below(kChunk / 2) * kChunk;
    return (upper + below(kChunk)) % range + low;
  }
};

using Distribution = Term (*)(const Draws&, const Call&);

double positive(const Call& call, std::string_view name) {
  const auto value = unpack<double>(call.named(name));
  if (!(value > 0)) fail("{} is {}, but must be positive", name, value);
  return value;
}

Term uniform(const Draws& d, const Call& call) {
  const double from = argument_or(call, "from", 0.0);
  const double to = argument_or(call, "to", 1.0);
  if (!(from <= to)) fail("from is {}, but must not exceed to, which is {}", from, to);
  const Term drawn(d.b, d.b("rand", {d.shape, d.dtype}));
  if (from == 0 && to == 1) return drawn;
  return drawn.wide() * (to - from) + (is_complex(d.dtype) ? Scalar(Complex(from, from)) : from);
}

Term normal(const Draws& d, const Call& call) {
  const Value deviation = argument_or<Value>(call, "std", 1.0);
  const Value mean = argument_or<Value>(call, "mean", 0.0);
  if (const auto* each = deviation.get_if<Tensor>()) {
    require(d.b, ge(d.b, *each, 0), "normal: std must not be negative");
  } else if (!(unpack<double>(deviation) >= 0)) {
    fail("std is {}, but must not be negative", deviation);
  }
  const bool shifts_both_parts = is_complex(d.dtype) && mean.get_if<Scalar>() != nullptr;
  return d.normal() * deviation + (shifts_both_parts ? Value(Complex(1, 1) * unpack<double>(mean)) : mean);
}

Term integers(const Draws& d, const Call& call) {
  require_arithmetic(d.dtype, Category::boolean, Category::floating);
  const auto either = [&](std::string_view name, std::string_view other) {
    return argument_or(call, name, call.named(other));
  };
  return d.integers(unpack<std::optional<Size>>(either("low", "from")).value_or(0), unpack<Size>(either("high", "to")));
}

Term bernoulli(const Draws& d, const Call& call) {
  const Value p = argument_or(call, "p", call.args.front());
  require_arithmetic(d.dtype, Category::boolean, Category::floating);
  const auto* each = p.get_if<Tensor>();
  if (each == nullptr && !(unpack<double>(p) >= 0 && unpack<double>(p) <= 1))
    fail("p is {}, but must lie in [0, 1]", p);
  if (each != nullptr) {
    require_floats(*each);
    require(d.b, broadcasts_to(each->shape(), d.shape), "p {} does not broadcast to {}", p, d.shape);
    require(d.b, logical_and(d.b, ge(d.b, *each, 0), le(d.b, *each, 1)), "bernoulli: p must lie in [0, 1]");
  }
  return Draws{d.b, d.shape, DType::float32}.uniform() < p;
}

Term exponential(const Draws& d, const Call& call) {
  require_arithmetic(d.dtype, Category::floating, Category::floating);
  return d.exponential() / positive(call, "lambd");
}

Term log_normal(const Draws& d, const Call& call) {
  require_arithmetic(d.dtype, Category::floating, Category::floating);
  return (d.normal() * positive(call, "std") + call.named("mean"))("exp");
}

Term cauchy(const Draws& d, const Call& call) {
  require_arithmetic(d.dtype, Category::floating, Category::floating);
  // The angle stays short of a right one, which rounding could pass.
  const double widest = d.dtype == DType::float64 ? std::numbers::pi : 3.1415925;
  return ((d.uniform() - 0.5) * widest)("tan") * positive(call, "sigma") + call.named("median");
}

Term geometric(const Draws& d, const Call& call) {
  require_arithmetic(d.dtype, Category::integer, Category::floating);
  const double p = positive(call, "p");
  if (p >= 1) fail("p is {}, but must be below 1", p);
  return (Draws{d.b, d.shape, inexact(d.dtype)}.exponential() / -std::log1p(-p))("ceil");
}

/// The result has the size that is given, or else that of the tensors among the arguments.
Tensor drawn(Call& call, Distribution distribution) {
  Builder& b = call.builder;
  const auto self = unpack<Tensor>(call.named("self"));
  Draws d{b, argument_or(call, "size", self ? self.shape() : Shape()), self ? self.dtype() : DType::float32};
  for (const char* name : {"std", "mean"}) {
    const auto* parameter = call.named(name).get_if<Tensor>();
    if (parameter == nullptr) continue;
    const auto [shape, broadcasts] = try_broadcast(d.shape, parameter->shape());
    require(b, broadcasts, "mean and std do not broadcast");
    d.shape = shape;
    d.dtype = parameter->dtype();
  }
  d.dtype = argument_or(call, "dtype", d.dtype);
  const Term values = distribution(d, call).to(d.dtype);
  const bool is_like_self = self && (distribution != bernoulli || call.named("p").get_if<Tensor>() != nullptr);
  const Shape strides = is_like_self
                            ? strides_like(self, argument_or(call, "memory_format", MemoryFormat::preserve_format))
                            : contiguous_strides(d.shape);
  return has_strides(values, strides) ? Tensor(values) : copy_as(b, values, Tensor::fresh(d.dtype, d.shape, strides));
}

Tensor randperm(Builder& b, const Size& n, OptionalDType dtype) {
  const DType result = dtype.value_or(DType::int64);
  require_arithmetic(result, Category::integer, Category::floating);
  require(b, Scalar(max(n - 1, 0)).fits(result), "{} cannot hold the positions below {}", result, n);
  return Draws{b, {n}, DType::float64}.uniform().results("sort")[1].to(result);
}

Tensor multinomial(Builder& b, const Term& self, const Size& count, bool replacement) {
  if (self.rank() != 1 && self.rank() != 2) fail("{} must have 1 or 2 dims", self);
  require_floats(self);
  require(b, count > 0 && self.length(-1) > 0 && (Condition(replacement) || count <= self.length(-1)),
          "{} draws cannot be made from {}", count, self);
  const Term weights = self.wide();
  require(b, (weights >= 0) & (weights < kInfinity) & (weights > 0)("any.dim", -1, true),
          "multinomial: the weights must be finite and not negative, and one in each row positive");
  if (!replacement) {
    // Each class waits for a time that is exponential with its weight as the rate, and the first to come are drawn.
    const Term speeds = weights / Draws{b, self.shape(), weights.dtype()}.exponential();
    return same(count, 1) ? speeds("argmax", -1, true) : speeds.results("topk", {count})[1];
  }
  const Term ends = weights("cumsum", -1);
  const Term shares = Draws{b, with_size(self.shape(), self.rank() - 1, count), weights.dtype()}.uniform();
  return ends("searchsorted.Tensor", (1 - shares) * ends.selected(-1, -1).unsqueezed(-1));
}

/// The bounds of `rrelu` as `dtype` holds them.
std::pair<double, double> bounds_in(DType dtype, const Scalar& lower, const Scalar& upper) {
  if (!possibly(lower.fits(dtype) && upper.fits(dtype)))
    fail("lower is {} and upper is {}, but {} cannot hold both", lower, upper, dtype);
  return {lower.cast_to(dtype).as<double>(), upper.cast_to(dtype).as<double>()};
}

Term random_slopes(const Term& self, const Scalar& lower, const Scalar& upper) {
  const DType dtype = accumulator(self.dtype());
  const auto [low, high] = bounds_in(dtype, lower, upper);
  const double width = high - low;
  // Eager checks the range only when it draws, which it does for each element that is at most 0.
  if (width < 0 || !std::isfinite(width))
    require(*self.b, ~(self <= 0), fmt::format("rrelu: no slope can be drawn from {} to {}", lower, upper));
  const Term shares = Draws{*self.b, self.shape(), dtype}.uniform();
  return width <= largest_finite(dtype) ? shares * width + low : shares * high + (1 - shares) * low;
}

/// The result, and what each element was multiplied by. Without training, no such factors are drawn.
std::pair<Term, Term> randomly_leaky(const Term& self, const Scalar& lower, const Scalar& upper, bool training) {
  if (!training) {
    const Complex slope = (lower.as<Complex>() + upper.as<Complex>()) / 2.0;
    return {self("leaky_relu", slope.imag() == 0 ? Scalar(slope.real()) : Scalar(slope)).dense(), self.of({})};
  }
  require_floats(self);
  if (self.dtype() == DType::float16) fail("in training it takes no float16, such as {}", self);
  const Term slopes = random_slopes(self, lower, upper);
  const Term factors = (self <= 0).pick(slopes.to(self.dtype()), 1);
  return {(self * factors).dense(), factors};
}

Tensor rrelu(const Term& self, const Scalar& lower, const Scalar& upper, bool training) {
  const auto [low, high] = bounds_in(DType::float64, lower, upper);
  if (!std::isfinite(low) || !std::isfinite(high))
    fail("lower is {} and upper is {}, but both must be finite", lower, upper);
  if (low > high) fail("lower is {}, but must not exceed upper, which is {}", lower, upper);
  return randomly_leaky(self, lower, upper, training).first;
}

Tensors rrelu_and_noise(Builder& b, const Term& self, const Term& noise, const Scalar& lower, const Scalar& upper,
                        bool training) {
  require(b, equal_sizes(noise.shape(), self.shape()), "noise {} must have the shape of {}", noise, self);
  if (training) require_same_dtype(self, "noise", noise);
  const auto [result, factors] = randomly_leaky(self, lower, upper, training);
  return {copy_as(b, result, preserving_result(self)),
          copy_as(b, training ? factors : noise, preserving_result(noise))};
}

Tensor rrelu_into_noise(Call& call, Builder& b, const Tensor& /*self*/, const Tensor& noise) {
  const Results results = b.call(b.ops().at("rrelu_with_noise_functional"), call.args);
  if (unpack<bool>(call.named("training"))) copy_(b, noise, results.back().tensor());
  return Term(b, results.front().tensor()).dense();
}

}  // namespace

void define_random(Registry& ops) {
  using Names = std::initializer_list<std::string_view>;
  const auto rule = [](Distribution distribution) {
    return Stage([=](Call& call) { return drawn(call, distribution); });
  };
  const auto add = [&](const std::string& doc, Distribution distribution, Names fresh,
                       std::initializer_list<Names> pairs) {
    add_each(ops, fresh, doc, rule(distribution));
    // Each pair is an op that draws a tensor like self, and the in-place op that copies that into self.
    for (const Names pair : pairs) {
      const Op& functional = add_declared(ops, *pair.begin(), doc, rule(distribution));
      Op in_place = declared(*(pair.end() - 1), doc, [&functional](Call& call, Builder& b, const Tensor& self) {
        copy_(b, self, b.call(functional, call.args).front().tensor());
      });
      in_place.meta = [&functional](Call& call, const Tensor& self) {
        require_unexpanded(self);
        functional.meta(call);
        return self;
      };
      in_place.form = Op::Form::in_place;
      in_place.twin = &functional;
      ops.add(std::move(in_place));
    }
  };
  add("Uniform draws.", uniform, {"rand_like"}, {{"uniform", "uniform_"}});
  add("Normal draws.", normal,
      {"randn_like", "normal.Tensor_float", "normal.float_Tensor", "normal.Tensor_Tensor", "normal.float_float"},
      {{"normal_functional", "normal_"}});
  add("Uniform integers.", integers, {"randint", "randint.low", "randint_like", "randint_like.low_dtype"},
      {{"random.to", "random_.to"}});
  add("1 with a probability, and else 0.", bernoulli, {"bernoulli"},
      {{"bernoulli.p", "bernoulli_.float"}, {"bernoulli.Tensor", "bernoulli_.Tensor"}});
  add("Exponential draws.", exponential, {}, {{"exponential", "exponential_"}});
  add("`exp` of normal draws.", log_normal, {}, {{"log_normal", "log_normal_"}});
  add("Draws from a Cauchy distribution.", cauchy, {}, {{"cauchy", "cauchy_"}});
  add("The number of trials up to the first success.", geometric, {}, {{"geometric", "geometric_"}});
  add_declared(ops, "randperm", "The integers below `n`, in a random order.", randperm);
  Op classes = declared("multinomial", "Positions in each row, drawn in proportion to its elements.", multinomial);
  classes.gives_positions = true;
  add_composite(ops, std::move(classes));
  Op leaky = declared("rrelu", "`leaky_relu`, in training with a random slope for each element.", rrelu);
  leaky.is_random = [](const Args& args) { return unpack<bool>(args[3]); };
  add_composite(ops, std::move(leaky));
  const auto trains = [](const Args& args) { return unpack<bool>(args[4]); };
  Op with_noise = declared("rrelu_with_noise_functional", "`rrelu`, and the slope of each element.", rrelu_and_noise);
  with_noise.is_random = trains;
  add_composite(ops, std::move(with_noise));
  Op into_noise =
      declared("rrelu_with_noise", "`rrelu`, which writes each element's slope to `noise`.", rrelu_into_noise);
  into_noise.is_random = into_noise.writes_if = trains;
  add_composite(ops, std::move(into_noise));
}

}  // namespace primref
