#include <primref/meta/overlap.h>

namespace primref {
namespace {

/// Memory that came from outside can be shared by two storages, so tensors with data are compared by address.
Size first_byte(const Tensor& tensor) {
  return reinterpret_cast<intptr_t>(tensor.storage()->data.get()) + tensor.offset() * size_of(tensor.dtype());
}

Size end_byte(const Tensor& tensor) { return first_byte(tensor) + tensor.span() * size_of(tensor.dtype()); }

Condition extents_meet(const Tensor& a, const Tensor& b) {
  if (!a.shares_storage(b)) {
    if (!a.has_data() || !b.has_data()) return false;
    const auto ends_before = [](const Storage& x, const Storage& y) {
      return std::less_equal<>()(x.data.get() + x.bytes, y.data.get());
    };
    if (ends_before(*a.storage(), *b.storage()) || ends_before(*b.storage(), *a.storage())) return false;
  }
  return a.numel() > 0 && b.numel() > 0 && first_byte(a) < end_byte(b) && first_byte(b) < end_byte(a);
}

}  // namespace

void require_overlap(Checker& m, Overlap policy, const Tensor& target, std::string_view name, const Tensor& input) {
  if (policy == Overlap::allowed || !input) return;
  const Condition meet = extents_meet(target, input);
  if (!possibly(meet) || !dense_order(target) || !dense_order(input)) return;
  const Condition identical = policy == Overlap::identical && first_byte(target) == first_byte(input) &&
                              end_byte(target) == end_byte(input) && equal_sizes(target.strides(), input.strides());
  m.require(!meet || identical, "{} {} shares memory with the tensor being written; pass a clone of it", name, input);
}

void require_unexpanded(const Tensor& target) {
  if (is_expanded(target)) {
    fail("{} has strides {}, so its elements share memory and cannot be written; write to a clone", target,
         target.strides());
  }
}

void require_separate(Checker& m, const Tensor& self, const Tensor& index, const Tensor& source) {
  require_unexpanded(self);
  require_overlap(m, Overlap::refused, self, "index", index);
  require_overlap(m, Overlap::refused, self, "source", source);
}

bool may_overlap(const Tensor& a, const Tensor& b) { return possibly(extents_meet(a, b)); }

bool same_window(const Tensor& a, const Tensor& b) {
  return a.shares_storage(b) && a.dtype() == b.dtype() && same(a.shape(), b.shape()) && has_strides(a, b.strides()) &&
         same(a.offset(), b.offset());
}

}  // namespace primref
