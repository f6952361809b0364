// An LSTM in float32. Its rule takes some twenty calls for each step, and this takes one product and one loop.
#include <primref/meta/dims.h>
#include <primref/prims/prims.h>

#include "kernels.h"
#include "simd/dots.h"
#include "support/block_cache.h"
#include "support/packed.h"
#include "support/widest.h"
#include "tiles.h"

namespace primref::cpu {
namespace {

constexpr int64_t kGates = 4;
/// With fewer rows in all steps together, copying the weight into panels does not pay.
constexpr int64_t kLeastPackedRows = 16;

/// `gates` has the four gates of `count` cells, one gate after another. The first gate is replaced by the outputs.
void update_cells(float* gates, float* memory, int64_t count) {
  float* admits = gates;
  const float* keeps = gates + count;
  float* candidate = gates + 2 * count;
  float* shows = gates + 3 * count;
  apply_curve(Curve::sigmoid, admits, admits, 2 * count);
  apply_curve(Curve::tanh, candidate, candidate, count);
  apply_curve(Curve::sigmoid, shows, shows, count);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) memory[i] = keeps[i] * memory[i] + admits[i] * candidate[i];
  apply_curve(Curve::tanh, gates, memory, count);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) gates[i] *= shows[i];
}

/// One layer in one direction, whose last output and memory replace the first ones. A task takes a panel's width of
/// cells through one step, so a thread keeps its part of the weight in its cache.
void run_steps(Builder& b, const Tensor& outputs, const Tensor& output, const Tensor& memory, const Tensor& given_gates,
               const Tensor& given_weight, bool is_backwards) {
  const PanelLoops<float> loops = panel_loops<float>();
  const Tensor gates = packed(b, given_gates, DType::float32);
  const Tensor weight = packed(b, given_weight, DType::float32);
  const int64_t length = gates.size(0).value();
  const int64_t batch = gates.size(1).value();
  const int64_t width = output.size(1).value();
  const int64_t tasks = divide_up(width, loops.width);
  // Each step reads the whole weight, which may fit in the caches of several cores but not in that of one.
  const int threads = threads_for(divide_up(batch, kPanelRows) * kGates * width * width * sizeof(float));
  const bool packs = length * batch >= kLeastPackedRows;
  const int64_t panel_size = width * loops.width;
  const Scratch<float> panels(packs ? tasks * kGates * panel_size : 0);
  // For each task, the four gates of its cells, and then their memory.
  const Scratch<float> work((kGates + 1) * batch * width);
  Matrix<const float> previous = matrix_of<const float>(output);
  for (int64_t step = 0; step < length; ++step) {
    const int64_t time = is_backwards ? length - 1 - step : step;
    run_tasks(tasks, threads, [&](int64_t task) {
      const Range cells = Range{task, task + 1}.scaled(loops.width, width);
      const ProductSizes sizes{batch, width, cells.size()};
      const auto part = [&](int64_t i) {
        return Matrix<float>{&work[((kGates + 1) * cells.begin + i * cells.size()) * batch], cells.size(), 1};
      };
      const auto copy = [&](Matrix<float> to, Matrix<float> from) {
        loops.copy(to, from.read_only(), batch, cells.size());
      };
      for (int64_t gate = 0; gate < kGates; ++gate) {
        const int64_t first = gate * width + cells.begin;
        const float* rows = weight.data_as<float>() + first * width;
        copy(part(gate), matrix_of<float>(gates, time).at(0, first));
        if (!packs) {
          add_dots(Dots<float>{part(gate), previous, reinterpret_cast<const std::byte*>(rows), DType::float32, width,
                               sizes});
          continue;
        }
        float* panel = &panels[(task * kGates + gate) * panel_size];
        if (step == 0) loops.pack(panel, {rows, 1, width}, width, cells.size());
        loops.multiply({part(gate), previous, panel, sizes, true, {panel, 0, 0}});
      }
      const Matrix<float> own_memory = matrix_of<float>(memory).at(0, cells.begin);
      if (step == 0) copy(part(kGates), own_memory);
      widest<float, update_cells>()(part(0).data, part(kGates).data, batch * cells.size());
      if (step == length - 1) copy(own_memory, part(kGates));
      copy(matrix_of<float>(outputs, time).at(0, cells.begin), part(0));
    });
    previous = matrix_of<const float>(outputs, time);
  }
  copy_(b, output, select(b, outputs, 0, is_backwards ? 0 : length - 1));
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
