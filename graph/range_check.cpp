#include <primref/core/elements.h>
#include <primref/graph/range_check.h>

namespace primref {

RangeCheck RangeCheck::of(const Op& op, const IndexRange& range) {
  const std::string part = range.dim ? fmt::format("dim {}", *range.dim) : "the elements";
  return {
      .op = op.signature.base,
      .argument = fmt::format("{}{}", op.indices.name, range.entry ? fmt::format("[{}]", *range.entry) : ""),
      .index = range.index,
      .low = range.low,
      .high = range.high,
      .subject = fmt::format("{} of {} {}", part, op.signature.parameters.front().name, range.indexed),
      .kind = op.indices.range_error,
  };
}

std::optional<Error> RangeCheck::first_failure(const Tensor& host_index) const {
  std::optional<Error> failure;
  const Elements elements(host_index);
  for_each_position(host_index.shape(), [&](Position position) {
    const auto value = elements.get<int64_t>(position);
    if (failure || (value >= low.value() && value < high.value())) return;
    const std::string place = position.empty() ? "" : "[" + joined(position) + "]";
    failure.emplace(kind,
                    fmt::format("{}{} is {}, outside [{}, {}) for {}", argument, place, value, low, high, subject));
  });
  return failure;
}

}  // namespace primref
