// Calls of the backward ops. Each is made from a call of its forward op, as autograd makes it.
#include <primref/refs/refs.h>

#include "calls.h"
#include "thrifty_reference.h"

namespace primref {
namespace {

const Op& forward_op(const Op& op) {
  const llvm::StringRef family = op.family();
  const llvm::StringRef name = family.substr(0, family.find("_backward"));
  return builtin_ops().at(llvm::StringSwitch<llvm::StringRef>(name)
                              .Case("select", "select.int")
                              .Case("slice", "slice.Tensor")
                              .Case("batch_norm", "native_batch_norm")
                              .Case("grouped_mm_fallback", "transformers.grouped_mm_fallback")
                              .Case("_cdist", "_cdist_forward")
                              .Case("_pdist", "_pdist_forward")
                              .Case("log_sigmoid", "log_sigmoid_forward")
                              .Case("multilabel_margin_loss", "multilabel_margin_loss_forward")
                              .Case("rrelu_with_noise", "rrelu_with_noise_functional")
                              .Case("_segment_reduce", "segment_reduce")
                              .Case("_ctc_loss", op.signature.overload == "Tensor" ? "_ctc_loss.Tensor" : "_ctc_loss")
                              .Cases("_embedding_bag_dense", "_embedding_bag_per_sample_weights", "_embedding_bag")
                              .Case("_deform_conv2d", "torchvision.deform_conv2d")
                              .Default(name));
}

/// Parameters of backward ops that take a result of the forward call, each with that result's position.
constexpr auto kSaved = std::to_array<std::pair<std::string_view, size_t>>({
    {"output", 0},    {"out", 0},         {"cdist", 0},     {"pdist", 0},       {"neg_log_likelihood", 0},
    {"indices", 1},   {"mask", 1},        {"mean", 1},      {"save_mean", 1},   {"logsumexp", 1},
    {"log_alpha", 1}, {"buffer", 1},      {"is_target", 1}, {"saved_norms", 1}, {"offset2bag", 1},
    {"rstd", 2},      {"save_invstd", 2}, {"save_var", 2},  {"bag_size", 2},    {"maximum_indices", 3},
});

Args gradient(Draw& d, const Op& op) {
  d.be_careful();
  d.tame();
  const Op& forward = forward_op(op);
  const Invocation call = Invocation::of(forward, draw_arguments(d, forward)).completed();
  Results results;
  try {
    results = thrifty_results(call);
  } catch (const Error& error) {
    fail(ErrorKind::unsupported, "a refused call has no gradient: {}", error.what());
  }
  const Tensor& output = results.front().tensor();
  const Tensor input = call.tensors().front();
  if (!is_floating(output.dtype()) || !has_one_answer(call) || same(output.numel(), 0) || same(input.numel(), 0))
    fail(ErrorKind::unsupported, "autograd would not call {}", op.name());
  Kwargs chosen{{op.signature.parameters[op.signature.position_of("grad_output").value_or(0)].name,
                 d.image(sizes_of(output), output.dtype())}};
  const Args args = call.flattened();
  const auto given = [&](std::string_view name) {
    const auto position = forward.signature.position_of(name);
    return position ? args[*position] : Value();
  };
  for (const auto& [parameter, value] : llvm::zip(forward.signature.parameters, args)) {
    const bool is_open = value.is_none() && (parameter.name == "start" || parameter.name == "end");
    chosen.emplace_back(parameter.name, is_open ? Value(parameter.name == "start" ? 0 : INT64_MAX) : value);
  }
  for (const auto& [name, position] : kSaved) {
    if (position < results.size()) chosen.emplace_back(name, results[position]);
  }
  const auto wants = [&](std::string_view parameter) { return !given(parameter).is_none() && d.chance(0.8); };
  // oneDNN computes the gradients of both parameters or of neither.
  const bool wants_weight = wants("weight");
  const bool wants_bias = op.signature.position_of("bias_sizes") ? wants_weight : wants("bias");
  Value::List mask{d.chance(0.8), wants_weight, wants_bias};
  if (const auto position = op.signature.position_of("output_mask"))
    mask.resize(op.signature.parameters[*position].repeats);
  const Kwargs more{{"output_mask", mask},
                    {"sizes", given("source").is_none() ? Shape() : given("source").tensor().shape()},
                    {"saved_v", given("v")},
                    {"saved_g", given("g")},
                    {"num_weights", input.rank() > 0 ? input.size(0) : 0},
                    {"input_size", input.shape()},
                    {"input_sizes", input.shape()},
                    {"input_dtype", input.dtype()},
                    {"bias_sizes", given("bias").is_none() ? Value() : Value(given("bias").tensor().shape())},
                    {"dim", given("dimension")},
                    {"train", given("training")},
                    {"update", given("training")},
                    {"reserve", d.tensor({0}, DType::uint8)},
                    {"self_or_result", input},
                    {"is_result", false},
                    {"self_is_result", false}};
  llvm::append_range(chosen, more);
  return by_signature(d, op, chosen);
}

}  // namespace

DrawArguments gradient_arguments(const Op& op) {
  return llvm::StringRef(op.family()).contains("_backward") && op.indices.name.empty() ? gradient : nullptr;
}

}  // namespace primref
