// An LSTM in float32. Its rule takes some twenty calls for each step, and this takes one product and one loop.
#include <primref/meta/dims.h>
#include <primref/prims/prims.h>

#include "kernels.h"
#include "support/packed.h"
#include "support/parallel.h"
#include "tiles.h"

namespace primref::cpu {
namespace {

/// One step of one sequence. `gates` has what the input adds to them, and is spoilt.
void update(float* output, float* memory, float* gates, const float* from_state, int64_t width) {
#pragma omp simd
  for (int64_t i = 0; i < 4 * width; ++i) gates[i] += from_state[i];
  float* admits = gates;
  const float* keeps = gates + width;
  float* candidate = gates + 2 * width;
  float* shows = gates + 3 * width;
  apply_curve(Curve::sigmoid, admits, admits, 2 * width);
  apply_curve(Curve::tanh, candidate, candidate, width);
  apply_curve(Curve::sigmoid, shows, shows, width);
#pragma omp simd
  for (int64_t i = 0; i < width; ++i) memory[i] = keeps[i] * memory[i] + admits[i] * candidate[i];
  apply_curve(Curve::tanh, output, memory, width);
#pragma omp simd
  for (int64_t i = 0; i < width; ++i) output[i] *= shows[i];
}

/// One layer in one direction. `output` and `memory` are the contiguous state, which it updates.
void run_steps(Builder& b, const Tensor& outputs, const Tensor& output, const Tensor& memory, const Tensor& given_gates,
               const Tensor& weight, bool is_backwards) {
  const Tensor gates = packed(b, given_gates, DType::float32);
  const Tensor columns = transposed(weight);
  const int64_t length = gates.size(0).value();
  const int64_t batch = gates.size(1).value();
  const int64_t width = output.size(1).value();
  for (int64_t step = 0; step < length; ++step) {
    const int64_t time = is_backwards ? length - 1 - step : step;
    const Tensor from_state = b("mm", {output, columns});
    parallel_for(batch, 256 * width, [&](Range some) {
      for (int64_t i = some.begin; i < some.end; ++i) {
        float* own = output.data_as<float>() + i * width;
        update(own, memory.data_as<float>() + i * width, gates.data_as<float>() + (time * batch + i) * 4 * width,
               from_state.data_as<float>() + i * 4 * width, width);
        std::copy_n(own, width, matrix_of<float>(outputs, time).at(i, 0).data);
      }
    });
  }
}

}  // namespace

bool run_lstm(Call& call) {
  Builder& b = call.builder;
  const auto flag = [&](std::string_view name) { return unpack<bool>(call.named(name)); };
  const Tensor& input = call.named("input").tensor();
  const auto state = unpack<Tensors>(call.named("hx"));
  const auto parameters = unpack<Tensors>(call.named("params"));
  const int64_t time_dim = flag("batch_first") ? 1 : 0;
  const auto suits = [](const Tensor& tensor) { return tensor.dtype() == DType::float32 && !same(tensor.numel(), 0); };
  if (call.op.is_random(call.args) || input.rank() != 3 ||
      !llvm::all_of(llvm::concat<const Tensor>(state, parameters), suits) || !suits(input))
    return false;
  // To plan the first step makes all the rule's checks, and is far quicker than to plan every step.
  Args args = call.args;
  args.front() = slice(b, input, time_dim, 0, 1);
  const Call planned(b, call.op, std::move(args));
  const int64_t rows = state[0].size(0).value();
  const int64_t each = flag("has_biases") ? 4 : 2;
  const Size width = state[0].size(2);
  const auto is_bias = [&](const Tensor& tensor) { return tensor.rank() < 2; };
  const auto is_odd_bias = [&](const Tensor& tensor) { return is_bias(tensor) && !same(tensor.numel(), width * 4); };
  if (std::ssize(parameters) != rows * each || !same(state[0].shape(), state[1].shape()) ||
      llvm::count_if(parameters, is_bias) != rows * (each - 2) || llvm::any_of(parameters, is_odd_bias))
    return false;

  const int64_t directions = flag("bidirectional") ? 2 : 1;
  const Tensor last_outputs = clone(b, state[0], MemoryFormat::contiguous_format);
  const Tensor memories = clone(b, state[1], MemoryFormat::contiguous_format);
  Tensor x = transpose(b, input, 0, time_dim);
  for (int64_t layer = 0; layer < rows / directions; ++layer) {
    const Tensor outputs =
        backend().allocate_for(Tensor::fresh(DType::float32, with_size(x.shape(), 2, width * directions)));
    for (int64_t direction = 0; direction < directions; ++direction) {
      const int64_t row = layer * directions + direction;
      const Tensor* own = &parameters[row * each];
      const Tensor gates = b("linear", {x, own[0], each == 4 ? Value(add(b, own[2], own[3])) : Value()});
      run_steps(b, slice(b, outputs, 2, width * direction, width * (direction + 1)), select(b, last_outputs, 0, row),
                select(b, memories, 0, row), gates, own[1], direction == 1);
    }
    x = outputs;
  }
  call.results = {transpose(b, x, 0, time_dim), last_outputs, memories};
  return true;
}

}  // namespace primref::cpu
