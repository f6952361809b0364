// The simple prims that the indexing rules need. They are not where time goes, so dtypes and operations are chosen at
// run time, and a handful of kernels serve them all.
#pragma once

#include "any_element.h"
#include "offset_map.h"

namespace primref::cuda {

/// A tensor, or one element that travels with the launch.
struct Operand {
  /// Null for a constant.
  std::byte* data = nullptr;
  DType dtype = DType::boolean;
  WidestWord constant{};
  OffsetMap<uint64_t> in_bytes;

  PRIMREF_DEVICE void* at(uint64_t item) const {
    return data != nullptr ? static_cast<void*>(data + in_bytes(item)) : const_cast<WidestWord*>(&constant);
  }
  template <class Wide>
  PRIMREF_DEVICE Wide read(uint64_t item) const {
    return read_element<Wide>(at(item), dtype);
  }
};

enum class Operation : uint8_t {
  convert,
  /// `x + y * item`.
  ramp,
  neg,
  add,
  sub,
  mul,
  eq,
  ne,
  // These take no complex numbers.
  abs,
  lt,
  le,
  gt,
  ge,
  maximum,
  minimum,
  /// Floats only.
  div,
  // Integers only, and a divisor is positive.
  floor_div,
  remainder,
  bitwise_and,
  bitwise_or,
  bitwise_xor,
};

struct Pointwise {
  Operation operation;
  /// Chooses the type in which it is computed.
  Category category;
  uint64_t count;
  Operand result;
  Operand x;
  Operand y;
  /// The factor of y in `add` and `sub`, if it has one.
  bool has_alpha;
  Operand alpha;

  void launch(auto run) const;
};

template <class Wide>
struct PointwiseIn {
  Pointwise plan;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    const auto item = thread.item<uint64_t>();
    if (item >= plan.count) return;
    Wide y = plan.y.read<Wide>(item);
    if (plan.has_alpha) y = times(y, plan.alpha.read<Wide>(item));
    write_element(plan.result.at(item), plan.result.dtype, compute(plan.x.read<Wide>(item), y, item));
  }

  static PRIMREF_DEVICE bool are_equal(Wide x, Wide y) {
    if constexpr (kHasParts<Wide>) {
      return x.real == y.real && x.imag == y.imag;
    } else {
      return x == y;
    }
  }

  PRIMREF_DEVICE Wide compute(Wide x, Wide y, uint64_t item) const {
    using enum Operation;
    const Operation operation = plan.operation;
    if (operation == ramp) return plus(x, times(y, converted<Wide>(item)));
    if (operation == neg) return negated(x);
    if (operation == add) return plus(x, y);
    if (operation == sub) return plus(x, negated(y));
    if (operation == mul) return times(x, y);
    if (operation == eq || operation == ne) return converted<Wide>(are_equal(x, y) == (operation == eq));
    if constexpr (!kHasParts<Wide>) {
      if (operation == abs) return x <= 0 ? plus<Wide>(0, negated(x)) : x;
      if (operation == lt) return x < y;
      if (operation == le) return x <= y;
      if (operation == gt) return x > y;
      if (operation == ge) return x >= y;
      if (operation == maximum) return larger(x, y);
      if (operation == minimum) return smaller(x, y);
    }
    if constexpr (std::is_floating_point_v<Wide>) {
      if (operation == div) return x / y;
    }
    if constexpr (std::is_integral_v<Wide>) {
      if (operation == floor_div) return floored_quotient(x, y);
      if (operation == remainder) return plus(x, times(floored_quotient(x, y), -y));
      if (operation == bitwise_and) return x & y;
      if (operation == bitwise_or) return x | y;
      if (operation == bitwise_xor) return x ^ y;
    }
    return x;
  }
};

void Pointwise::launch(auto run) const {
  if (category <= Category::integer) return run(PointwiseIn<int64_t>{*this}, blocks_for(count));
  if (category == Category::floating) return run(PointwiseIn<double>{*this}, blocks_for(count));
  run(PointwiseIn<ComplexOf<double>>{*this}, blocks_for(count));
}

/// Both choices have the result's dtype.
struct Where {
  uint64_t count;
  Operand result;
  Operand condition;
  Operand if_true;
  Operand if_false;

  void launch(auto run) const;
};

template <class Word>
struct WhereWords {
  Where plan;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    const auto item = thread.item<uint64_t>();
    if (item >= plan.count) return;
    const bool holds = *static_cast<const uint8_t*>(plan.condition.at(item)) != 0;
    void* chosen = holds ? plan.if_true.at(item) : plan.if_false.at(item);
    *static_cast<Word*>(plan.result.at(item)) = *static_cast<const Word*>(chosen);
  }
};

void Where::launch(auto run) const {
  with_word(size_of(result.dtype), [&]<class Word>(Word) { run(WhereWords<Word>{*this}, blocks_for(count)); });
}

/// For `all`: the verdicts start as 1, and each zero clears the one that it maps to.
struct ClearAtZeros {
  uint64_t count;
  Operand values;
  Operand verdicts;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    const auto item = thread.item<uint64_t>();
    if (item < count && !values.read<bool>(item)) *static_cast<uint8_t*>(verdicts.at(item)) = 0;
  }
  void launch(auto run) const { run(*this, blocks_for(count)); }
};

}  // namespace primref::cuda
