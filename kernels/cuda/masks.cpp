#include "masks.h"

#include "dims.h"
#include "families.h"

namespace primref::cuda {
namespace {

class PackedMask {
 public:
  PackedMask(Builder& b, const Tensor& mask)
      : machine_(machine_of(b)),
        group_count_((mask.numel().value() + kGroupBits - 1) / kGroupBits),
        groups_(machine_, group_count_),
        ones_so_far_(machine_, group_count_) {
    if (group_count_ == 0) return;
    const Tensor bytes = contiguous(b, is_mask(mask.dtype()) ? mask : cast(b, mask, DType::boolean));
    machine_.run(PackMask{bytes.data_as<uint8_t>(), static_cast<uint64_t>(mask.numel().value()), groups_.data(),
                          ones_so_far_.data()});
    machine_.running_sum(ones_so_far_.data(), group_count_);
    machine_.download(&ones_, ones_so_far_.data() + group_count_ - 1, sizeof ones_);
  }

  int64_t ones() const { return ones_; }

  /// `dims` walks the mask's elements, and gives offsets in words.
  void compact(void* target, const void* source, const StridedDims& dims, int64_t word_bytes) const {
    if (ones_ == 0) return;
    machine_.with_offset_type(std::max(count_of(dims), last_offset(dims)), [&]<class Offset>(Offset) {
      machine_.run(Compact<Offset>{word_bytes, static_cast<Offset>(count_of(dims)), groups_.data(), ones_so_far_.data(),
                                   source, target, offset_map<Offset>(dims)});
    });
  }

 private:
  Machine& machine_;
  int64_t group_count_;
  Scratch<uint32_t> groups_;
  Scratch<int64_t> ones_so_far_;
  int64_t ones_ = 0;
};

}  // namespace

Tensor find_nonzero(Builder& b, const Tensor& self) {
  const PackedMask mask(b, self);
  Tensor out = backend_of(b).allocate_for(positions_result(mask.ones(), self.rank()));
  for (int64_t dim = 0; dim < self.rank(); ++dim) {
    // With a stride of 1 along one dim and 0 along the others, an element's offset is its coordinate.
    StridedDims coordinate;
    for (int64_t d = 0; d < self.rank(); ++d) coordinate.push_back({self.size(d).value(), d == dim ? 1 : 0});
    mask.compact(out.data_as<int64_t>() + dim * mask.ones(), nullptr, coordinate, sizeof(int64_t));
  }
  return out;
}

Tensor select_masked(Builder& b, const Tensor& self, const Tensor& mask) {
  const PackedMask packed(b, mask);
  Tensor out = backend_of(b).allocate_for(Tensor::fresh(self.dtype(), Size(packed.ones())));
  StridedDims dims;
  for (int64_t d = 0; d < self.rank(); ++d) dims.push_back({self.size(d).value(), self.stride(d).value()});
  packed.compact(out.data(), self.data(), dims, size_of(self.dtype()));
  return out;
}

}  // namespace primref::cuda
