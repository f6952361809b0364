// Ops that change a tensor's dtype or layout, and give self back where there is nothing to change.
#include "families.h"

namespace primref {
namespace {

using Format = std::optional<MemoryFormat>;

/// Every overload of `to` ends in `copy` and `memory_format`.
Tensor convert_to(Call& call, const Tensor& self, std::optional<DType> dtype) {
  const auto format = unpack<Format>(call.args.back());
  const bool must_copy = call.arg<bool>(call.args.size() - 2);
  const bool keeps_layout = !format || format == MemoryFormat::preserve_format || format == suggested_format(self);
  if (!must_copy && keeps_layout && dtype.value_or(self.dtype()) == self.dtype()) return self;
  return call.builder("_to_copy", {self, dtype, {}, {}, {}, false, format});
}

Tensor contiguous(Builder& b, const Tensor& self, MemoryFormat format) {
  if (has_strides(self, strides_in(format, self.shape()))) return self;
  if (format == MemoryFormat::preserve_format) fail("preserve_format names no layout to make contiguous");
  return clone(b, self, format);
}

/// `to` and `contiguous` end in `memory_format`.
std::optional<Condition> has_format(const Args& args, const Tensor& result) {
  const Tensor& self = args.front().tensor();
  const MemoryFormat format = unpack<Format>(args.back()).value_or(MemoryFormat::preserve_format);
  const bool must_copy = result.dtype() != self.dtype() || (args.size() > 2 && unpack<bool>(args[args.size() - 2]));
  if (must_copy || format == MemoryFormat::preserve_format || self.rank() == 0) return std::nullopt;
  return is_laid_out(self, result.strides());
}

}  // namespace

void define_conversions(Registry& ops) {
  const auto add_to = [&](std::string_view overload, std::string_view parameters, Stage rule) {
    add_composite(
        ops, {
                 .signature = fmt::format("to.{}(Tensor(a) self, {}, bool non_blocking=False, bool copy=False, "
                                          "MemoryFormat? memory_format=None) -> Tensor(a)",
                                          overload, parameters),
                 .doc = "Self in another dtype or layout. A graph runs on one device, so a device changes nothing.",
                 .rule = std::move(rule),
                 .aliasing = Aliasing::same_handle,
                 .is_view_if = has_format,
             });
  };
  add_to("dtype", "ScalarType dtype", convert_to);
  add_to("dtype_layout", fmt::format("*, {}", kFactoryOptions), convert_to);
  add_to("device", "Device device, ScalarType dtype",
         [](Call& call, const Tensor& self, const Value& /*device*/, DType dtype) {
           return convert_to(call, self, dtype);
         });
  add_to("other", "Tensor other",
         [](Call& call, const Tensor& self, const Tensor& other) { return convert_to(call, self, other.dtype()); });
  add_composite(
      ops, {
               .signature = "type_as(Tensor self, Tensor other) -> Tensor",
               .doc = "Self in another tensor's dtype.",
               .rule = [](Builder& b, const Tensor& self, const Tensor& other) { return cast(b, self, other.dtype()); },
               .aliasing = Aliasing::same_handle,
           });
  add_composite(
      ops, {
               .signature = "contiguous(Tensor(a) self, *, MemoryFormat memory_format=contiguous_format) -> Tensor(a)",
               .doc = "Self if it has the layout, else a copy that has it.",
               .rule = contiguous,
               .aliasing = Aliasing::same_handle,
               .is_view_if = has_format,
           });
  add_composite(
      ops, {
               .signature = "lift_fresh_copy(Tensor self) -> Tensor",
               .doc = "A contiguous copy.",
               .rule = [](Builder& b, const Tensor& self) { return clone(b, self, MemoryFormat::contiguous_format); },
               .kind = OpKind::copy,
           });
}

}  // namespace primref
