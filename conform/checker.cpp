#include <primref/conform/checker.h>
#include <primref/conform/compare.h>
#include <primref/core/elements.h>
#include <primref/meta/overlap.h>
#include <primref/prims/rewrite.h>

#include <cstring>

namespace primref {
namespace {

using Problem = std::optional<std::string>;

Storage copy_of(const Storage& storage) {
  Storage copy = Storage::on_host(storage.bytes);
  std::memcpy(copy.data.get(), storage.data.get(), storage.bytes);
  return copy;
}

/// Without data, a size may be a symbol whose range holds the expected value.
Tensor at_expected_sizes(const Tensor& actual, const Tensor& expected) {
  if (actual.rank() != expected.rank()) return actual;
  Shape unknown;
  for (int64_t dim = 0; dim < actual.rank(); ++dim) {
    if (!possibly(actual.size(dim) == expected.size(dim))) return actual;
    if (!actual.size(dim).is_concrete()) unknown.push_back(actual.size(dim));
  }
  return with_sizes_of(actual, expected, unknown);
}

Problem compare_aliasing(const ExpectedOutput& expected, const Tensor& actual, const Invocation& call) {
  const auto shares = [&](const Tensor& argument) {
    return actual.has_data() ? may_overlap(actual, argument) : actual.shares_storage(argument);
  };
  if (expected.alias_of.empty())
    return llvm::any_of(call.tensors(), shares) ? Problem("it shares memory with an argument") : std::nullopt;
  const Tensor& base = call.argument(expected.alias_of).tensor();
  // An `out` that had to be resized is a new value.
  const bool is_resized = expected.alias_of == "out" && !same(base.shape(), actual.shape());
  if (is_resized || shares(base)) return std::nullopt;
  return fmt::format("it does not share memory with argument {}", expected.alias_of);
}

Problem compare_output(const Case& test, const ExpectedOutput& expected, const Value& result, const Invocation& call) {
  const Tensor& values = expected.values;
  if (const auto* number = result.get_if<Scalar>()) {
    return number->is_concrete() ? difference(values, make_tensor(values.dtype(), {}, *number)) : std::nullopt;
  }
  const Tensor actual = at_expected_sizes(result.tensor(), values);
  if (actual.has_data() || actual.dtype() != values.dtype() || !same(actual.shape(), values.shape())) {
    if (Problem problem = difference(values, actual, {test.rtol, test.atol})) return problem;
  }
  if (same(values.numel(), 0)) return std::nullopt;
  if (!has_strides(actual, expected.strides))
    return fmt::format("its strides are {}, where {} are expected", actual.strides(), expected.strides);
  return compare_aliasing(expected, actual, call);
}

/// Every byte of the arguments' storages must be as it was, but for the elements that a mutating op has returned.
Problem find_stray_write(const Case& test, const Invocation& call, const Results& results) {
  const Tensors before = test.call.tensors();
  const Tensors after = call.tensors();
  const bool mutates = call.op == "setitem" || llvm::StringRef(call.op).contains("_.") ||
                       (!test.outputs.empty() && test.outputs[0].alias_of == "out");
  for (size_t i = 0; i < before.size(); ++i) {
    if (!after[i].has_data()) continue;
    const Storage& original = *before[i].storage();
    const Storage now = copy_of(*after[i].storage());
    const auto* written = mutates && !results.empty() ? results[0].get_if<Tensor>() : nullptr;
    if (written != nullptr &&
        may_overlap(*written, after[i].view({original.bytes / size_of(after[i].dtype())}, {1}, 0))) {
      const Elements elements(*written);
      for_each_position(written->shape(), [&](Position at) {
        const ptrdiff_t place = elements.at(at) - after[i].storage()->data.get();
        std::memcpy(now.data.get() + place, original.data.get() + place, size_of(written->dtype()));
      });
    }
    if (std::memcmp(now.data.get(), original.data.get(), original.bytes) != 0)
      return fmt::format("the argument {} was changed", before[i]);
  }
  return std::nullopt;
}

Problem judge(const Case& test, const Invocation& call, const Results& results) {
  if (!test.error.empty()) {
    const bool has_data = llvm::any_of(call.tensors(), [](const Tensor& tensor) { return tensor.has_data(); });
    return test.needs_data && !has_data ? std::nullopt
                                        : Problem(fmt::format("accepted, where PyTorch raises {}", test.error));
  }
  if (results.size() < test.outputs.size())
    return fmt::format("{}, where {} are expected", counted(results.size(), "result"), test.outputs.size());
  for (size_t i = 0; i < test.outputs.size(); ++i) {
    if (const Problem problem = compare_output(test, test.outputs[i], results[i], call))
      return fmt::format("result {}: {}", i, *problem);
  }
  return find_stray_write(test, call, results);
}

}  // namespace

Verdict check_case(const Case& test, const Subject& subject) {
  const Invocation call = test.call.on_storages(copy_of);
  Problem problem;
  try {
    problem = judge(test, call, subject(call));
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::unsupported) return {Verdict::Status::skipped, error.what()};
    const bool is_expected = error.is_refusal() && !test.error.empty();
    problem = is_expected ? find_stray_write(test, call, {}) : fmt::format("refused: {}", error.what());
  }
  return problem ? Verdict{Verdict::Status::failed, *problem} : Verdict();
}

}  // namespace primref
