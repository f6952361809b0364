// Calls of the losses.
#include <numeric>

#include "calls.h"
#include "check/memory.h"

namespace primref {
namespace {

Tensor signs(Draw& d, const Ints& shape, DType dtype) {
  return d.filled(shape, dtype, true, [&] { return d.one_of({-1, 1}); });
}

/// The tensors share a shape and a dtype, except those whose parameter's name asks for something else.
Args comparing(Draw& d, const Op& op) {
  d.tame();
  const llvm::StringRef family = op.family();
  const bool has_rows = family == "cosine_embedding_loss" || family == "triplet_margin_loss";
  const Ints shape = has_rows ? d.shape(1, 2) : d.shape();
  // Autograd calls a backward op only after a valid forward call, so draw no invalid arguments.
  if (family.contains("backward")) d.be_careful();
  const DType dtype = d.chance(0.7) ? d.precise() : d.floating();
  if (!is_floating(dtype)) fail(ErrorKind::unsupported, "each loss has its own way with other dtypes");
  const int64_t reduction = d.between(0, 2);
  Kwargs chosen{{"reduction", reduction}};
  for (const Parameter& parameter : op.signature.parameters) {
    const std::string& name = parameter.name;
    if (parameter.type != Parameter::Type::tensor || (parameter.is_optional && d.chance(0.5))) continue;
    const bool is_target = name == "target";
    if (name == "grad_output") {
      chosen.emplace_back(name, d.tensor(reduction == 0 ? shape : Ints(), dtype));
    } else if (is_target && (family.contains("embedding") || family.contains("margin"))) {
      chosen.emplace_back(name, signs(d, has_rows ? Ints(shape.begin(), shape.end() - 1) : shape, dtype));
    } else if (family.contains("binary") && !parameter.is_optional && (is_target || !family.contains("logits"))) {
      chosen.emplace_back(name, d.within(shape, dtype, 0, d.slips() ? 2 : 1));
    } else if (family == "poisson_nll_loss" || (is_target && family == "kl_div")) {
      chosen.emplace_back(name, d.within(shape, dtype, 0, 4));
    } else {
      chosen.emplace_back(name, d.tensor(parameter.is_optional ? d.narrower(shape) : shape, dtype));
    }
  }
  for (const char* name : {"weight", "pos_weight"}) chosen.emplace_back(name, Value());
  return by_signature(d, op, chosen);
}

Args classifying(Draw& d, const Op& op) {
  d.tame();
  const llvm::StringRef family = op.family();
  const bool is_general = family == "nll_loss_nd" || family == "cross_entropy_loss";
  Ints shape = family.contains("2d") ? d.shape(4, 4) : d.shape(1, is_general ? 4 : 2);
  const size_t dim = shape.size() > 1 ? 1 : 0;
  const int64_t classes = shape[dim] = std::max<int64_t>(shape[dim], 1);
  if (family.contains("backward") || llvm::is_contained(shape, 0)) d.be_careful();
  const DType dtype = family.contains("margin") ? d.precise() : d.floating();
  const int64_t ignored = d.one_of({-100, -100, 0, 1});
  const bool has_lists = family.contains("multilabel");
  Ints samples = shape;
  if (!has_lists) samples.erase(samples.begin() + dim);
  const auto label = [&]() -> int64_t {
    if (d.slips()) return d.one_of<int64_t>({classes, -2});
    return d.chance(0.2) && family != "multi_margin_loss" ? (has_lists ? -1 : ignored) : d.between(0, classes - 1);
  };
  const bool has_shares = family == "cross_entropy_loss" && d.chance(0.2);
  // Most kernels have a fast path for the plain mean that models use.
  const bool is_plain = d.chance(0.4);
  const int64_t reduction = is_plain ? 1 : d.between(0, 2);
  return by_signature(
      d, op,
      {{"self", family == "cross_entropy_loss" ? d.logits(shape, dtype) : d.tensor(shape, dtype)},
       {"target", has_shares ? d.within(shape, dtype, 0, 1) : d.filled(samples, DType::int64, true, label)},
       {"grad_output", d.tensor(reduction == 0 ? samples : Ints(), dtype)},
       {"label_smoothing", is_plain ? 0.0 : d.one_of({0.0, 0.1, 0.25, 1.0})},
       {"weight", !is_plain && d.chance(0.6) ? d.within(d.near({classes}), dtype, 0.25, 2) : Tensor()},
       {"total_weight", d.within({}, dtype, 1, 4)},
       {"reduction", reduction},
       {"ignore_index", ignored},
       {"p", d.between(1, d.slips() ? 3 : 2)},
       {"margin", d.one_of({1.0, 0.5})}});
}

Args transcribing(Draw& d, const Op& op) {
  d.be_careful();
  const Ints shape{d.between(1, 11), d.between(1, 3), d.between(2, 4)};
  const int64_t longest = d.between(1, 3);
  Ints frames, counts;
  const bool is_even = d.chance(0.2);
  for (int64_t sample = 0; sample < shape[1]; ++sample) {
    frames.push_back(is_even ? shape[0] : d.between(1, shape[0]));
    counts.push_back(is_even ? longest : d.between(0, longest));
  }
  const auto lengths = [&](const Ints& values) -> Value {
    if (op.signature.parameters[2].is_list) return values;
    return make_tensor(DType::int64, Size(std::ssize(values)), std::vector<Scalar>(values.begin(), values.end()));
  };
  const Ints targets =
      d.chance(0.5) ? Ints{shape[1], longest} : Ints{std::accumulate(counts.begin(), counts.end(), INT64_C(0))};
  const Kwargs chosen{
      {"log_probs", d.within(shape, d.precise(), -3, 0)},
      {"targets", contiguous_copy(d.within(targets, DType::int64, 1, static_cast<double>(shape[2] - 1)))},
      {"input_lengths", lengths(frames)},
      {"target_lengths", lengths(counts)},
      {"blank", 0},
      {"reduction", d.between(0, 2)}};
  return by_signature(d, op, chosen);
}

Args projecting(Draw& d, const Op& op) {
  d.be_careful();
  const DType dtype = d.precise();
  // The rows, their width and the classes.
  const Ints sizes{d.size() + d.between(1, 6), std::max<int64_t>(d.size(), 1), std::max<int64_t>(d.size(), 2)};
  const auto tensor = [&](const Ints& shape) { return d.within(shape, dtype, -2, 2); };
  const bool has_shares = op.signature.position_of("reduction") && d.chance(0.3);
  const int64_t ignored = d.one_of({-100, 0});
  const auto label = [&] { return d.chance(0.2) ? ignored : d.between(0, sizes[2] - 1); };
  const Kwargs chosen{{"input", tensor({sizes[0], sizes[1]})},
                      {"linear_weight", tensor({sizes[2], sizes[1]})},
                      {"target", has_shares ? d.within({sizes[0], sizes[2]}, dtype, 0, 1)
                                            : d.filled({sizes[0]}, DType::int64, true, label)},
                      {"linear_bias", d.chance(0.5) ? tensor({sizes[2]}) : Tensor()},
                      {"weight", d.chance(0.5) ? d.within({sizes[2]}, dtype, 0.25, 2) : Tensor()},
                      {"reduction", d.one_of({"mean", "sum"})},
                      {"ignore_index", ignored},
                      {"label_smoothing", 0.0},
                      {"batch_chunk_size", d.between(1, 5)},
                      {"acc_policy", "accurate"},
                      {"acc_dtype", dtype}};
  return by_signature(d, op, chosen);
}

}  // namespace

DrawArguments loss_arguments(const Op& op) {
  const llvm::StringRef family = op.family();
  if (family == "ctc_loss" || family == "_ctc_loss") return transcribing;
  if (op.signature.position_of("linear_weight")) return projecting;
  // The gradients of the margin losses are drawn from their forward calls.
  if (!op.signature.position_of("reduction") || (family.contains("multi") && family.contains("backward")))
    return nullptr;
  return op.signature.position_of("ignore_index") || family.contains("multi") ? classifying : comparing;
}

}  // namespace primref
