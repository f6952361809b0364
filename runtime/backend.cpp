#include <primref/core/elements.h>
#include <primref/refs/refs.h>
#include <primref/runtime/backend.h>
#include <primref/runtime/plan.h>

namespace primref {
namespace {

Tensor on(Storage storage, const Tensor& layout) {
  return {layout.dtype(), layout.shape(), layout.strides(), layout.offset(),
          std::make_shared<Storage>(std::move(storage))};
}

}  // namespace

const Kernel* Backend::kernel_for(const Call& call) const {
  const auto found = kernels_.find(&call.op);
  if (found == kernels_.end()) return nullptr;
  return found->second.accepts == nullptr || found->second.accepts(call) ? &found->second : nullptr;
}

void Backend::add_kernel(std::string_view name, Kernel kernel) {
  const Op& op = builtin_ops().at(name);
  if (kernel.run.arity() > op.signature.parameters.size())
    fail(ErrorKind::defect, "the kernel of {} takes more arguments than its signature has", op.name());
  if (!kernels_.try_emplace(&op, std::move(kernel)).second) fail(ErrorKind::defect, "{} has two kernels", op.name());
}

bool Backend::in_range(const Tensor& index, int64_t low, int64_t high) {
  return !RangeCheck{.low = low, .high = high}.first_failure(to_host(index));
}

std::unique_ptr<Plan> Backend::plan(const PlanRequest& /*request*/) {
  fail(ErrorKind::unsupported, "the {} backend plans no graphs", name_);
}

const Tensor& Backend::allocate_for(const Tensor& planned) {
  *planned.storage() = allocate(planned.bytes_needed());
  return planned;
}

Tensor Backend::to_host(const Tensor& tensor) {
  return tensor.storage()->device == Device{} ? tensor : on(download(*tensor.storage()), tensor);
}

Tensor Backend::from_host(const Tensor& tensor) {
  return tensor.storage()->device == device_ ? tensor : on(upload(*tensor.storage()), tensor);
}

void Backend::check_ranges(const Call& call) {
  for (const IndexRange& range : call.checks.ranges()) {
    if (!surely(range.applies) || in_range(range.index, range.low.value(), range.high.value())) continue;
    if (const auto failure = RangeCheck::of(call.op, range).first_failure(to_host(range.index))) throw Error(*failure);
  }
}

Backend& reference_backend() {
  static Backend reference("reference");
  return reference;
}

}  // namespace primref
