// Ops that add elements around the last dims. A negative amount cuts instead.
#include "families.h"
#include "positions.h"
#include "windows.h"

namespace primref {
namespace {

struct Margins {
  int64_t dim;
  Size before;
  Size after;
};

/// The list has a pair for each dim, from the last one back.
llvm::SmallVector<Margins, 3> margins_of(const Tensor& self, const Shape& pad) {
  if (pad.size() % 2 != 0 || std::ssize(pad) > 2 * self.rank()) {
    fail("the padding {} must have two entries for each of the last dims of {}", pad, self);
  }
  llvm::SmallVector<Margins, 3> margins;
  for (int64_t i = 0; i < std::ssize(pad); i += 2) margins.push_back({self.rank() - 1 - i / 2, pad[i], pad[i + 1]});
  return margins;
}

Shape padded_shape(const Tensor& self, const Shape& pad) {
  Shape shape = self.shape();
  for (const Margins& margins : margins_of(self, pad)) shape[margins.dim] += margins.before + margins.after;
  return shape;
}

bool only_cuts(const Shape& pad) {
  return llvm::all_of(pad, [](const Size& amount) { return surely(amount <= 0); });
}

Tensor constant_pad_meta(Checker& m, const Tensor& self, const Shape& pad, const Scalar& value) {
  Shape kept = self.shape();
  for (const auto& [dim, before, after] : margins_of(self, pad)) {
    kept[dim] += min(before, 0) + min(after, 0);
    m.require(kept[dim] >= 0, "the padding {} cuts more than there is of dim {} of {}", pad, dim, self);
  }
  const Tensor core = self.view(kept, self.strides(), 0);
  if (only_cuts(pad)) return preserving_result(core);
  const Shape shape = padded_shape(self, pad);
  Tensor result = Tensor::fresh(self.dtype(), shape, strides_in(suggested_format(self), shape));
  require_fills(m, "value", value, result);
  return result;
}

Tensor constant_pad(Builder& b, const Tensor& self, const Shape& pad, const Scalar& value) {
  Tensor x = self;
  for (const auto& [dim, before, after] : margins_of(self, pad)) {
    x = slice(b, x, dim, max(-before, 0), x.size(dim) + min(after, 0));
  }
  if (only_cuts(pad)) return clone(b, x);
  const Scalar filler = value.is_concrete() ? value.cast_to(self.dtype()) : value;
  for (const Margins& margins : margins_of(self, pad)) {
    Tensors parts;
    const auto add_margin = [&](const Size& amount) {
      if (possibly(amount > 0))
        parts.push_back(full(b, with_size(x.shape(), margins.dim, max(amount, 0)), filler, x.dtype()));
    };
    add_margin(margins.before);
    parts.push_back(x);
    add_margin(margins.after);
    if (parts.size() > 1) x = cat(b, parts, margins.dim);
  }
  return x;
}

enum class Edge : uint8_t { reflect, replicate, wrap };

/// Fills the margins from within: each position outside a dim is mapped to one inside.
Tensor pad_from_within(Builder& b, const Tensor& self, const Shape& pad, Edge edge) {
  Tensor x = self;
  for (const auto& [dim, before, after] : margins_of(self, pad)) {
    if (same(before, 0) && same(after, 0)) continue;
    const Size last = x.size(dim) - 1;
    const DType dtype = position_dtype(b, max(last + max(after, 0) + 1, before));
    Tensor at = b("arange.start_step", {-before, last + 1 + after, 1, dtype});
    if (edge == Edge::reflect) at = add(b, b("neg", {b("abs", {sub(b, b("abs", {at}), last)})}), last);
    if (edge == Edge::replicate) at = minimum(b, maximum(b, at, 0), last);
    if (edge == Edge::wrap) {
      const Size first = max(-before, 0);
      at = add(b, remainder(b, sub(b, at, first), max(last + 1 + min(after, 0) - first, 1)), first);
    }
    x = b("index_select", {x, dim, at});
  }
  return x.id() == self.id() ? clone(b, x) : x;
}

Tensor edge_pad_meta(Checker& m, const Tensor& self, const Shape& padding, int64_t axes, Edge edge) {
  if (std::ssize(padding) != 2 * axes) fail("padding {} must have {} entries", padding, 2 * axes);
  check_pool_input(m, self, axes);
  require_arithmetic(self.dtype(), Category::integer);
  const Shape shape = padded_shape(self, padding);
  Condition leaves_some = false;
  for (const auto& [dim, before, after] : margins_of(self, padding)) {
    m.require(edge != Edge::reflect || max(before, after) < self.size(dim),
              "the padding {} must be less than the size of dim {} of {}", padding, dim, self);
    m.require(shape[dim] >= (edge == Edge::reflect ? 0 : 1), "the padding {} cuts too much of dim {} of {}", padding,
              dim, self);
    leaves_some = leaves_some || shape[dim] > 0;
  }
  m.require(leaves_some, "the padding {} leaves nothing of {}", padding, self);
  const MemoryFormat format = self.rank() == axes + 2 ? suggested_format(self) : MemoryFormat::contiguous_format;
  return Tensor::fresh(self.dtype(), shape, strides_in(format, shape));
}

Tensor circular_pad(Builder& b, const Tensor& self, const Shape& pad) {
  for (const auto& [dim, before, after] : margins_of(self, pad)) {
    const Size kept = self.size(dim) + min(before, 0) + min(after, 0);
    require(b, max(max(before, after), 0) <= kept, "the padding {} goes more than once around dim {} of {}", pad, dim,
            self);
  }
  const Tensor result = pad_from_within(b, self, pad, Edge::wrap);
  return is_contiguous(result) ? result : clone(b, result, MemoryFormat::contiguous_format);
}

Tensor pad(Builder& b, const Tensor& self, const Shape& pad, std::string_view mode, std::optional<double> value) {
  if (mode == "constant") return b("constant_pad_nd", {self, pad, value.value_or(0)});
  if (mode != "reflect" && mode != "replicate" && mode != "circular") {
    fail("mode is '{}', but must be constant, reflect, replicate or circular", mode);
  }
  if (value.value_or(0) != 0) fail("the mode '{}' takes no value", mode);
  const int64_t axes = std::ssize(margins_of(self, pad));
  if (axes < 1 || axes > 3 || axes == self.rank() || axes < self.rank() - 2) {
    fail("the mode '{}' pads the 1, 2 or 3 dims after the channels, which {} does not do for {}", mode, pad, self);
  }
  if (mode == "circular") return circular_pad(b, self, pad);
  return b(fmt::format("{}_pad{}d", mode == "reflect" ? "reflection" : "replication", axes), {self, pad});
}

void add_edge_pads(Registry& ops, std::string_view name, const char* doc, Edge edge) {
  for (const int64_t axes : {1, 2, 3}) {
    ops.add({
        .signature = fmt::format("{}_pad{}d(Tensor self, SymInt[{}] padding) -> Tensor", name, axes, 2 * axes),
        .doc = doc,
        .meta = [=](Checker& m, const Tensor& self,
                    const Shape& padding) { return edge_pad_meta(m, self, padding, axes, edge); },
        .rule = [=](Builder& b, const Tensor& self,
                    const Shape& padding) { return pad_from_within(b, self, padding, edge); },
    });
  }
}

}  // namespace

void define_padding(Registry& ops) {
  ops.add({
      .signature = "constant_pad_nd(Tensor self, SymInt[] pad, Scalar value=0) -> Tensor",
      .doc = "Adds one value before and after the last dims. A negative amount cuts.",
      .meta = constant_pad_meta,
      .rule = constant_pad,
  });
  add_edge_pads(ops, "reflection", "Pads with the mirror image about the outermost elements.", Edge::reflect);
  add_edge_pads(ops, "replication", "Pads with copies of the outermost elements.", Edge::replicate);
  add_composite(ops,
                {
                    .signature = R"(pad(Tensor self, SymInt[] pad, str mode="constant", float? value=None) -> Tensor)",
                    .doc = "Pads with a constant, by reflection, by replication, or from the other end.",
                    .rule = pad,
                });
}

}  // namespace primref
