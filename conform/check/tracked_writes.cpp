// The errors of the two prims whose values can meet at one element.
#include <llvm/ADT/MapVector.h>
#include <primref/internal/named_ops.h>
#include <primref/meta/scatter_checks.h>
#include <primref/prims/prims.h>

#include <cstring>

#include "error_tracker.h"
#include "rounding.h"

namespace primref {
namespace {

using namespace rounding;

struct Term {
  const std::byte* value;
  double error;
};

double sum_error(llvm::ArrayRef<Term> terms, DType dtype, bool is_mean) {
  Sum sum(dtype);
  double error = 0;
  for (const Term& term : terms) {
    sum.add(load<Complex>(term.value, dtype));
    error += term.error;
  }
  const int64_t count = sum.count();
  const double size = sum.magnitudes();
  if (error >= kLeastError || !sum.is_exact())
    error += sum.rounding() + (count > 1 ? ulp(error, dtype) * static_cast<double>(count) : 0);
  if (!is_mean) return error;
  // The count may be a sum in the same dtype.
  const int64_t steps = sums_exactly(static_cast<double>(count), 1, dtype) ? 2 : count;
  return error / static_cast<double>(count) + after_steps(steps, size / static_cast<double>(count), dtype);
}

double product_error(llvm::ArrayRef<Term> terms, DType dtype) {
  double exact = 1;
  double grown = 1;
  double largest = 1;
  double smallest = 1;
  for (const Term& term : terms) {
    const double size = magnitude(load<Complex>(term.value, dtype));
    exact *= size;
    grown *= size + term.error;
    largest *= std::max(size, 1.0);
    smallest *= size > 0 ? std::min(size, 1.0) : 1;
  }
  // In some order, a partial product would leave the dtype's range.
  if (largest > largest_finite(dtype) || smallest < std::ldexp(1.0, format_of(dtype).least_exponent)) return kAnything;
  return grown - exact + after_steps(std::ssize(terms) - 1, grown, dtype);
}

double reduction_error(Reduction reduction, llvm::ArrayRef<Term> terms, DType dtype) {
  if (is_exact(dtype)) return 0;
  if (reduction == Reduction::prod) return product_error(terms, dtype) + kComputed;
  if (reduction == Reduction::sum || reduction == Reduction::mean)
    return sum_error(terms, dtype, reduction == Reduction::mean) + kComputed;
  return std::ranges::max(terms, {}, &Term::error).error + kComputed;
}

/// When several computed values are written to one element, any may win, each with its own error. In the reference the
/// last write wins.
double spread_of(llvm::ArrayRef<Term> terms, DType dtype) {
  double spread = kComputed;
  for (const Term& term : terms) {
    const double distance = std::abs(load<Complex>(term.value, dtype) - load<Complex>(terms.back().value, dtype));
    if (term.error < 0 || std::isnan(distance)) return kAnything;
    spread = std::max(spread, distance + term.error);
  }
  return spread;
}

}  // namespace

void ErrorTracker::track_writes(const Call& call) {
  const bool is_put = &call.op == &aten().index_put_;
  const Tensor& self = call.args[0].tensor();
  const Tensor& source = call.args[is_put ? 2 : 3].tensor();
  const DType dtype = self.dtype();
  if (same(source.numel(), 0) || (!is_put && same(call.args[2].tensor().numel(), 0))) return;

  // Reading with the same indices from a tensor of offsets tells where each value goes.
  const Tensor offsets = arange(plain_, self.offset() + max(self.span(), 0), DType::int64)
                             .view(self.shape(), self.strides(), self.offset());
  const Tensor places = at_least_1d(plain_, is_put ? index(plain_, offsets, call.arg<Tensors>(1))
                                                   : plain_("gather", {offsets, call.args[1], call.args[2]}));
  const bool replaces = is_put && !call.arg<bool>(3);
  const bool includes_self = is_put ? !replaces : call.arg<bool>(5);
  const Tensor slots = errors_of(self.view({1}, {1}, 0));
  const auto error_of = [&](int64_t offset) -> double& {
    return slots.data_as<double>()[offset * slots.stride(0).value()];
  };

  llvm::MapVector<int64_t, llvm::SmallVector<Term, 2>> arrivals;
  const Elements place(places);
  const Elements values(source);
  const Elements value_errors(errors_of(source));
  for_each_position(places.shape(), [&](Position at) {
    const auto offset = place.get<int64_t>(at);
    auto& terms = arrivals[offset];
    if (terms.empty() && includes_self)
      terms.push_back({self.storage()->data.get() + offset * size_of(dtype), std::max(error_of(offset), 0.0)});
    terms.push_back({values.at(at), value_errors.get<double>(at)});
  });

  for (const auto& [offset, terms] : arrivals) {
    if (!replaces) {
      const Reduction reduction = is_put ? Reduction::sum : parse_reduction(call.arg<std::string_view>(4));
      error_of(offset) = reduction_error(reduction, terms, dtype);
    } else if (terms.size() == 1) {
      error_of(offset) = terms.front().error;
    } else if (llvm::any_of(terms, [](const Term& term) { return term.error != 0; })) {
      error_of(offset) = spread_of(terms, dtype);
    } else {
      auto& rivals = contenders.emplace_back(terms.size());
      for (size_t i = 0; i < terms.size(); ++i) std::memcpy(rivals[i].data(), terms[i].value, size_of(dtype));
      error_of(offset) = -static_cast<double>(contenders.size());
    }
  }
}

}  // namespace primref
