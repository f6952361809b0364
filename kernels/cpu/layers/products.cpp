// `mm` and `bmm` of floating dtypes.
#include <primref/prims/prims.h>

#include "kernels.h"
#include "tiles.h"

namespace primref::cpu {
namespace {

/// So many rows of the left operand stay in a core's own cache. Each tile copies its columns of the right one.
constexpr int64_t kTileRows = 44 * kPanelRows;
constexpr int64_t kTilesPerThread = 6;

template <class T>
Matrix<T> matrix_of(const Tensor& tensor, int64_t batch) {
  const int64_t last = tensor.rank() - 1;
  return {tensor.data_as<T>() + batch * tensor.stride(0).value(), tensor.stride(last - 1).value(),
          tensor.stride(last).value()};
}

template <class T>
void multiply(const Tensor& out, const Tensor& left, const Tensor& right) {
  const int64_t last = out.rank() - 1;
  const ProductSizes sizes{out.size(last - 1).value(), left.size(last).value(), out.size(last).value()};
  const int64_t batches = out.numel().value() / (sizes.rows * sizes.columns);
  // With few rows, reading the right operand takes longer than multiplying.
  const int threads =
      threads_for_products(batches * std::max(sizes.rows, 4 * kPanelRows) * sizes.depth * sizes.columns);
  const int64_t wanted = threads == 1 ? 1 : divide_up(threads * kTilesPerThread, batches);
  // Tiles are made of groups of rows, and of panels.
  const int64_t width = panel_loops<T>().width;
  const Range groups{0, divide_up(sizes.rows, kPanelRows)};
  const Range panels{0, divide_up(sizes.columns, width)};
  const int64_t across = std::min(divide_up(wanted, divide_up(sizes.rows, kTileRows)), panels.size());
  const int64_t down = std::clamp(divide_up(wanted, across), divide_up(sizes.rows, kTileRows), groups.size());
  run_tasks(batches * down * across, threads, [&](int64_t tile) {
    const int64_t batch = tile / (down * across);
    const Range i = groups.part(tile / across % down, down);
    const Range j = panels.part(tile % across, across);
    const int64_t row = i.begin * kPanelRows;
    const int64_t column = j.begin * width;
    multiply_tile<T>(
        matrix_of<T>(out, batch).at(row, column), matrix_of<const T>(left, batch).at(row, 0),
        matrix_of<const T>(right, batch).at(0, column),
        {std::min(i.end * kPanelRows, sizes.rows) - row, sizes.depth, std::min(j.end * width, sizes.columns) - column},
        false);
  });
}

void product_kernel(Builder& b, const Result& out, const Tensor& self, const Tensor& mat2) {
  if (out.dtype() == DType::float32) return multiply<float>(out, self, mat2);
  if (out.dtype() == DType::float64) return multiply<double>(out, self, mat2);
  const Tensor wide = backend_of(b).allocate_for(Tensor::fresh(DType::float32, out.shape()));
  multiply<float>(wide, cast(b, self, DType::float32), cast(b, mat2, DType::float32));
  copy_(b, out, wide);
}

bool accepts(const Call& call) {
  return llvm::all_of(call.args, [](const Value& operand) {
    return is_floating(operand.tensor().dtype()) && !same(operand.tensor().numel(), 0);
  });
}

}  // namespace

void add_products(AddKernel add) {
  for (const char* op : {"mm", "bmm"}) add(op, {.run = product_kernel, .accepts = accepts});
}

}  // namespace primref::cpu
