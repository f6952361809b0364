// The fused optimizers. A step is limited by memory, so it must read and write each tensor once, which no chain does
// for several results.
#include <primref/core/large_unsigned.h>
#include <primref/meta/overlap.h>

#include "kernels.h"
#include "support/blocks.h"

namespace primref::cpu {
namespace {

/// The order of a group's tensors. Only Adam has more than one tensor of state.
enum Role : size_t { kParameter, kGradient, kState, kMeanSquare, kLargestSquare, kMostTensors };
template <class T>
using Blocks = std::array<T*, kMostTensors>;

/// One parameter's part in a call.
struct Group {
  Group(const Call& call, size_t position) : call(call), position(position) {
    for (const char* list :
         {"self", "grads", "exp_avgs", "exp_avg_sqs", "max_exp_avg_sqs", "momentum_buffer_list", "state_sums"}) {
      const bool is_unused = (list == std::string_view("max_exp_avg_sqs") && !is_set("amsgrad")) ||
                             (list == std::string_view("momentum_buffer_list") && number("momentum") == 0);
      if (!call.named(list).is_none() && !is_unused) tensors.push_back(item(list));
    }
  }

  Tensor item(std::string_view list) const { return call.named(list).get<Value::List>()[position].tensor(); }
  bool is_set(std::string_view flag) const { return call.arg<std::optional<bool>>(flag).value_or(false); }
  /// For a number, or a tensor of one element. It is 0 if there is no such argument.
  double number(std::string_view name) const {
    const Value& given = name == "state_steps" ? item(name) : call.named(name);
    if (const auto* tensor = given.get_if<Tensor>()) return only_number(*tensor).as<double>();
    return given.is_none() ? 0 : unpack<double>(given);
  }

  const Call& call;
  size_t position;
  /// Whether the decay shrinks the parameter, as in AdamW, rather than adding to the gradient.
  bool decouples_decay = false;
  llvm::SmallVector<Tensor, kMostTensors> tensors;
};

template <class T>
struct Adam {
  explicit Adam(const Group& g) {
    const double steps = g.number("state_steps");
    const double rate = g.number("lr");
    kept = static_cast<T>(g.decouples_decay ? 1 - rate * g.number("weight_decay") : 1);
    // The mean starts from the nearer end, as `lerp` does.
    const auto weight = static_cast<T>(1 - g.number("beta1"));
    starts_from_mean = std::fabs(weight) < T{0.5};
    share = starts_from_mean ? weight : weight - 1;
    beta2 = static_cast<T>(g.number("beta2"));
    rest2 = static_cast<T>(1 - g.number("beta2"));
    step = static_cast<T>(rate / (1 - std::pow(g.number("beta1"), steps)));
    root = static_cast<T>(std::sqrt(1 - std::pow(g.number("beta2"), steps)));
    eps = static_cast<T>(g.number("eps"));
  }

  static void update(Adam a, Blocks<T> blocks, const T* grad, int64_t count) {
    T* parameter = blocks[kParameter];
    T* mean = blocks[kState];
    T* square = blocks[kMeanSquare];
    const T* start = a.starts_from_mean ? mean : grad;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      mean[i] = start[i] + a.share * (grad[i] - mean[i]);
      square[i] = square[i] * a.beta2 + grad[i] * a.rest2 * grad[i];
    }
    if (T* largest = blocks[kLargestSquare]) {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) largest[i] = kLarger(square[i], largest[i]);
      square = largest;
    }
#pragma omp simd
    for (int64_t i = 0; i < count; ++i)
      parameter[i] = parameter[i] * a.kept - mean[i] * a.step / (std::sqrt(square[i]) / a.root + a.eps);
  }

  bool starts_from_mean;
  T kept, share, beta2, rest2, step, root, eps;
};

template <class T>
struct Descent {
  explicit Descent(const Group& g)
      : is_first(g.is_set("is_first_step")),
        looks_ahead(g.is_set("nesterov")),
        rate(static_cast<T>(g.number("lr"))),
        momentum(static_cast<T>(g.number("momentum"))),
        undamped(static_cast<T>(1 - g.number("dampening"))) {}

  static void update(Descent d, Blocks<T> blocks, const T* grad, int64_t count) {
    T* parameter = blocks[kParameter];
    T* speed = blocks[kState];
    if (speed != nullptr && d.is_first) {
      std::copy_n(grad, count, speed);
    } else if (speed != nullptr) {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) speed[i] = speed[i] * d.momentum + grad[i] * d.undamped;
    }
    if (speed != nullptr && d.looks_ahead) {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) parameter[i] -= (grad[i] + speed[i] * d.momentum) * d.rate;
      return;
    }
    const T* direction = speed != nullptr ? speed : grad;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) parameter[i] -= direction[i] * d.rate;
  }

  bool is_first, looks_ahead;
  T rate, momentum, undamped;
};

template <class T>
struct Adagrad {
  explicit Adagrad(const Group& g)
      : rate(static_cast<T>(g.number("lr") / ((g.number("state_steps") - 1) * g.number("lr_decay") + 1))),
        eps(static_cast<T>(g.number("eps"))) {}

  static void update(Adagrad a, Blocks<T> blocks, const T* grad, int64_t count) {
    T* parameter = blocks[kParameter];
    T* squares = blocks[kState];
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      squares[i] += grad[i] * grad[i];
      parameter[i] -= grad[i] * a.rate / (std::sqrt(squares[i]) + a.eps);
    }
  }

  T rate, eps;
};

/// What the step descends along. A scaled gradient also loses its scale in place.
template <class T>
void find_gradient(T* found, T* given, const T* parameter, const T* scale, T sign, T decay, int64_t count) {
  if (scale != nullptr) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) given[i] /= *scale;
  }
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) found[i] = decay != 0 ? given[i] * sign + parameter[i] * decay : given[i] * sign;
}

template <class T, class Method>
void step(const Group& group) {
  const Method method(group);
  const bool is_scaled = !group.call.named("grad_scale").is_none();
  const auto scale = static_cast<T>(group.number("grad_scale"));
  const T sign = group.is_set("maximize") ? -1 : 1;
  const auto decay = static_cast<T>(group.decouples_decay ? 0 : group.number("weight_decay"));
  llvm::SmallVector<BlockAccess<T>, kMostTensors> tensors;
  for (const Tensor& tensor : group.tensors) tensors.emplace_back(tensor);
  for_each_block(group.tensors, [&](const Stretch& at) {
    std::array<Block<T>, kMostTensors + 1> rooms;
    Blocks<T> blocks{};
    for (size_t i = 0; i < tensors.size(); ++i) {
      tensors[i].read(at, i, rooms[i]);
      blocks[i] = tensors[i].place(at, i, rooms[i]);
    }
    // Short pieces keep all the tensors' streams from memory flowing at once.
    constexpr int64_t kPiece = 128;
    for (int64_t done = 0; done < at.count(); done += kPiece) {
      Blocks<T> pieces{};
      for (size_t i = 0; i < tensors.size(); ++i) pieces[i] = blocks[i] + done;
      const int64_t count = std::min(kPiece, at.count() - done);
      widest<T, find_gradient<T>>()(rooms.back().data(), pieces[kGradient], pieces[kParameter],
                                    is_scaled ? &scale : nullptr, sign, decay, count);
      widest<T, Method::update>()(method, pieces, rooms.back().data(), count);
    }
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (i != kGradient || is_scaled) tensors[i].write(at, i, blocks[i]);
    }
  });
}

size_t group_count(const Call& call) { return call.args.front().get<Value::List>().size(); }

template <template <class> class Method, bool kDecouplesDecay = false>
void optimizer_kernel(Call& call) {
  for (size_t position = 0; position < group_count(call); ++position) {
    Group group(call, position);
    group.decouples_decay = kDecouplesDecay;
    // A step is skipped if the gradient scaler has found an overflow.
    if (group.number("found_inf") == 1) continue;
    group.tensors.front().dtype() == DType::float64 ? step<double, Method<double>>(group)
                                                    : step<float, Method<float>>(group);
  }
}

/// Where a parameter's tensors overlap, the order of the rule's reads and writes would show.
bool has_separate_tensors(const Call& call) {
  for (size_t position = 0; position < group_count(call); ++position) {
    const Group group(call, position);
    Tensors others;
    for (const char* name : {"lr", "grad_scale", "found_inf"})
      call.named(name).for_each_tensor([&](const Tensor& number) { others.push_back(number); });
    if (!call.named("state_steps").is_none()) others.push_back(group.item("state_steps"));
    if (!llvm::all_of(others, [](const Tensor& number) { return is_floating(number.dtype()); })) return false;
    for (const Tensor& tensor : group.tensors) {
      const auto overlaps = [&](const Tensor& other) { return may_overlap(tensor, other); };
      if (!has_distinct_elements(tensor) || llvm::any_of(others, overlaps)) return false;
      others.push_back(tensor);
    }
  }
  return true;
}

}  // namespace

void add_optimizers(AddKernel add) {
  const auto add_both = [&](std::string_view name, const Stage& run) {
    for (const char* overload : {"", ".tensor_lr"})
      add(fmt::format("_fused_{}_{}", name, overload), {.run = run, .accepts = has_separate_tensors});
  };
  add_both("adam", optimizer_kernel<Adam>);
  add_both("adamw", optimizer_kernel<Adam, true>);
  add_both("sgd", optimizer_kernel<Descent>);
  add_both("adagrad", optimizer_kernel<Adagrad>);
}

}  // namespace primref::cpu
