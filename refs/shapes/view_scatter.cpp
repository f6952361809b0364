// Functional writes through a view: copy self, take the view of the copy, and write `src` to it.
#include "families.h"

namespace primref {
namespace {

/// The view's arguments are those of the scatter, without `src`.
Args view_args(const Call& call, const Tensor& base) {
  Args args = call.args;
  args.erase(args.begin());
  args.front() = base;
  return args;
}

void add_view_scatter(Registry& ops, std::string_view view_name, std::string_view parameters) {
  const Op& view = ops.at(view_name);
  const auto meta = [&view](Call& call, Checker& m, const Tensor& self, const Tensor& src) {
    Tensor result = same_window_result(self);
    const Call window(call.builder, view, view_args(call, result));
    for (const Deferred& check : window.checks.deferred()) m.require(check.condition, "{}", check.message);
    const Tensor& target = window.results.front().tensor();
    m.require(equal_sizes(src.shape(), target.shape()), "src {} must have the shape of the view, {}", src,
              target.shape());
    require_unexpanded(target);
    return result;
  };
  const auto rule = [&view](Call& call, Builder& b, const Result& planned, const Tensor& self, const Tensor& src) {
    Tensor result = copy_as(b, self, planned);
    copy_(b, b.call(view, view_args(call, result)).front().tensor(), src);
    return result;
  };
  ops.add({
      .signature = fmt::format("{}_scatter(Tensor self, Tensor src, {}) -> Tensor", view.signature.base, parameters),
      .doc = fmt::format("A copy of self with `src` written through `{}`.", view.signature.base),
      .meta = meta,
      .rule = rule,
      .kind = OpKind::move,
      .writes_through_view = &view,
      .uses_addresses = view.uses_addresses,
      .works_along_dim = view.works_along_dim,
  });
}

}  // namespace

void define_view_scatter(Registry& ops) {
  add_view_scatter(ops, "slice.Tensor", "int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1");
  add_view_scatter(ops, "select.int", "int dim, SymInt index");
  add_view_scatter(ops, "diagonal", "int offset=0, int dim1=0, int dim2=1");
  add_view_scatter(ops, "as_strided", "SymInt[] size, SymInt[] stride, SymInt? storage_offset=None");
}

}  // namespace primref
