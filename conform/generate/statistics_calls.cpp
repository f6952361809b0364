// Calls of random ops, special functions, quantiles, segments and the like.
#include <primref/meta/promotion.h>

#include "calls.h"

namespace primref {
namespace {

Args drawing(Draw& d, const Op& op) {
  d.tame();
  const llvm::StringRef family = op.family();
  // Only many elements show a distribution.
  const Ints shape = d.chance(0.3) ? Ints{d.between(4, 8), 65} : d.shape();
  const bool is_discrete = family.contains("randint") || family == "random" || family == "randperm";
  const DType dtype = is_discrete ? d.dtype(Category::integer, Category::floating) : d.floating();
  const int64_t low = d.between(0, 3);
  Kwargs chosen{{"size", shape},
                {"dtype", d.chance(0.5) ? Value(dtype) : Value()},
                {"low", low},
                {"n", d.between(0, 65)},
                {"high", low + d.between(d.slips() ? 0 : 1, 20)},
                {"num_samples", d.between(1, 4)},
                {"lower", 0.125},
                {"upper", d.one_of({0.125, 0.5})}};
  if (family == "geometric") chosen.emplace_back("p", d.one_of({0.25, 0.5, 1.0}));
  if (op.signature.position_of("from")) chosen.emplace_back("from", d.one_of({-2.0, 0.0}));
  chosen.emplace_back("to", is_discrete ? Value(d.between(1, 9)) : Value(d.one_of({0.0, 1.0, 3.0})));
  for (const Parameter& parameter : op.signature.parameters) {
    if (parameter.type != Parameter::Type::tensor) continue;
    const bool is_share =
        parameter.name == "p" || parameter.name == "std" || family == "bernoulli" || family == "multinomial";
    chosen.emplace_back(parameter.name, parameter.is_written ? d.target(shape, dtype)
                                        : is_share           ? d.within(shape, dtype, d.slips() ? -1 : 0.125, 1)
                                                             : d.tensor(shape, dtype));
  }
  return by_signature(d, op, chosen);
}

/// For ops whose running time grows with the magnitude of an argument.
Args recurring(Draw& d, const Op& op) {
  d.tame();
  const Ints shape = d.shape();
  const DType dtype = d.chance(0.8) ? d.precise() : d.dtype(Category::integer, Category::floating);
  if (!op.signature.position_of("n")) return by_signature(d, op, {{"self", d.target(shape, dtype)}});
  // The time grows with the degree.
  const Value degree = op.signature.overload == "n_scalar"
                           ? Value(d.between(-1, 8))
                           : Value(d.within(d.chance(0.7) ? shape : Ints(), dtype, 0, 8));
  if (op.signature.overload == "x_scalar") return by_signature(d, op, {{"n", degree}});
  return by_signature(d, op, {{"x", d.target(shape, dtype)}, {"n", degree}});
}

Args quantile(Draw& d, const Op& op) {
  const Ints shape = d.shape();
  const DType dtype = d.slips() ? d.dtype() : d.precise();
  const auto share = [&] { return static_cast<double>(d.between(0, d.slips() ? 9 : 8)) / 8; };
  const bool has_number = op.signature.parameters[1].type == Parameter::Type::real;
  return by_signature(
      d, op,
      {{"self", d.tensor(shape, dtype)},
       {"q", has_number ? Value(share()) : Value(d.filled(d.near(d.shape(0, 1)), dtype, true, share))},
       {"interpolation", d.slips() ? "other" : d.one_of({"linear", "lower", "higher", "midpoint", "nearest"})}});
}

Args segments(Draw& d, const Op& op) {
  d.be_careful();
  d.tame();
  const int64_t rows = d.between(0, 2);
  const int64_t length = d.between(1, 7);
  const int64_t count = d.between(1, 4);
  const bool has_offsets = d.chance(0.5);
  std::vector<Scalar> values;
  for (int64_t row = 0; row < std::max<int64_t>(rows, 1); ++row) {
    Ints edges{0, length};
    while (std::ssize(edges) <= count) edges.push_back(d.between(0, length));
    llvm::sort(edges);
    for (int64_t i = has_offsets ? 0 : 1; i <= count; ++i)
      values.emplace_back(has_offsets ? edges[i] : edges[i] - edges[i - 1]);
  }
  const std::string_view reduction = d.one_of({"sum", "mean", "max", "min", "prod"});
  // A product of large numbers overflows in some orders and not in others.
  if (reduction == "prod") d.keep_plain();
  const Ints outer = rows > 0 ? Ints{rows} : Ints();
  const Tensor given = make_tensor(d.one_of({DType::int32, DType::int64}),
                                   to_shape(joined_sizes(outer, {count + (has_offsets ? 1 : 0)})), values);
  return by_signature(
      d, op,
      {{"data", d.tensor(joined_sizes(outer, d.chance(0.5) ? Ints{length} : Ints{length, 2}), d.floating())},
       {"reduce", reduction},
       {"lengths", has_offsets ? Tensor() : given},
       {"offsets", has_offsets ? given : Tensor()},
       {"indices", Value()},
       {"axis", std::ssize(outer)},
       {"initial", d.one_of<Value>({{}, 1, 2.5})}});
}

Tensor rising(Draw& d, int64_t count, DType dtype) {
  double latest = -4;
  return d.in_order({count}, dtype, false, [&] { return latest += static_cast<double>(d.between(1, 8)) / 4; });
}

Args differentiating(Draw& d, const Op& op) {
  d.tame();
  Ints shape = d.shape(1, 3);
  for (int64_t& size : shape) size += d.slips() ? 0 : 3;
  const DType dtype = d.dtype(Category::integer, Category::floating);
  const auto dim = op.signature.position_of("dim");
  const bool lists_dims = op.signature.parameters[*dim].is_list;
  Ints dims = d.permutation(std::ssize(shape));
  dims.resize(lists_dims ? d.between(1, std::ssize(shape)) : 1);
  Value::List steps;
  const auto spacing = op.signature.position_of("spacing");
  for (const int64_t each : dims) {
    const bool has_points = spacing && op.signature.parameters[*spacing].type == Parameter::Type::tensor;
    steps.push_back(has_points ? Value(rising(d, shape[each], inexact(dtype))) : d.one_of<Value>({2, 0.5}));
  }
  const bool lists_steps = spacing && op.signature.parameters[*spacing].is_list;
  return by_signature(d, op,
                      {{"self", d.tensor(shape, dtype)},
                       {"dim", lists_dims ? Value(dims) : Value(dims[0])},
                       {"spacing", lists_steps ? Value(steps) : steps[0]},
                       {"edge_order", d.between(1, d.slips() ? 3 : 2)}});
}

Args covariance(Draw& d, const Op& op) {
  d.tame();
  const Ints shape = d.shape(1, 2);
  const DType dtype = d.precise();
  return by_signature(
      d, op,
      {{"self", d.tensor(shape, d.chance(0.8) ? dtype : d.dtype(Category::integer, Category::floating))},
       {"correction", d.between(0, 1)},
       {"fweights", d.chance(0.3) ? d.within(d.near({shape.back()}), DType::int64, 1, 4) : Tensor()},
       {"aweights", d.chance(0.3) ? d.within({shape.back()}, dtype, 0.25, 2) : Tensor()}});
}

/// Each edge is exact, so that no value is in doubt between two bins.
Args histogram(Draw& d, const Op& op) {
  d.tame();
  const Ints shape = d.shape();
  const DType dtype = d.precise();
  const bool has_edges = op.signature.parameters[1].type == Parameter::Type::tensor;
  return by_signature(d, op,
                      {{"self", d.within(shape, dtype, -4, 4)},
                       {"bins", has_edges ? Value(rising(d, d.between(2, 6), dtype)) : Value(d.one_of({1, 2, 4, 8}))},
                       {"range", d.chance(0.5) ? Value(Value::List{-2.0, d.one_of({-2.0, 2.0})}) : Value()},
                       {"weight", d.chance(0.3) ? d.within(shape, dtype, 0.25, 2) : Tensor()}});
}

Args spaced(Draw& d, const Op& op) {
  d.tame();
  const auto end = [&](size_t position) -> Value {
    const DType dtype = d.one_of({DType::float32, DType::float64, DType::int64});
    return op.signature.parameters[position].type == Parameter::Type::tensor ? Value(d.within({}, dtype, -3, 3))
                                                                             : Value(d.between(-3, 3));
  };
  return by_signature(d, op,
                      {{"start", end(0)},
                       {"end", end(1)},
                       {"base", d.one_of({2.0, 10.0, 0.5})},
                       {"dtype", d.chance(0.5) ? Value(d.floating()) : Value()}});
}

}  // namespace

DrawArguments statistics_arguments(const Op& op) {
  const llvm::StringRef family = op.family();
  const bool is_layer = op.signature.position_of("train") || op.signature.position_of("query");
  if (op.is_random != nullptr && !is_layer) return drawing;
  if (family.contains("polynomial") || family.contains("igamma") || family.contains("gammainc")) return recurring;
  if (family == "logspace" || (family == "linspace" && !op.signature.overload.empty())) return spaced;
  return llvm::StringSwitch<DrawArguments>(family)
      .Cases("quantile", "nanquantile", quantile)
      .Case("segment_reduce", segments)
      .Case("gradient", differentiating)
      .Cases("cov", "corrcoef", covariance)
      .Case("histogram", histogram)
      .Default(nullptr);
}

}  // namespace primref
