#include <primref/meta/graph_builder.h>
#include <primref/prims/prims.h>
#include <primref/prims/rewrite.h>

namespace primref {
namespace {

/// The argument whose memory the tensor shares, if any.
std::optional<std::string_view> aliased_argument(const Call& call, const Tensor& tensor) {
  std::optional<std::string_view> name;
  for (size_t i = 0; i < call.args.size() && !name; ++i) {
    call.args[i].for_each_tensor([&](const Tensor& arg) {
      if (arg.shares_storage(tensor)) name = call.op.signature.parameters[i].name;
    });
  }
  return name;
}

template <class... Parts>
[[noreturn]] void reject(const Call& call, fmt::format_string<const Parts&...> what, const Parts&... parts) {
  fail(ErrorKind::defect, "the rule for {} gives {}", call.op.name(), fmt::format(what, parts...));
}

Tensor conform(Call& call, const Tensor& plan, const Tensor& actual) {
  const Tensor planned = with_sizes_of(plan, actual, call.checks.unknown_sizes());
  const auto expected = aliased_argument(call, planned);
  const auto found = aliased_argument(call, actual);
  if (expected != found) {
    const auto phrase = [](auto name) { return name ? fmt::format("a view of {}", *name) : "a new tensor"; };
    reject(call, "{} where {} is expected", phrase(found), phrase(expected));
  }
  const bool is_laid_out = has_strides(actual, planned.strides());
  if (!expected && !is_laid_out) return copy_as(call.builder, actual, planned);
  // The stride of a dim of size 1 moves nothing, but tells later ops whether the channels come last.
  if (!expected) return actual.has_data() ? actual.view(actual.shape(), planned.strides(), actual.offset()) : actual;
  const Condition is_in_place = actual.offset() == planned.offset() || actual.numel() == 0;
  if ((!is_laid_out && actual.is_concrete()) || !possibly(is_in_place)) {
    reject(call, "strides {} at offset {} where strides {} at offset {} are expected", actual.strides(),
           actual.offset(), planned.strides(), planned.offset());
  }
  return actual;
}

}  // namespace

Tensor with_sizes_of(const Tensor& planned, const Tensor& actual, Sizes unknown) {
  if (unknown.empty()) return planned;
  const auto resolve = [&](const Size& symbol) {
    const bool is_unknown = llvm::any_of(unknown, [&](const Size& size) { return same(size, symbol); });
    for (int64_t dim = 0; is_unknown && dim < planned.rank(); ++dim) {
      if (same(planned.size(dim), symbol)) return actual.size(dim);
    }
    return symbol;
  };
  Shape strides;
  for (const Size& stride : planned.strides()) strides.push_back(stride.substitute(resolve));
  return planned.view(actual.shape(), strides, planned.offset());
}

void separate_inputs(Call& call) {
  if (!call.op.mutates() || call.op.form != Op::Form::defined) return;
  const Tensor target = call.args.front().tensor();
  for (Value& arg : llvm::drop_begin(call.args)) {
    bool overlaps = false;
    arg.for_each_tensor([&](const Tensor& input) { overlaps = overlaps || may_overlap(target, input); });
    if (!overlaps) continue;
    arg = arg.map([&](const Tensor& input) { return may_overlap(target, input) ? clone(call.builder, input) : input; },
                  [](const Size& symbol) { return symbol; });
  }
}

Results apply_rule(Call& call, const Stage& rule) {
  const Results planned = call.results;
  separate_inputs(call);
  rule(call);
  Results results = std::move(call.results);
  // With a size that depends on data, only the rule of an out= form knows whether `out` had to be resized.
  if (call.op.form == Op::Form::out && &rule == &call.op.rule) return results;
  if (results.size() != planned.size()) reject(call, "{}, not {}", counted(results.size(), "result"), planned.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (const auto difference = type_difference(planned[i], results[i])) reject(call, "{}", *difference);
    if (const auto* tensor = results[i].get_if<Tensor>()) results[i] = conform(call, planned[i].tensor(), *tensor);
  }
  return results;
}

}  // namespace primref
