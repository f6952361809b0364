// The ops that take, replace or join ranges of one dim.
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include "records.h"

namespace primref {
namespace {

/// The positions that a slice takes.
struct Span {
  Span(ExplicitBuilder& b, const Call& call) : dim(wrap_dim(call.arg<int64_t>("dim"), call.self())) {
    const Tensor whole = Tensor::fresh(call.self().dtype(), call.self().size(dim));
    const Call line(b, aten().slice, {whole, 0, call.named("start"), call.named("end"), call.named("step")});
    start = line.result().offset();
    count = line.result().numel();
    step = surely(count <= 1) ? 1 : call.arg<Size>("step");
    end = start + (same(step, 1) ? count : max((count - 1) * step + 1, 0));
  }

  int64_t dim;
  Size start;
  Size count;
  Size step;
  Size end;
};

Results restate_slice(ExplicitBuilder& b, const Call& call) {
  const Tensor& self = call.self();
  const Span span(b, call);
  if (same(span.count, self.size(span.dim))) return {self};
  return {view(b, b.emit_one(call.op, {self, span.dim, span.start, span.end, span.step}), call.result().shape())};
}

Size from_front(const Size& position, const Size& size) { return choose(position < 0, position + size, position); }

Results restate_select(ExplicitBuilder& b, const Call& call) {
  const Tensor& self = call.self();
  const int64_t dim = wrap_dim(call.arg<int64_t>("dim"), self);
  const Size start = from_front(call.arg<Size>("index"), self.size(dim));
  const Tensor row = same(self.size(dim), 1) ? self : b.emit_one(aten().slice, {self, dim, start, start + 1, 1});
  return {view(b, row, call.result().shape())};
}

Results restate_slice_scatter(ExplicitBuilder& b, const Call& call) {
  const Tensor& self = call.self();
  const Span span(b, call);
  if (same(span.count, 0)) return {self};
  const Tensor source =
      view(b, cast(b, call.arg<Tensor>("src"), self.dtype()), with_size(self.shape(), span.dim, span.count));
  if (same(span.count, self.size(span.dim))) return {source};
  if (same(span.step, 1))
    return b.emit(call.op, {is_expanded(self) ? b.packed(self) : self, source, span.dim, span.start, span.end, 1});
  const Tensor steps = arange(b, span.count, b.position_dtype(self.size(span.dim)));
  return b.call(aten().index_put, {self, only_at(span.dim, add(b, mul(b, steps, span.step), span.start)), source});
}

Results restate_select_scatter(ExplicitBuilder& b, const Call& call) {
  const Tensor& self = call.self();
  const int64_t dim = wrap_dim(call.arg<int64_t>("dim"), self);
  const Size start = from_front(call.arg<Size>("index"), self.size(dim));
  const Tensor source = view(b, call.arg<Tensor>("src"), with_size(self.shape(), dim, 1));
  return b.call(aten().slice_scatter, {self, source, dim, start, start + 1});
}

Results restate_cat(ExplicitBuilder& b, const Call& call) {
  const Tensor& result = call.result();
  const int64_t dim = wrap_dim(call.arg<int64_t>("dim"), result);
  Tensors parts;
  for (const Tensor& part : call.arg<Tensors>("tensors")) {
    if (!same(part.numel(), 0))
      parts.push_back(view(b, cast(b, part, result.dtype()), with_size(result.shape(), dim, part.size(dim))));
  }
  return {view(b, parts.size() == 1 ? parts.front() : b.emit_one(call.op, {parts, dim}), result.shape())};
}

Flaw flaw_in_slice(const Node& node, const Target& /*target*/) {
  if (node.op->writes_through_view != nullptr && !same(node.arg<Size>("step"), 1)) return "it has a step";
  const auto end = node.arg<Size>("end");
  return possibly(node.arg<Size>("start") <= end && end <= node.self().size(node.arg<int64_t>("dim")))
             ? ""
             : "its ends are not clamped";
}

Flaw flaw_in_cat(const Node& node, const Target& /*target*/) {
  const auto is_promoted = [&](const Tensor& part) { return part.dtype() != node.result().dtype(); };
  return llvm::any_of(node.arg<Tensors>("tensors"), is_promoted) ? "a part is promoted" : "";
}

Results pad_slice(Padded& p) {
  PaddingBuilder& b = p.b;
  const int64_t dim = p.dim();
  const Size length = p.operand().size(dim);
  const Size step = p.size("step");
  b.limit(p.result().size(dim), step.is_concrete() ? floor_div(length + step - 1, step) : length);
  if (!b.depends_on_data(p.size("start")) && !b.depends_on_data(step))
    return {b("slice.Tensor", {p.operand(), dim, p.size("start"), {}, step})};
  const Tensor steps = b.positions(b.padded(p.result().size(dim)));
  return {b.taken(p.operand(), dim,
                  add(b, same(step, 1) ? steps : mul(b, steps, b.value_of(step)), b.value_of(p.size("start"))))};
}

Results pad_slice_scatter(Padded& p) {
  PaddingBuilder& b = p.b;
  const int64_t dim = p.dim();
  const Tensor source = p.operand(1);
  const Tensor at = maximum(b, add(b, b.positions(source.size(dim)), b.value_of(p.size("start"))), 0);
  const auto put = [&](const Tensor& self, const Tensor& positions) {
    return b("index_put", {self, only_at(dim, minimum(b, positions, self.size(dim) - 1)), source});
  };
  if (!b.depends_on_data(p.true_shape(1)[dim]) && surely(p.operand().size(dim) > 0)) return {put(p.operand(), at)};
  return {p.with_spare_row(dim, [&](const Tensor& self, const Size& spare) {
    return put(self, b.masked(at, p.true_shape(1)[dim], {0}, spare));
  })};
}

Results pad_cat(Padded& p) {
  PaddingBuilder& b = p.b;
  const int64_t dim = p.dim();
  const Tensor joined = p.run().front().tensor();
  b.limit(p.result().size(dim), joined.size(dim));
  // Each true position moves up by the padding of the parts that end before it.
  Tensor true_positions;
  Tensor positions;
  Size end = 0;
  const auto parts = p.node.arg<Tensors>("tensors");
  for (const Tensor& part : llvm::ArrayRef<Tensor>(parts).drop_back()) {
    const Size length = part.size(dim);
    end += length;
    if (!b.depends_on_data(length)) continue;
    if (!positions) positions = true_positions = b.positions(b.padded(p.result().size(dim)));
    positions =
        add(b, positions, where(b, ge(b, true_positions, b.value_of(end)), b.value_of(b.padded(length) - length), 0));
  }
  return {positions ? b.taken(joined, dim, positions) : joined};
}

// clang-format off
constexpr auto kRecords = std::to_array<PrimRecord>({
    {{"slice_copy.Tensor", "The positions `start`, `start + step` and so on below `end` in `dim`, with `0 <= start <= end <= size`.",
      [] { return Args{matrix(), 1, 0, 3, 2}; }}, {restate_slice, flaw_in_slice, pad_slice}},
    {{"slice_scatter", "Self with `src` in the place of positions `start` to `end - 1` of `dim`. `step` is always 1.",
      [] { return Args{matrix(), ints({0, 0}, {2, 1}), 1, 1, 2}; }},
     {restate_slice_scatter, flaw_in_slice, pad_slice_scatter}},
    {{"cat", "Joins two or more tensors of one dtype along `dim`.", [] { return Args{Tensors{ints({1, 2}), ints({3})}, 0}; }},
     {restate_cat, flaw_in_cat, pad_cat}},
    {{"select.int"}, {restate_select}},
    {{"select_scatter"}, {restate_select_scatter}},
});
// clang-format on

}  // namespace

llvm::ArrayRef<PrimRecord> slice_records() { return kRecords; }

}  // namespace primref
