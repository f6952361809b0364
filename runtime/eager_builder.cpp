#include <llvm/Support/SaveAndRestore.h>
#include <primref/graph/effects.h>
#include <primref/internal/named_ops.h>
#include <primref/meta/overlap.h>
#include <primref/prims/rewrite.h>
#include <primref/runtime/eager_builder.h>

#include "program.h"

namespace primref {

EagerBuilder::EagerBuilder(Backend& backend) : EagerBuilder(backend, builtin_ops()) {}
EagerBuilder::EagerBuilder(Backend& backend, const Registry& ops) : Builder(ops), backend_(backend) {}

Results EagerBuilder::call(const Op& op, Args args) {
  // An error names the op that the user called, and not an op within its rule.
  if (is_nested_) return compute(op, std::move(args));
  return within(op.signature.base, [&] { return compute(op, std::move(args)); });
}

Results EagerBuilder::call_region(const Graph& region, const Args& inputs, size_t owned) {
  Programs once;
  std::unique_ptr<Program>& program = (regions_ != nullptr ? *regions_ : once)[&region];
  if (!program) program = std::make_unique<Program>(region, true);
  return program->run(inputs, {backend_, ops(), {}, fusion, {}, false}, nullptr, owned);
}

Results EagerBuilder::call_donating(const Op& op, Args args) {
  const llvm::SaveAndRestore<Tensor> donation(donated_, args.front().tensor());
  return call(op, std::move(args));
}

void EagerBuilder::check_operands(const Call& call) const {
  for (size_t i = 0; i < call.args.size(); ++i) {
    const std::string& name = call.op.signature.parameters[i].name;
    call.args[i].for_each_symbol(
        [&](const Size& symbol) { fail(ErrorKind::value, "{} uses the symbol {}, which has no value", name, symbol); });
    call.args[i].for_each_tensor([&](const Tensor& tensor) {
      if (!tensor.has_data()) fail(ErrorKind::value, "{} {} has no data", name, tensor);
      if (tensor.storage()->device != backend_.device())
        fail("{} {} is not on the device of the {} backend", name, tensor, backend_.name());
      const auto is_it = [&](const Tensor& written) { return written.id() == tensor.id(); };
      if (tensor.storage()->read_only && llvm::any_of(effects_of(call.op, call.args).writes, is_it))
        fail(ErrorKind::value, "{} {} is read-only", name, tensor);
    });
  }
}

/// The rule of an in-place form computes a new tensor and copies it back. A backend that runs chains has elementwise
/// kernels that can overwrite an operand, which saves the allocation and the copy. Returns false if the call must go to
/// its rule.
bool EagerBuilder::write_in_place(const Call& call) {
  const Op& functional = *call.op.twin;
  if (functional.kind != OpKind::elementwise || !backend_.runs_chains() || !backend_.has_kernel(functional))
    return false;
  const Tensor& self = call.args.front().tensor();
  bool is_safe = !call.checks.may_refuse() && dense_order(self).has_value();
  for (const Value& arg : llvm::drop_begin(call.args))
    arg.for_each_tensor([&](const Tensor& operand) { is_safe = is_safe && !may_overlap(self, operand); });
  if (!is_safe) return false;
  Call direct(call.builder, functional, call.args);
  const Kernel* kernel = backend_.kernel_for(direct);
  if (kernel == nullptr || direct.results.front().tensor().dtype() != self.dtype()) return false;
  direct.results = {self};
  run_kernel(direct, kernel);
  return true;
}

bool EagerBuilder::run_fused(Call& call) { return backend_.may_fuse(call, fusion) && backend_.run_fused(call, fusion); }

void EagerBuilder::check_ranges(const Call& call) { backend_.check_ranges(call); }

void EagerBuilder::run_kernel(Call& call, const Kernel* kernel) {
  if (!call.op.regions.empty()) {
    Programs programs;
    const llvm::SaveAndRestore<Programs*> prepared(regions_, &programs);
    // The op's regions allocate the results and run on this backend, so the plain loop works for any device.
    call.op.loop(call);
  } else if (kernel != nullptr) {
    kernel->run(call);
  } else if (call.op.loop) {
    backend_.run_plain_loop(call);
  }
}

Results EagerBuilder::compute(const Op& op, Args args) {
  // A composite's meta rule is a dry run of its rule. Only an op that writes needs the dry run, to refuse before the
  // first write.
  const bool is_unplanned = op.form == Op::Form::composite && op.signature.writes.empty() && op.also_writes.empty() &&
                            !backend_.has_kernel(op);
  if (is_unplanned) op.signature.complete(args, op.takes_numbers);
  Call call = is_unplanned ? Call(*this, op, std::move(args), Results()) : Call(*this, op, std::move(args));
  if (!is_nested_) check_operands(call);
  const llvm::SaveAndRestore<bool> nested(is_nested_, true);
  if (op.rule && fusion.is_on && run_fused(call)) return std::move(call.results);
  if (is_unplanned) {
    op.rule(call);
    return std::move(call.results);
  }
  if (op.form == Op::Form::in_place && write_in_place(call)) return std::move(call.results);
  const Kernel* kernel = backend_.kernel_for(call);
  const bool by_rule = kernel == nullptr && op.rule;
  const bool must_check = by_rule ? owns_range_checks(op) : kernel == nullptr || !kernel->checks_ranges;
  if (must_check && !indices_in_range_) check_ranges(call);
  if (by_rule) {
    const llvm::SaveAndRestore<bool> in_range(
        indices_in_range_, indices_in_range_ || (rule_keeps_indices_in_range(op) && backend_.trusts_rules()));
    return apply_rule(call, op.rule);
  }

  if (!op.regions.empty()) {
    run_kernel(call, nullptr);
    return std::move(call.results);
  }
  if (donated_ && &op == &aten().clone && call.args[0].tensor().id() == donated_.id()) {
    const Tensor& copy = call.results[0].tensor();
    if (has_strides(donated_, copy.strides()) && same(donated_.offset(), 0)) {
      *copy.storage() = *std::exchange(donated_, {}).storage();
      return std::move(call.results);
    }
  }
  separate_inputs(call);
  for (const Value& result : call.results) {
    const auto* tensor = result.get_if<Tensor>();
    if (tensor != nullptr && !tensor->has_data() && tensor->is_concrete()) backend_.allocate_for(*tensor);
  }
  run_kernel(call, kernel);
  return std::move(call.results);
}

}  // namespace primref
