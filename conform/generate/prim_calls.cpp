// Calls of the prims outside the indexing family.
#include <llvm/ADT/StringSwitch.h>

#include "draw.h"

namespace primref {
namespace {

using Type = Parameter::Type;

Tensor any_tensor(Draw& d, int64_t least_rank = 0) {
  const Ints shape = d.shape(least_rank, least_rank == 0 ? 3 : 4);
  const DType dtype = d.dtype();
  return d.tensor(shape, dtype);
}

Ints some_dims(Draw& d, int64_t rank) {
  Ints dims = d.permutation(rank);
  dims.resize(d.between(0, rank));
  for (int64_t& dim : dims) dim -= d.chance(0.3) ? rank : 0;
  if (d.slips()) dims.push_back(d.dim(rank));
  return dims;
}

/// Elementwise ops, reductions and copies: the parameters' names and types say enough.
Args by_signature(Draw& d, const Op& op) {
  const std::string_view family = op.family();
  const bool is_bitwise = family.starts_with("bitwise");
  const DType dtype = d.dtype(Category::boolean, is_bitwise ? Category::integer : Category::complex);
  // The least integer divided by -1 traps, and a power or a product of extremes says little.
  const bool divides = family == "div" || family == "remainder";
  if ((divides && is_exact(dtype)) || family == "pow" || family == "prod") d.tame();
  Ints shape = d.shape();
  for (int64_t& size : shape) size = family == "prod" ? std::min<int64_t>(size, 5) : size;
  const auto rank = static_cast<int64_t>(shape.size());

  Args args;
  for (const Parameter& parameter : op.signature.parameters) {
    const std::string& name = parameter.name;
    if (name == "condition") {
      args.emplace_back(d.mask(d.narrower(shape)));
    } else if (parameter.type == Type::tensor && args.empty()) {
      args.emplace_back(op.mutates() || op.twin != nullptr ? d.target(shape, dtype) : d.tensor(shape, dtype));
    } else if (parameter.type == Type::tensor) {
      const DType other = d.chance(0.2) && !divides ? d.dtype(Category::boolean, category(dtype)) : dtype;
      args.emplace_back(
          d.tensor(d.narrower(shape),
                   is_complex(dtype) != is_complex(other) && (is_half(dtype) || is_half(other)) ? dtype : other));
    } else if (parameter.type == Type::scalar) {
      d.tame();
      args.emplace_back(name == "alpha" && d.chance(0.6) ? Scalar(1) : d.number(dtype));
    } else if (name == "dim") {
      args.push_back(parameter.is_list ? Value(some_dims(d, rank)) : Value(d.dim(rank)));
    } else if (name == "keepdim" || name == "descending") {
      args.emplace_back(d.chance(0.5));
    } else if (name == "dtype") {
      args.push_back(family == "_to_copy" ? d.dtype() : d.chance(0.2) ? Value(d.dtype(category(dtype))) : Value());
    } else if (name == "rounding_mode") {
      args.push_back(d.one_of<Value>({"floor", "trunc", {}}));
    } else if (name == "memory_format" && d.chance(0.3)) {
      args.emplace_back(MemoryFormat::contiguous_format);
    } else {
      args.push_back(parameter.default_value.value_or(Value()));
    }
  }
  return args;
}

Args view(Draw& d, const Op& /*op*/) {
  const Tensor self = any_tensor(d);
  Ints shape;
  for (const int64_t size : sizes_of(self)) {
    if (!shape.empty() && d.chance(0.4)) {
      shape.back() *= size;
    } else {
      shape.append(size % 2 == 0 && d.chance(0.3) ? Ints{size / 2, 2} : d.chance(0.2) ? Ints{1, size} : Ints{size});
    }
  }
  if (!shape.empty() && d.chance(0.3)) shape[d.between(0, std::ssize(shape) - 1)] = -1;
  return {self, d.near(shape)};
}

Args permute(Draw& d, const Op& /*op*/) {
  const Tensor self = any_tensor(d);
  Ints dims = d.permutation(self.rank());
  for (int64_t& dim : dims) dim -= d.chance(0.3) ? self.rank() : 0;
  return {self, d.near(dims)};
}

Args expand(Draw& d, const Op& /*op*/) {
  Ints shape = d.shape();
  const Ints narrow = d.narrower(shape);
  if (!narrow.empty() && !shape.empty() && d.chance(0.3)) shape.back() = -1;
  const DType dtype = d.dtype();
  return {d.tensor(narrow, dtype), shape};
}

Args slice(Draw& d, const Op& /*op*/) {
  const Tensor self = any_tensor(d, 1);
  const int64_t reach = self.shape().back().value() + 2;
  const auto end = [&] { return d.chance(0.3) ? Value() : Value(d.between(-reach, reach)); };
  return {self, d.dim(self.rank()), end(), end(), d.slips() ? 0 : d.between(1, 3)};
}

Args select(Draw& d, const Op& /*op*/) {
  const Tensor self = any_tensor(d, 1);
  const int64_t dim = d.dim(self.rank());
  const int64_t size = self.size(mod(dim, self.rank()).value()).value();
  return {self, dim, d.slips() || size == 0 ? size : d.between(-size, size - 1)};
}

Args diagonal(Draw& d, const Op& /*op*/) {
  const Tensor self = any_tensor(d, 2);
  const Ints dims = d.permutation(self.rank());
  return {self, d.between(-2, 2), dims[0], d.slips() ? d.dim(self.rank()) : dims[1] - self.rank()};
}

Args as_strided(Draw& d, const Op& /*op*/) {
  const Ints shape = d.shape();
  const DType dtype = d.dtype();
  const Tensor window = d.tensor(shape, dtype);
  return {all_of_storage(window), d.near(shape), window.strides(), window.offset() + (d.slips() ? 1 : 0)};
}

Args empty_strided(Draw& d, const Op& /*op*/) {
  const Ints shape = d.shape();
  return {shape, d.near(concrete(d.target(shape, DType::boolean).strides())), d.dtype()};
}

Args full(Draw& d, const Op& /*op*/) {
  const DType dtype = d.dtype();
  return {d.shape(), d.number(dtype), dtype};
}

Args arange(Draw& d, const Op& /*op*/) {
  const DType dtype = d.dtype(Category::integer, Category::floating);
  const int64_t start = d.between(0, 5);
  const int64_t count = std::min<int64_t>(d.size(), is_exact(dtype) ? integer_range(dtype).high / 4 : 2000);
  const int64_t step = d.slips() ? d.between(-1, 0) : d.between(1, 3);
  if (is_exact(dtype)) return {start, start + count * std::abs(step), step, dtype};
  const auto quarters = [](int64_t value) { return static_cast<double>(value) / 4; };
  return {quarters(start + count * std::abs(step)), quarters(start), quarters(-step), dtype};
}

Args cat(Draw& d, const Op& /*op*/) {
  Ints shape = d.shape(1, 3);
  const int64_t dim = d.dim(std::ssize(shape));
  const DType dtype = d.dtype();
  Tensors parts;
  for (int64_t left = d.between(1, 3); left > 0; --left) {
    const DType own = d.chance(0.15) ? d.dtype() : dtype;
    parts.push_back(d.tensor(d.near(shape), own));
    shape[mod(dim, std::ssize(shape)).value()] = d.small_size();
  }
  return {parts, dim};
}

Args product(Draw& d, const Op& op) {
  const DType dtype = d.dtype(Category::integer);
  const Ints sizes{d.small_size(), d.size(), d.size(), d.size()};
  const DType other = llvm::is_contained(sizes, 0) ? dtype : d.like(dtype);
  const size_t skipped = op.family() == "mm" ? 1 : 0;
  const Ints left{sizes[0], sizes[1], sizes[2]};
  const Ints right{sizes[0], sizes[2], sizes[3]};
  return {d.tensor({left.begin() + skipped, left.end()}, dtype),
          d.tensor(d.near({right.begin() + skipped, right.end()}), other)};
}

Args convolution(Draw& d, const Op& /*op*/) {
  d.tame();
  const DType dtype = d.dtype(Category::floating, Category::floating);
  const bool is_transposed = d.chance(0.3);
  const int64_t groups = d.between(1, 2);
  const int64_t in = d.between(1, 3);
  const int64_t out = d.between(1, 3);
  Ints input{d.between(1, 2), in * groups};
  Ints weight = is_transposed ? Ints{in * groups, out} : Ints{out * groups, in};
  Ints stride, padding, dilation;
  for (int64_t dims = d.one_of({1, 2, 2, 3}); dims > 0; --dims) {
    weight.push_back(d.between(1, 3));
    stride.push_back(d.between(1, 2));
    dilation.push_back(d.between(1, 2));
    padding.push_back(d.between(0, (weight.back() - 1) / 2));
    input.push_back(dilation.back() * (weight.back() - 1) + std::clamp<int64_t>(d.size(), 1, 33));
  }
  input[1] += d.slips() ? 1 : 0;
  return {d.tensor(input, dtype),
          d.tensor(weight, dtype),
          d.chance(0.5) ? d.tensor({out * groups}, dtype) : Tensor(),
          stride,
          padding,
          dilation,
          is_transposed,
          Ints(stride.size(), 0),
          groups};
}

/// One element, and a message if the op takes one.
Args single_value(Draw& d, const Op& op) {
  const DType dtype = op.is_assert() ? d.dtype() : d.dtype(Category::boolean, Category::integer);
  const bool takes_tensor = op.signature.parameters[0].type == Type::tensor;
  if (!op.is_assert()) return {d.tensor(Ints(d.between(0, 2), 1), is_exact(dtype) ? dtype : DType::int64)};
  return {takes_tensor ? Value(d.tensor(d.near({1}), dtype)) : Value(d.chance(0.7)), "it does not hold"};
}

}  // namespace

DrawArguments prim_arguments(const Op& op) {
  if (!op.is_prim() || !op.regions.empty()) return nullptr;
  return llvm::StringSwitch<DrawArguments>(op.family())
      .Case("view", view)
      .Case("permute", permute)
      .Case("expand", expand)
      .Case("slice", slice)
      .Case("select", select)
      .Case("diagonal", diagonal)
      .Case("as_strided", as_strided)
      .Case("empty_strided", empty_strided)
      .Case("full", full)
      .Case("arange", arange)
      .Case("cat", cat)
      .Cases("mm", "bmm", product)
      .Case("convolution", convolution)
      .Cases("_assert_async", "_assert_scalar", "_local_scalar_dense", single_value)
      .Default(by_signature);
}

}  // namespace primref
