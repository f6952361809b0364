// The sizes and the assertions that an export adds to a program.
#include "families.h"

namespace primref {
namespace {

void assert_metadata(Builder& b, const Tensor& a, const std::optional<Shape>& size, const std::optional<Shape>& stride,
                     std::optional<DType> dtype) {
  if (size) require(b, equal_sizes(a.shape(), *size), "{} must have the shape {}", a, *size);
  if (stride && !(std::ssize(*stride) == a.rank() && has_strides(a, *stride))) {
    require(b, equal_sizes(a.strides(), *stride), "{} must have the strides {}", a, *stride);
  }
  if (dtype && dtype != a.dtype()) fail("{} must be {}", a, *dtype);
}

void constrain(Builder& b, const Size& size, std::optional<int64_t> low, std::optional<int64_t> high) {
  if (low) require(b, size >= *low, "a size must be at least {}", *low);
  if (high) require(b, size <= *high, "a size must be at most {}", *high);
}

int64_t existing_dim(const Tensor& self, int64_t dim) {
  if (self.rank() == 0) fail(ErrorKind::index, "a 0-dim tensor has no dim {}", dim);
  return wrap_dim(dim, self);
}

}  // namespace

void define_guards(Registry& ops) {
  add_composite(ops, "sym_size.int(Tensor self, int dim) -> SymInt", "The size of a dim.",
                [](const Tensor& self, int64_t dim) { return self.size(existing_dim(self, dim)); });
  add_composite(ops, "sym_stride.int(Tensor self, int dim) -> SymInt", "The stride of a dim.",
                [](const Tensor& self, int64_t dim) { return self.stride(existing_dim(self, dim)); });
  add_composite(ops, "sym_numel(Tensor self) -> SymInt", "The number of elements.",
                [](const Tensor& self) { return self.numel(); });
  add_composite(ops, {
                         .signature = "sym_storage_offset(Tensor self) -> SymInt",
                         .doc = "The storage offset.",
                         .rule = [](const Tensor& self) { return self.offset(); },
                         .uses_addresses = true,
                     });
  add_composite(ops, "sym_is_contiguous(Tensor self, MemoryFormat memory_format=contiguous_format) -> SymBool",
                "Whether self has a layout.", [](const Tensor& self, MemoryFormat format) {
                  const bool has_rank = format <= MemoryFormat::preserve_format ||
                                        self.rank() == (format == MemoryFormat::channels_last ? 4 : 5);
                  return Results{has_rank && has_strides(self, strides_in(format, self.shape()))};
                });
  add_composite(ops, "item(Tensor self) -> Scalar", "The one element of a tensor, as a size or a float.",
                [](Call& call) { return call.builder.call(call.builder.ops().at("_local_scalar_dense"), call.args); });
  add_composite(ops, "_assert_async(Tensor self) -> ()", "Refuses unless the one element is true.",
                [](Builder& b, const Tensor& self) {
                  b.call(b.ops().at("_assert_async.msg"), {self, "an assertion of the program does not hold"});
                });
  add_composite(
      ops,
      "_assert_tensor_metadata(Tensor a, SymInt[]? size=None, SymInt[]? stride=None, ScalarType? dtype=None, *, "
      "Device? device=None, Layout? layout=None) -> ()",
      "Refuses a tensor of another shape, layout or dtype.", assert_metadata);
  add_composite(ops, "sym_constrain_range(Scalar size, *, int? min=None, int? max=None) -> ()",
                "Refuses an integer out of range.", constrain);
  add_composite(ops, "sym_constrain_range_for_size(Scalar size, *, int? min=None, int? max=None) -> ()",
                "Refuses a size that is negative or out of range.",
                [](Builder& b, const Size& size, std::optional<int64_t> low, std::optional<int64_t> high) {
                  constrain(b, size, low.value_or(0), high);
                });
}

}  // namespace primref
