#include "host_libraries.h"

#include <primref/prims/prims.h>
#include <primref/runtime/eager_builder.h>

#include <cstring>

#include "stream.h"

namespace primref::cuda {
namespace {

/// Takes the problem's tensors, the result among them, and gives the result's values.
using Formula = std::function<Tensor(Builder&, const Tensors&)>;

class HostCall final : public LibraryCall {
 public:
  HostCall(const Tensors& tensors, int64_t alignment, Formula formula)
      : alignment_(alignment), formula_(std::move(formula)) {
    for (const Tensor& tensor : tensors)
      layouts_.push_back(tensor ? Tensor::fresh(tensor.dtype(), tensor.shape(), tensor.strides()) : Tensor());
    workspace_bytes = 512;
  }

  void run(llvm::ArrayRef<void*> addresses, void* workspace) const override {
    if (addresses.size() > layouts_.size()) fail("a library call takes {} addresses", layouts_.size());
    Tensors tensors;
    for (size_t i = 0; i < layouts_.size(); ++i)
      tensors.push_back(placed(layouts_[i], i < addresses.size() ? addresses[i] : nullptr));
    queue_on_host([tensors, formula = formula_, workspace, bytes = workspace_bytes] {
      std::memset(workspace, 0x5a, bytes);
      EagerBuilder b(reference_backend());
      copy_(b, tensors.front(), formula(b, tensors));
    });
  }

 private:
  Tensor placed(const Tensor& layout, void* address) const {
    if (static_cast<bool>(layout) != (address != nullptr)) fail("a library call has addresses for the wrong tensors");
    if (!layout) return {};
    if (reinterpret_cast<uintptr_t>(address) % alignment_ != 0)
      fail("{} was promised an alignment of {} bytes", layout, alignment_);
    const Storage borrowed{.data = {static_cast<std::byte*>(address), [](std::byte* /*data*/) {}},
                           .bytes = layout.bytes_needed()};
    return {layout.dtype(), layout.shape(), layout.strides(), 0, std::make_shared<Storage>(borrowed)};
  }

  Tensors layouts_;
  int64_t alignment_;
  Formula formula_;
};

Tensor product_of(Builder& b, const Tensors& tensors) {
  const auto [left, right, bias] = std::tie(tensors[1], tensors[2], tensors[3]);
  const DType wide = accumulator(left.dtype());
  const Tensor sums = b(left.rank() == 2 ? "mm" : "bmm", {cast(b, left, wide), cast(b, right, wide)});
  return bias ? add(b, sums, cast(b, bias, wide)) : sums;
}

Tensor transform_of(Builder& b, const Tensor& result, const Tensor& input, bool forward) {
  Ints dims = iota(input.rank());
  dims.erase(dims.begin());
  if (!is_complex(input.dtype())) return b("_fft_r2c", {input, dims, 0, true});
  if (is_complex(result.dtype())) return b("_fft_c2c", {input, dims, 0, forward});
  Tensor signal = b("_fft_c2r", {input, dims, 0, result.shape().back()});
  std::memset(input.data(), 0x5a, input.bytes_needed());
  return signal;
}

class HostLibraries final : public Libraries {
 public:
  using Libraries::Libraries;

  /// Few enough that even small problems have tiles that blocks share.
  int multiprocessors() override { return 2; }
  void launch(const Attend& call) override { attend_on_host(call); }

 private:
  std::shared_ptr<const LibraryCall> make(const ProductProblem& p) override { return call_of(p, product_of); }

  std::shared_ptr<const LibraryCall> make(const ConvolutionProblem& p) override {
    Ints output_padding(p.stride.size());
    for (size_t axis = 0; p.transposed && axis < p.stride.size(); ++axis) {
      const auto last = [&](const Tensor& tensor) { return tensor.shape()[axis + 2].value() - 1; };
      output_padding[axis] =
          last(p.result) + 2 * p.padding[axis] - last(p.input) * p.stride[axis] - last(p.weight) * p.dilation[axis];
    }
    const Args options{p.stride, p.padding, p.dilation, p.transposed, output_padding, p.groups};
    return call_of(p, [options](Builder& b, const Tensors& tensors) {
      Args args(tensors.begin() + 1, tensors.end());
      llvm::append_range(args, options);
      return b("convolution", args);
    });
  }

  std::shared_ptr<const LibraryCall> make(const AttentionProblem& p) override {
    const Args options{0.0, p.is_causal, p.scale, true};
    return call_of(p, [options](Builder& b, const Tensors& tensors) {
      Args args(tensors.begin() + 1, tensors.end());
      llvm::append_range(args, options);
      Tensor result = b("scaled_dot_product_attention", args);
      const Tensor& bias = tensors.back();
      if (!bias) return result;
      // The real library promises nothing for a query whose keys are all masked.
      return where(b, le(b, b("amax", {bias, Ints{3}, true}), -65504.0), NAN, result);
    });
  }

  std::shared_ptr<const LibraryCall> make(const TransformProblem& p) override {
    return call_of(p, [forward = p.forward](Builder& b, const Tensors& tensors) {
      return transform_of(b, tensors.front(), tensors.back(), forward);
    });
  }

  template <class Problem>
  static std::shared_ptr<const LibraryCall> call_of(const Problem& problem, Formula formula) {
    return std::make_shared<HostCall>(problem.tensors(), problem.alignment, std::move(formula));
  }
};

}  // namespace

std::unique_ptr<Libraries> host_libraries(Machine& machine) { return std::make_unique<HostLibraries>(machine); }

}  // namespace primref::cuda
