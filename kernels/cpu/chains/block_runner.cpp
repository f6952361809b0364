#include "block_runner.h"

#include <primref/meta/dims.h>
#include <primref/prims/prims.h>

#include "indexing/movers.h"
#include "rows_in_place.h"
#include "support/block_cache.h"

namespace primref::cpu {
namespace {

using Kind = Chain::Kind;
using Role = MaskedColumns::Role;

Walk walk_over_rows(const Tensor& tensor, size_t trailing_rank) {
  Walk walk = Walk::over(tensor.shape(), tensor);
  walk.dims.pop_back_n(trailing_rank);
  walk.collapse();
  walk.pad_to(1);
  return walk;
}

/// Copies some of a tensor's evenly spaced rows into contiguous memory.
void pick_rows(std::byte* to, const Tensor& tensor, const Ints& row_shape, int64_t pitch,
               llvm::ArrayRef<int64_t> rows) {
  const int64_t size = size_of(tensor.dtype());
  Walk walk(2);
  int64_t width = 1;
  for (int64_t i = 1; i <= std::ssize(row_shape); width *= row_shape.end()[-i++])
    walk.dims.insert(walk.dims.begin(), {row_shape.end()[-i], {width, tensor.strides().end()[-i].value()}});
  walk.collapse();
  walk.pad_to(1);
  const Dim& line = walk.dims.back();
  std::array<int64_t, kBatchRows> ramp, offsets;
  fill_ramp(ramp.data(), std::ssize(rows), width);
  for (int64_t done = 0; done < std::ssize(rows); done += kBatchRows) {
    const int64_t count = std::min(kBatchRows, std::ssize(rows) - done);
    for (int64_t i = 0; i < count && pitch != 1; ++i) offsets[i] = rows[done + i] * pitch;
    walk.for_each(1, [&](const Ints& at) {
      copy_batch({{to + (done * width + at[0]) * size, ramp.data(), line.strides[0], width == 1},
                  {tensor.data() + at[1] * size, pitch == 1 ? &rows[done] : offsets.data(), line.strides[1]},
                  count,
                  line.size},
                 size);
    });
  }
}

}  // namespace

BlockRunner::BlockRunner(const PreparedChain& prepared)
    : prepared_(prepared), chain_(prepared.chain), builder_(backend()), stations_(chain_.steps.size()) {
  const int64_t most_rows = prepared.block_rows + 1;
  for (const int64_t row_bytes : prepared.buffer_row_bytes) buffers_.push_back(allocate(most_rows * row_bytes));
  for (const size_t i : prepared.order) {
    for (const Chain::Operand& operand : chain_.steps[i].operands) {
      Window& window = stations_[i].operands.emplace_back();
      if (operand.step) continue;
      window.rows = walk_over_rows(operand.tensor, operand.row_shape.size());
      if (prepared.scatters() && window.rows->dims.back().strides[0] != 0)
        window.copy = allocate(most_rows * Chain::bytes_of(operand.row_shape, operand.tensor.dtype()));
    }
  }
  if (!prepared.scatters())
    stations_.back().result.rows = walk_over_rows(chain_.result, chain_.steps.back().row_shape.size());
}

std::byte* BlockRunner::allocate(int64_t bytes) {
  scratch_bytes_ += bytes;
  return memory_.emplace_back(cpu::allocate(bytes)).data.get();
}

void BlockRunner::run(Range rows) {
  rows_ = rows;
  if (!run_steps(true)) run_steps(false);
}

void BlockRunner::run(const int64_t* rows) {
  picked_ = rows;
  run(Range{0, prepared_.block_rows});
}

bool BlockRunner::is_narrow(size_t step) const { return dropped_ > 0 && prepared_.masked->roles[step] == Role::narrow; }

bool BlockRunner::run_steps(bool may_narrow) {
  const std::optional<MaskedColumns>& masked = prepared_.masked;
  const auto band =
      may_narrow && prepared_.bands ? prepared_.bands->find(rows_.begin % chain_.period) : MaskBands::Band();
  dropped_ = band.dropped;
  bool must_survey = masked && may_narrow && !band.flags;
  for (const size_t i : prepared_.order) {
    const bool is_condition = masked && masked->roles[i] == Role::condition;
    if (!is_condition && std::exchange(must_survey, false)) survey_mask();
    if (band.flags && (is_condition || i == masked->step)) {
      if (!is_condition) mask_band(band);
    } else if (!run_step(i)) {
      return false;
    }
  }
  return true;
}

void BlockRunner::survey_mask() {
  const MaskedColumns& masked = *prepared_.masked;
  // The condition's window is aimed at all its columns here, so the call has to be made anew.
  aim_operand(masked.step, 0);
  stations_[masked.step].call.reset();
  const Tensor& flags = stations_[masked.step].operands.front().tensor;
  dropped_ = masked.droppable(flags);
  if (prepared_.bands) prepared_.bands->keep(rows_.begin % chain_.period, flags, dropped_, masked.masks_if);
}

void BlockRunner::mask_band(const MaskBands::Band& band) {
  const MaskedColumns& masked = *prepared_.masked;
  const Chain::Step& step = chain_.steps[masked.step];
  Station& station = stations_[masked.step];
  for (size_t i = 1; i < step.operands.size(); ++i) {
    if (i != masked.varying) aim_operand(masked.step, i);
  }
  const std::array windows{&station.operands.front(), &station.operands[masked.varying], &station.result};
  const Tensor& values = stations_[*step.operands[masked.varying].step].result.tensor;
  windows[0]->tensor = band.flags;
  windows[1]->tensor = windows[2]->tensor = values.view(band.flags.shape(), values.strides(), band.first);
  make_call(masked.step);
  station.kernel->run(*station.call);
  for (Window* window : windows) window->tensor = {};
}

bool BlockRunner::aim(Window& window, std::byte* data, DType dtype, const Ints& row_shape, int64_t dropped,
                      bool is_packed, const Tensor* outside) {
  const bool is_new = !window.tensor || !same(window.tensor.size(0), rows_.size()) || window.dropped != dropped;
  if (is_new) {
    Shape shape = with_new_dim(to_shape(row_shape), 0, rows_.size());
    Shape strides = contiguous_strides(shape);
    if (dropped > 0) shape.back() += -dropped;
    if (outside != nullptr) {
      strides =
          with_new_dim(Sizes(outside->strides()).take_back(row_shape.size()), 0, window.rows->dims.back().strides[0]);
    } else if (is_packed) {
      strides = contiguous_strides(shape);
    }
    window.tensor = Tensor::fresh(dtype, shape, std::move(strides));
    window.tensor.storage()->bytes = window.tensor.bytes_needed();
    window.dropped = dropped;
  }
  if (outside != nullptr) data = outside->data() + window.rows->at(rows_.begin)[0] * size_of(dtype);
  // The memory outlives the window, which needn't own it.
  window.tensor.storage()->data = {std::shared_ptr<std::byte>(), data};
  return is_new;
}

bool BlockRunner::aim_operand(size_t step, size_t operand) {
  const Chain::Operand& read = chain_.steps[step].operands[operand];
  Window& window = stations_[step].operands[operand];
  const bool is_packed = read.step && is_narrow(*read.step);
  const bool is_cut = is_narrow(step) && chain_.steps[step].kind == Kind::elementwise && read.row_shape[0] > 1;
  const int64_t dropped = is_packed || is_cut ? dropped_ : 0;
  if (read.step) {
    return aim(window, buffers_[prepared_.buffers[*read.step]], chain_.steps[*read.step].dtype, read.row_shape, dropped,
               is_packed, nullptr);
  }
  if (window.copy != nullptr) {
    pick_rows(window.copy, read.tensor, read.row_shape, window.rows->dims.back().strides[0],
              {picked_, static_cast<size_t>(rows_.size())});
  }
  return aim(window, window.copy, read.tensor.dtype(), read.row_shape, dropped, false,
             window.copy != nullptr ? nullptr : &read.tensor);
}

void BlockRunner::make_call(size_t index) {
  const Chain::Step& step = chain_.steps[index];
  Station& station = stations_[index];
  Args args = step.args;
  for (const auto& [operand, window] : llvm::zip(step.operands, station.operands)) {
    Value& arg = args[operand.argument];
    if (operand.item) {
      auto list = arg.get<Value::List>();
      list[*operand.item] = window.tensor;
      arg = std::move(list);
    } else {
      arg = window.tensor;
    }
  }
  // A gather's kernel refuses by what the meta rule has recorded. The others do without that rule.
  Call& call = step.op->indices.name.empty() ? station.call.emplace(builder_, *step.op, std::move(args), Results())
                                             : station.call.emplace(builder_, *step.op, std::move(args));
  call.results = {station.result.tensor};
  station.kernel = backend().kernel_for(call);
  station.loops.reset();
}

void BlockRunner::run_and_catch(Station& station) {
  const int64_t calls = builder_.calls;
  station.loops.emplace([&] { station.kernel->run(*station.call); });
  if (builder_.calls != calls || station.loops->empty()) station.loops.reset();
}

bool BlockRunner::run_step(size_t index) {
  const Chain::Step& step = chain_.steps[index];
  Station& station = stations_[index];
  bool is_new = false;
  for (size_t i = 0; i < step.operands.size(); ++i) is_new |= aim_operand(index, i);
  if (step.kind == Kind::scatter) return true;
  const bool is_root = station.result.rows.has_value();
  is_new |= aim(station.result, is_root ? nullptr : buffers_[prepared_.buffers[index]], step.dtype, step.row_shape,
                is_narrow(index) ? dropped_ : 0, true, is_root ? &chain_.result : nullptr);

  const Tensor& result = station.result.tensor;
  const bool needs_zero = dropped_ > 0 && prepared_.masked->roles[index] == Role::needs_zero;
  if (needs_zero && !ends_with_zeros(station.operands.front().tensor)) return false;
  if (const std::optional<PackedMatrices>& matrices = prepared_.matrices[index]) {
    const int64_t matrix = rows_.begin / (chain_.rows / matrices->count());
    // Zero times an infinity is a NaN.
    if (needs_zero && !matrices->is_finite(matrix)) return false;
    matrices->multiply(builder_, result, station.operands.front().tensor, matrix);
    return true;
  }
  if (const Tensor& table = prepared_.tables[index]) {
    sum_bags(result, table, station.operands.front().tensor);
    return true;
  }
  is_new = is_new || !station.call;
  if (is_new) make_call(index);
  // Only the elementwise kernels take a result in any layout.
  const bool is_elementwise = step.kind == Kind::elementwise;
  if (station.loops) {
    station.loops->run();
  } else if (station.kernel != nullptr && is_elementwise && is_new && !prepared_.masked) {
    // Under a mask the blocks keep changing their width, so a caught loop would seldom run again.
    run_and_catch(station);
  } else if (station.kernel != nullptr && (!is_root || is_elementwise || is_contiguous(result))) {
    station.kernel->run(*station.call);
  } else {
    copy_(builder_, result, builder_.call(*step.op, station.call->args).front().tensor());
  }
  return true;
}

}  // namespace primref::cpu
