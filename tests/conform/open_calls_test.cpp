// No backend is tested on the calls that the generator leaves out. So for each kind of those, a backend that is wrong
// only just outside it must be found.
#include <primref/conform/checker.h>
#include <primref/conform/generate.h>
#include <primref/meta/layout.h>
#include <primref/refs/refs.h>

#include "support/graphs.h"

namespace primref {
namespace {

using Test = std::function<bool(const Invocation&)>;

Test operator&(const Test& a, const Test& b) {
  return [=](const Invocation& call) { return a(call) && b(call); };
}
Test operator~(const Test& test) {
  return [=](const Invocation& call) { return !test(call); };
}

Value argument(const Invocation& call, const char* name) {
  return call.completed().flattened()[call.definition()->signature.position_of(name).value()];
}

/// Whether it holds for a tensor of that argument.
Test tensor(const char* name, const std::function<bool(const Tensor&)>& holds) {
  return [=](const Invocation& call) {
    bool found = false;
    argument(call, name).for_each_tensor([&](const Tensor& each) { found = found || holds(each); });
    return found;
  };
}

Test has(const char* name, const std::function<bool(double)>& holds) {
  return tensor(name, [=](const Tensor& each) { return llvm::any_of(values_of<double>(each), holds); });
}
Test above(const char* name, double limit) {
  return has(name, [=](double x) { return std::isfinite(x) && std::abs(x) > limit; });
}
Test has_nan(const char* name) {
  return has(name, [](double x) { return std::isnan(x); });
}
Test has_infinity(const char* name) {
  return has(name, [](double x) { return std::isinf(x); });
}
Test strided(const char* name) {
  return tensor(name, [](const Tensor& each) { return !is_contiguous(each); });
}
Test empty(const char* name) {
  return tensor(name, [](const Tensor& each) { return same(each.numel(), 0); });
}
Test rank(const char* name, int64_t dims) {
  return tensor(name, [=](const Tensor& each) { return each.rank() == dims; });
}
Test size(const char* name, int64_t dim, int64_t length) {
  return tensor(name, [=](const Tensor& each) {
    return each.rank() > 0 && same(each.size(mod(dim, each.rank()).value()), length);
  });
}
Test channels_last(const char* name) {
  return tensor(name, [](const Tensor& each) { return suggested_format(each) != MemoryFormat::contiguous_format; });
}
Test is(const char* name, const char* text) {
  return [=](const Invocation& call) { return describe(argument(call, name)) == text; };
}
Test given(const char* name) {
  return [=](const Invocation& call) { return !argument(call, name).is_none(); };
}
Test in(DType dtype) {
  return [=](const Invocation& call) { return call.dtype() == dtype; };
}

struct Beside {
  const char* op;
  /// What the backend gets wrong.
  Test faulty;
  /// To draw only this, where the fault needs it.
  DTypeSet dtypes;
};

std::vector<Beside> faults() {
  using enum DType;
  const Test any = [](const Invocation&) { return true; };
  const auto is_expanded_first = [](const Tensor& each) { return each.rank() > 0 && same(each.stride(0), 0); };
  return {
      // Beside open values.
      {"floor_divide.default", above("self", 0x1p32), {int64}},
      {"div.Tensor", has("self", [](double x) { return x == INT32_MIN; }), {int32}},
      {"remainder.Tensor", above("self", 0x1p32), {int64}},
      {"fmod.Tensor", above("other", 1e37), {float32}},
      {"gelu.default", above("self", 300), {float16}},
      {"gelu.default", has_nan("self"), {float32}},
      {"hardtanh_backward.default", is("max_val", "inf")},
      {"huber_loss_backward.default", is("delta", "0.0")},
      {"histc.default", above("self", 300), {float16}},
      {"var_mean.correction", has_nan("self"), {float32}},
      {"addbmm.default", size("batch1", 0, 1), {bfloat16}},
      {"prod.default", given("dtype") & above("self", 100)},
      {"adaptive_avg_pool2d.default", above("self", 1e100), {float64}},
      {"mm.default", has("self", [](double x) { return x != 0 && std::abs(x) < 1e-30; }), {float32}},
      {"addmm.default", is("alpha", "1") & above("self", 1e37), {float32}},
      {"baddbmm.default", ~is("alpha", "0") & has_infinity("batch1"), {float32}},
      {"linear.default", rank("input", 3) & strided("input") & given("bias"), {float32}},
      {"conv1d.default", is("padding", "[0]") & has_nan("weight"), {float32}},
      {"native_layer_norm.default", above("weight", 300), {float16}},
      {"native_batch_norm.default", has_nan("input"), {float32}},
      {"scaled_dot_product_attention.default", above("value", 300), {float16}},
      {"logaddexp.default", above("self", 1000), {complex64}},
      {"_unique2.default", has("self", [](double x) { return x == 0 && std::signbit(x); }), {float32}},
      {"unique_consecutive.default", has_nan("self"), {float32}},
      {"mode.default", has_infinity("self"), {float32}},
      {"gcd.default", above("self", 0x1p32), {int64}},
      {"lcm.default", any, {int8}},
      {"polygamma.default", above("self", 80), {float32}},
      {"special_zeta.default", above("self", 80), {float32}},
      {"tensor_split.sections", above("self", 0x1p32), {int64}},
      {"special_bessel_j0.default", above("self", 100), {float64}},
      {"special_airy_ai.default", has("x", [](double x) { return x > 100; }), {float32}},
      {"multi_margin_loss.default", size("self", 0, 1) & given("weight")},
      {"multilabel_margin_loss_backward.default", size("target", -1, 5)},
      {"matrix_exp.default", rank("self", 3) & strided("self"), {float32}},
      {"norm.ScalarOpt_dim", in(complex64)},
      {"linalg__powsum.default", ~given("dtype"), {complex64}},
      {"view.dtype", in(boolean)},
      {"_ctc_loss.default", ~size("log_probs", 1, 1)},
      // Beside misread layouts.
      {"gelu_.default", strided("self")},
      {"gelu.out", strided("self") & strided("out")},
      {"matmul.out", strided("self")},
      {"stack.out", strided("out")},
      {"conv2d.default", ~is("groups", "1") & strided("weight")},
      {"native_layer_norm_backward.default", strided("grad_out")},
      {"native_batch_norm_backward.default", channels_last("input")},
      {"max_pool3d.default", rank("self", 4) & strided("self")},
      {"max_pool3d_with_indices.default", rank("self", 5) & channels_last("self"), {int32}},
      {"_upsample_bilinear2d_aa.default", size("self", -1, 1), {float32}},
      {"upsample_bilinear2d.default", channels_last("self"), {uint8}},
      {"kron.default", rank("self", 1) & strided("self")},
      {"_weight_norm_interface.default", size("v", 0, 1)},
      {"_masked_softmax.default", size("self", 0, 1)},
      {"nll_loss2d_backward.default", strided("grad_output")},
      {"segment_reduce.default", strided("data")},
      {"rrelu_with_noise.default", strided("self")},
      {"isin.Tensor_Tensor", strided("test_elements")},
      {"fill_diagonal_.default", strided("self")},
      {"median.default", tensor("self", is_expanded_first)},
      {"median.dim", tensor("self", is_expanded_first)},
      {"cov.default", given("aweights")},
      // Beside open refusals.
      {"copy.default", in(bfloat16)&tensor("src", [](const Tensor& each) { return is_complex(each.dtype()); })},
      {"uniform.default", empty("self")},
      {"einsum.default", empty("tensors")},
      {"inner.default", empty("self"), {float32}},
      {"batch_norm.default", size("input", 0, 1)},
      {"_weight_norm.default", size("v", 0, 1)},
      {"addmv.default", size("mat", 1, 1)},
      {"baddbmm.default", tensor("self", is_expanded_first)},
      {"instance_norm.default", ~given("weight"), {bfloat16}},
      {"hann_window.default", in(float64)},
      {"kthvalue.default", rank("self", 0)},
      {"index.Tensor", tensor("indices", [](const Tensor& each) { return each.rank() == 0; })},
      {"_foreach_copy.default", any},
      {"max.dim_max", any},
      {"set_.source_Tensor", any},
      {"fft_rfftfreq.default", is("n", "1")},
      {"_chunk_cat.default", rank("tensors", 1)},
      {"pad_sequence.default", rank("sequences", 1)},
      // Where only the layout is open, the values are checked.
      {"conv3d.default", channels_last("input")},
      {"conv2d.default", strided("input"), {complex64}},
      {"conv_transpose1d.default", strided("input") & size("input", 0, 1)},
      {"convolution_backward.default", strided("input")},
      {"pixel_shuffle.default", rank("self", 5) & strided("self")},
      {"_unsafe_masked_index.default", empty("self")},
      {"replication_pad3d.default", rank("self", 4) & channels_last("self")},
  };
}

/// The reference, but the first result has other bytes, or another shape if it has no elements.
Results wrong_results(const Invocation& call) {
  Results results = eager_subject(reference_backend())(call);
  const Tensor right = results.front().tensor();
  if (same(right.numel(), 0)) results.front() = Tensor::on_host(right.dtype(), Size(1));
  const Elements elements(right);
  for_each_position(right.shape(), [&](Position at) {
    store_scalar(elements.at(at), right.dtype(), elements.get<double>(at) == 0 ? 100 : 0);
  });
  return results;
}

TEST_CASE("a fault just outside each kind of open call is found") {
  constexpr uint64_t kMostDraws = 20'000;
  for (const Beside& fault : faults()) {
    const std::string op = builtin_ops().at(fault.op).name();
    const Generator generator({.wants = [&](std::string_view name) { return name == op; }, .dtypes = fault.dtypes});
    bool is_found = false;
    for (uint64_t number = 0; number < kMostDraws && !is_found; ++number) {
      const Case test = generator.generate(number);
      if (!test.error.empty() || test.outputs.empty() || !fault.faulty(test.call)) continue;
      const Verdict verdict = check_case(test, wrong_results, {.derives_bounds = true});
      is_found = verdict.find(Check::values) != nullptr || verdict.find(Check::shape) != nullptr;
    }
    INFO(op);
    CHECK(is_found);
  }
}

TEST_CASE("strides are left unchecked only where the layout is open") {
  const auto has_strides_checked = [](const Shape& sizes, const Ints& order, const Ints& padding) {
    const Tensor memory = counting(sizes);
    const Invocation call{.op = "aten.pad.default",
                          .args = {memory.view(sizes, dense_strides(sizes, order), 0), padding, "replicate"}};
    const Subject reversed = [](const Invocation& given) {
      const Tensor right = eager_subject(reference_backend())(given).front().tensor();
      const Tensor result = Tensor::on_host(right.dtype(), right.shape())
                                .view(right.shape(), dense_strides(right.shape(), Ints{3, 2, 1, 0}), 0);
      copy_elements(result, right);
      return Results{result};
    };
    return check_case(answer("", call), reversed).find(Check::strides) != nullptr;
  };
  const Shape sizes{2, 3, 4, 5};
  CHECK(!has_strides_checked(sizes, {0, 2, 3, 1}, Ints(6, 1)));
  CHECK(has_strides_checked(sizes, {0, 2, 3, 1}, Ints(4, 1)));
  CHECK(has_strides_checked(sizes, {0, 1, 2, 3}, Ints(6, 1)));
}

}  // namespace
}  // namespace primref
