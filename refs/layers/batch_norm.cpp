// Batch and instance normalization. ATen has many spellings of them, which differ in the arguments that they leave out.
#include "families.h"
#include "normalizing.h"

namespace primref {
namespace {

struct BatchNorm {
  explicit BatchNorm(const Call& call)
      : input(call.arg<Tensor>(0)), weight(call.arg<Tensor>(1)), bias(call.arg<Tensor>(2)) {
    running_mean = unpack<Tensor>(call.named("running_mean"));
    running_var = unpack<Tensor>(call.named("running_var"));
    const auto is_set = [&](std::string_view flag) {
      return unpack<std::optional<bool>>(call.named(flag)).value_or(false);
    };
    training = is_set("training") || is_set("use_input_stats");
    momentum = unpack<double>(call.named("momentum"));
    eps = unpack<double>(call.named("eps"));
  }

  DType saved_dtype() const { return parameter_dtype(input, {weight, bias, running_mean, running_var}); }

  bool updates_statistics() const { return training && running_mean; }

  Tensor input;
  Tensor weight;
  Tensor bias;
  Tensor running_mean;
  Tensor running_var;
  bool training;
  double momentum;
  double eps;
};

/// Dims of size 1 make a layout ambiguous. PyTorch's quick path, for operands without gaps, reads it in its own way.
MemoryFormat result_format(const BatchNorm& n) {
  const Tensor& input = n.input;
  for (const Tensor& parameter : {n.weight, n.bias, n.running_mean, n.running_var}) {
    if (parameter && !is_contiguous(parameter)) return suggested_format(input);
  }
  if (is_contiguous(input) || input.rank() < 4 || input.rank() > 5) return MemoryFormat::contiguous_format;
  const MemoryFormat last = input.rank() == 4 ? MemoryFormat::channels_last : MemoryFormat::channels_last_3d;
  return has_strides(input, strides_in(last, input.shape())) ? last : suggested_format(input);
}

Tensors plan(Call& call, Checker& m) {
  const BatchNorm n(call);
  const Tensor& input = n.input;
  if (input.rank() < 2) fail("input {} must have a batch dim and a channel dim", input);
  if (!n.running_mean != !n.running_var) fail(ErrorKind::value, "running_mean and running_var come together");
  if (!n.training && !n.running_mean) fail("without training, the running statistics are needed");
  for (const Tensor& parameter : {n.weight, n.bias, n.running_mean, n.running_var}) {
    if (!parameter) continue;
    m.require(equal_sizes(parameter.shape(), input.size(1)), "the parameter {} must have the shape [{}]", parameter,
              input.size(1));
  }
  const Shape strides = strides_in(result_format(n), input.shape());
  const Size saved = n.training ? input.size(1) : 0;
  return {Tensor::fresh(input.dtype(), input.shape(), strides), Tensor::fresh(n.saved_dtype(), saved),
          Tensor::fresh(n.saved_dtype(), saved)};
}

Tensors native_meta(Call& call, Checker& m) {
  Tensors results = plan(call, m);
  const BatchNorm n(call);
  m.require(!n.training || n.input.numel() > 0, "input {} is empty, so it has no statistics", n.input);
  return results;
}

Tensors with_running_statistics(Builder& b, const BatchNorm& n) {
  const Tensor scale = affine(b, inverse_deviation(b, widened(b, n.running_var), n.eps), n.weight, {});
  const Tensor mean = along_dim(b, widened(b, n.running_mean), 1, n.input.rank());
  const Tensor result = affine(b, sub(b, widened(b, n.input), mean), scale, n.bias, 1);
  return {cast(b, result, n.input.dtype()), full(b, Size(0), 0, n.saved_dtype()), full(b, Size(0), 0, n.saved_dtype())};
}

/// After the three usual results come the new running statistics, if there are any.
Tensors with_batch_statistics(Builder& b, const BatchNorm& n) {
  Ints dims = iota(n.input.rank());
  dims.erase(dims.begin() + 1);
  const Moments moments(b, widened(b, n.input), dims);
  const Tensor mean = flatten(b, moments.mean);
  const Tensor variance = flatten(b, moments.variance);
  const Tensor scale = inverse_deviation(b, variance, n.eps);
  const Tensor result = affine(b, moments.deviations, affine(b, scale, n.weight, {}), n.bias, 1);
  Tensors results{cast(b, result, n.input.dtype()), cast(b, mean, n.saved_dtype()), cast(b, scale, n.saved_dtype())};
  if (!n.running_mean) return results;
  const auto moved = [&](const Tensor& running, const Tensor& latest) {
    const Tensor kept = mul(b, widened(b, running), 1 - n.momentum);
    return cast(b, add(b, kept, mul(b, latest, n.momentum)), running.dtype());
  };
  const Size count = product(without_dim(n.input.shape(), 1));
  results.push_back(moved(n.running_mean, mean));
  results.push_back(moved(n.running_var, div(b, mul(b, variance, count), count - 1)));
  return results;
}

Tensors native(Call& call, Builder& b) {
  const BatchNorm n(call);
  return n.training ? with_batch_statistics(b, n) : with_running_statistics(b, n);
}

/// Goes by one of the forms that write nothing.
Results by_core_form(Call& call, Builder& b) {
  const BatchNorm n(call);
  if (n.updates_statistics()) {
    Results results = b.call(b.ops().at("_native_batch_norm_legit_functional"),
                             {n.input, n.weight, n.bias, n.running_mean, n.running_var, true, n.momentum, n.eps});
    copy_(b, n.running_var, results.pop_back_val().tensor());
    copy_(b, n.running_mean, results.pop_back_val().tensor());
    return results;
  }
  if (n.training) {
    return b.call(b.ops().at("_native_batch_norm_legit.no_stats"),
                  {n.input, n.weight, n.bias, true, n.momentum, n.eps});
  }
  return b.call(b.ops().at("_native_batch_norm_legit_no_training"),
                {n.input, n.weight, n.bias, n.running_mean, n.running_var, n.momentum, n.eps});
}

Tensors functional_meta(Call& call, Checker& m) {
  // PyTorch works on copies of the statistics, so their own layouts have no say in the result's.
  const Tensors copies{contiguous_result(call.arg<Tensor>(3)), contiguous_result(call.arg<Tensor>(4))};
  Call on_copies(call.builder, call.op, call.args, Results());
  llvm::copy(copies, on_copies.args.begin() + 3);
  Tensors results = native_meta(on_copies, m);
  results.append(copies);
  return results;
}

Results functional(Call& call, Builder& b) {
  const BatchNorm n(call);
  if (n.training) {
    const Tensors results = with_batch_statistics(b, n);
    return {results.begin(), results.end()};
  }
  Results results = by_core_form(call, b);
  results.append({clone(b, n.running_mean), clone(b, n.running_var)});
  return results;
}

Tensor batch_norm_meta(Call& call, Checker& m, const Tensor& input) {
  return same(input.numel(), 0) && input.rank() >= 2 ? contiguous_result(input) : plan(call, m).front();
}

Tensor batch_norm(Call& call, Builder& b, const Tensor& input) {
  if (same(input.numel(), 0)) return clone(b, input);
  // The core form refuses to train on an input that turns out to be empty, and this op does not.
  const bool may_be_refused = BatchNorm(call).training && !b.asserted.imply(input.numel() > 0);
  if (!may_be_refused) return by_core_form(call, b).front().tensor();
  const BatchNorm n(call);
  const Tensors results = with_batch_statistics(b, n);
  if (!n.updates_statistics()) return results.front();
  const Tensor has_samples = scalar_tensor(b, (input.numel() > 0).indicator(), DType::boolean);
  copy_(b, n.running_mean, where(b, has_samples, results[3], n.running_mean));
  copy_(b, n.running_var, where(b, has_samples, results[4], n.running_var));
  return results.front();
}

Tensor instance_norm_meta(Call& call, Checker& m) {
  return contiguous_result(batch_norm_meta(call, m, call.arg<Tensor>(0)));
}

/// Each sample moves the running statistics by its own, and the outcomes are averaged.
void update_by_samples(Builder& b, const BatchNorm& n, const Size& pixels) {
  const Shape samples{n.input.size(0), n.input.size(1)};
  const auto for_each_sample = [&](const Tensor& running) { return flatten(b, expand(b, running, samples)); };
  const Tensor as_channels = reshape(b, n.input, {1, product(samples), pixels});
  const Results results = b.call(
      b.ops().at("_native_batch_norm_legit_functional"),
      {as_channels, {}, {}, for_each_sample(n.running_mean), for_each_sample(n.running_var), true, n.momentum, n.eps});
  copy_(b, n.running_mean, b("mean.dim", {view(b, results[3].tensor(), samples), Ints{0}}));
  copy_(b, n.running_var, b("mean.dim", {view(b, results[4].tensor(), samples), Ints{0}}));
}

Tensor instance_norm(Call& call, Builder& b, const Tensor& input) {
  const BatchNorm n(call);
  if (!n.training || same(input.numel(), 0)) return batch_norm(call, b, input);
  const Size pixels = product(Sizes(input.shape()).drop_front(2));
  if (n.updates_statistics()) update_by_samples(b, n, pixels);
  return b("native_group_norm", {input, n.weight, n.bias, input.size(0), input.size(1), pixels, input.size(1), n.eps});
}

/// These forms give a workspace too, which is empty on the CPU.
Results with_workspace(Call& call, Builder& b) {
  const bool updates = call.op.signature.base != "_batch_norm_no_update";
  const bool is_functional = updates && call.op.signature.writes.empty();
  Args args = call.args;
  args.insert(args.begin() + 5, updates);
  Results results =
      b.call(b.ops().at(is_functional ? "_native_batch_norm_legit_functional" : "native_batch_norm"), args);
  results.insert(results.begin() + 3, empty(b, Size(0), DType::uint8));
  return results;
}

}  // namespace

void define_batch_norm(Registry& ops) {
  constexpr std::string_view kSaved = "(Tensor, Tensor, Tensor)";
  const auto add = [&](std::string_view name, std::string_view parameters, std::string_view returns, std::string doc,
                       Stage meta, Stage rule) -> Op& {
    return ops.add({
        .signature = fmt::format("{}(Tensor input, Tensor? weight, Tensor? bias, {}) -> {}", name, parameters, returns),
        .doc = std::move(doc),
        .meta = std::move(meta),
        .rule = std::move(rule),
    });
  };
  const auto updates_in_training = [](Op& op) {
    if (op.signature.writes.empty()) op.also_writes = {"running_mean", "running_var"};
    op.writes_if = [](const Args& args) { return unpack<bool>(args[5]); };
  };
  updates_in_training(
      add("batch_norm",
          "Tensor? running_mean, Tensor? running_var, bool training, float momentum, float eps, bool cudnn_enabled",
          "Tensor",
          "Normalizes each channel by the running statistics, or in training by the batch's, and then updates them.",
          batch_norm_meta, batch_norm));
  updates_in_training(add(
      "instance_norm",
      "Tensor? running_mean, Tensor? running_var, bool use_input_stats, float momentum, float eps, bool cudnn_enabled",
      "Tensor", "`batch_norm` of each sample by itself.", instance_norm_meta, instance_norm));
  const std::string doc = "`batch_norm`, with the batch's mean and inverse standard deviation if it trains.";
  updates_in_training(add("native_batch_norm",
                          "Tensor? running_mean, Tensor? running_var, bool training, float momentum, float eps", kSaved,
                          doc, native_meta, by_core_form));
  constexpr std::string_view kRunning =
      "Tensor running_mean, Tensor running_var, bool training, float momentum, float eps";
  updates_in_training(add("_native_batch_norm_legit",
                          "Tensor(a!) running_mean, Tensor(b!) running_var, bool training, float momentum, float eps",
                          kSaved, doc, native_meta, by_core_form));
  add("_native_batch_norm_legit.no_stats", "bool training, float momentum, float eps", kSaved, doc, native_meta,
      native);
  add("_native_batch_norm_legit_no_training", "Tensor running_mean, Tensor running_var, float momentum, float eps",
      kSaved, "`native_batch_norm` by the running statistics.", native_meta, native);
  add("_native_batch_norm_legit_functional", kRunning, "(Tensor, Tensor, Tensor, Tensor, Tensor)",
      "`native_batch_norm`, followed by the updated running statistics.", functional_meta, functional);
  add_each(ops, {"_batch_norm_with_update", "_batch_norm_with_update_functional", "_batch_norm_no_update"},
           "`native_batch_norm`, with an empty workspace as its fourth result.", with_workspace);
}

}  // namespace primref
