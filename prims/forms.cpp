#include <primref/prims/elementwise.h>

namespace primref {
namespace {

/// The op under another name, with the parameter at `written` as the one that it writes to.
Op renamed(const Op& op, Op::Form form, std::string_view base, std::string_view overload,
           std::vector<Parameter> parameters, std::optional<size_t> written) {
  if (op.signature.written) parameters[*op.signature.written].spelling = "Tensor";
  if (written) parameters[*written].spelling = "Tensor(a!)";
  Signature draft;
  draft.name_space = op.signature.name_space;
  draft.base = base;
  draft.overload = overload;
  draft.parameters = std::move(parameters);
  draft.returns = written ? "Tensor(a!)" : "Tensor";
  // All that the definition declares about the values holds for each of its forms.
  Op made = op;
  made.signature = describe(draft);
  made.form = form;
  made.meta = made.loop = made.rule = {};
  made.aliasing = Aliasing::as_schema;
  return made;
}

void require_overlaps(Call& call, const Tensor& target, Overlap with_self, Overlap with_others) {
  for (size_t i = 0; i < call.args.size(); ++i) {
    if (i == call.op.signature.written) continue;
    call.args[i].for_each_tensor([&](const Tensor& input) {
      require_overlap(call.checks, i == 0 ? with_self : with_others, target, call.op.signature.parameters[i].name,
                      input);
    });
  }
}

/// Where sizes leave it open, only an `out` that is surely empty is resized; any other has to fit at run time.
bool must_resize(const Tensor& out, const Tensor& result) {
  const Condition fits = equal_sizes(out.shape(), result.shape());
  return !possibly(fits) || (!surely(fits) && same(out.numel(), 0));
}

Tensor resized(const Call& call, const OutPolicy& policy, const Tensor& result) {
  if (policy.resizes_like)
    return elementwise_result(result.dtype(), result.shape(), {call.arg<Tensor>(*policy.resizes_like)});
  return policy.resizes_to_contiguous ? contiguous_result(result) : result;
}

/// As in PyTorch, a resized `out` starts where it started. If it outgrows its own elements, it is a new tensor.
Tensor plan_resized(Call& call, const OutPolicy& policy, const Tensor& out, const Tensor& layout) {
  const auto strict = [](Overlap allowed) { return allowed == Overlap::identical ? Overlap::refused : allowed; };
  require_overlaps(call, out, strict(policy.with_self), strict(policy.with_others));
  if (!layout.is_concrete()) return layout;
  const Tensor window = out.view(layout.shape(), layout.strides(), out.offset());
  require_overlaps(call, window, policy.with_self, policy.with_others);
  const bool has_room = dense_order(out) && dense_order(layout) && surely(layout.numel() <= out.numel());
  return has_room && !same(layout.numel(), 0) ? window : layout;
}

/// The leading elements of `out`'s memory, in the layout of `window`.
Tensor leading_window(Builder& b, const Tensor& out, const Tensor& window) {
  const Tensor memory = flatten(b, permute(b, out, *dense_order(out)));
  const Ints order = *dense_order(window);
  Shape shape;
  for (const int64_t dim : order) shape.push_back(window.size(dim));
  return permute(b, view(b, slice(b, memory, 0, 0, window.numel()), shape), inverse_permutation(order));
}

Op out_form(const Op& functional, std::string_view overload, OutPolicy policy, bool casts) {
  std::vector<Parameter> parameters = functional.signature.parameters;
  parameters.push_back({.name = "out", .is_keyword_only = true});
  Op op = renamed(functional, Op::Form::out, functional.signature.base, overload, parameters, parameters.size() - 1);
  op.twin = &functional;
  op.meta = [&functional, policy, casts](Call& call) {
    const Tensor out = call.args.back().tensor();
    call.args.pop_back();
    functional.meta(call);
    call.args.emplace_back(out);
    const Tensor exact = call.results.front().tensor();
    if (!casts) require_same_dtype(exact, "out", out);
    if (!can_cast(exact.dtype(), out.dtype())) fail("the result {} cannot be written to out {}", exact, out);
    const Tensor result = casts ? Tensor::fresh(out.dtype(), exact.shape(), exact.strides()) : exact;
    if (must_resize(out, result)) return plan_resized(call, policy, out, resized(call, policy, result));
    require_unexpanded(out);
    require_overlaps(call, out, policy.with_self, policy.with_others);
    return out;
  };
  op.rule = [&functional, policy](Call& call) {
    Builder& b = call.builder;
    const Tensor& out = call.args.back().tensor();
    Tensor result = b.call(functional, {call.args.begin(), call.args.end() - 1}).front().tensor();
    const Tensor planned = call.results.front().tensor();
    if (planned.shares_storage(out) && !same(planned.shape(), out.shape())) {
      Tensor window = leading_window(b, out, planned);
      copy_(b, window, result);
      return window;
    }
    if (must_resize(out, result)) {
      result = cast(b, result, out.dtype());
      const Tensor layout = resized(call, policy, result);
      return has_strides(result, layout.strides()) ? result : copy_as(b, result, layout);
    }
    require(b, equal_sizes(out.shape(), result.shape()), "out {} must have the shape of the result", out);
    copy_(b, out, result);
    return out;
  };
  return op;
}

/// Plans each call of a rule, and neither computes nor records it.
class PlanningBuilder : public Builder {
 public:
  explicit PlanningBuilder(Call& outer) : Builder(outer.builder.ops()), outer_(outer.checks) {
    asserted.build_on(outer.builder.asserted);
  }

  Results call(const Op& op, Args args) override {
    const auto symbol = [&](Interval range) { return outer_.unknown_size(range); };
    Call inner(*this, op, std::move(args), symbol);
    const Checker& checks = inner.checks;
    if (checks.may_refuse()) outer_.may_refuse_data();
    if (checks.sums_duplicates()) outer_.will_sum_duplicates();
    note_assertion(op, inner.args);
    return std::move(inner.results);
  }

 private:
  Checker& outer_;
};

}  // namespace

Op& add_composite(Registry& ops, Op op) {
  op.form = Op::Form::composite;
  op.meta = [rule = op.rule](Call& call) {
    PlanningBuilder planner(call);
    Call inner(planner, call.op, call.args, Results());
    rule(inner);
    return std::move(inner.results);
  };
  return ops.add(std::move(op));
}

Tensor contiguous_result(const Tensor& self) { return Tensor::fresh(self.dtype(), self.shape()); }

Tensor preserving_result(const Tensor& self) { return Tensor::fresh(self.dtype(), self.shape(), strides_like(self)); }

Tensor same_window_result(const Tensor& self) {
  if (is_expanded(self)) return preserving_result(self);
  return {self.dtype(), self.shape(), self.strides(), self.offset(), std::make_shared<Storage>()};
}

Op& add_functional_form(Registry& ops, Op& in_place, Stage layout) {
  Op op = renamed(in_place, Op::Form::functional, in_place.family(), in_place.signature.overload,
                  in_place.signature.parameters, std::nullopt);
  op.twin = &in_place;
  op.meta = [&in_place, layout = std::move(layout)](Call& call) {
    layout(call);
    Value self = std::exchange(call.args.front(), call.results.front());
    in_place.meta(call);
    call.args.front() = std::move(self);
  };
  op.rule = [&in_place](Call& call, const Result& result, const Tensor& self) {
    Args args = call.args;
    args.front() = copy_as(call.builder, self, result);
    return call.builder.call(in_place, std::move(args));
  };
  Op& added = ops.add(std::move(op));
  in_place.twin = &added;
  return added;
}

const Op& add_in_place_form(Registry& ops, const Op& functional, std::optional<std::string_view> overload) {
  const Signature& signature = functional.signature;
  const std::string base = signature.base.starts_with("__") ? "__i" + signature.base.substr(2) : signature.base + "_";
  Op op = renamed(functional, Op::Form::in_place, base, overload.value_or(signature.overload), signature.parameters, 0);
  op.twin = &functional;
  op.meta = [&functional](Call& call, const Tensor& self) {
    functional.meta(call);
    const Tensor result = call.results.pop_back_val().tensor();
    call.checks.require(equal_sizes(result.shape(), self.shape()) && can_cast(result.dtype(), self.dtype()),
                        "the result {} cannot be written to self {}", result, self);
    require_unexpanded(self);
    require_overlaps(call, self, Overlap::identical, Overlap::identical);
  };
  op.rule = [&functional](Call& call, const Tensor& self) {
    copy_(call.builder, self, call.builder.call(functional, call.args).front().tensor());
  };
  return ops.add(std::move(op));
}

const Op& add_out_form(Registry& ops, const Op& functional, std::string_view overload, OutPolicy policy) {
  return ops.add(out_form(functional, overload, policy, false));
}

const Op& add_elementwise_out_form(Registry& ops, const Op& functional, std::string_view overload) {
  return ops.add(out_form(functional, overload, kOutMayBeOperand, true));
}

void add_with_forms(Registry& ops, Op op, std::string_view out_overload, OutCasts casts) {
  const Op& functional = ops.add(std::move(op));
  add_in_place_form(ops, functional);
  ops.add(out_form(functional, out_overload, kOutMayBeOperand, casts == OutCasts::yes));
}

}  // namespace primref
