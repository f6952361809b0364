// Matrix products by OpenBLAS.
#include <primref/prims/prims.h>

#include <climits>

#include "blas.h"
#include "kernels.h"

namespace primref::cpu {
namespace {

constexpr int64_t kTileRows = 256;
constexpr int64_t kTileColumns = 512;

/// A matrix, or a batch of them, as BLAS takes it.
struct Operand {
  Operand(Builder& b, const Tensor& given) : tensor(given) {
    if (!read_layout()) {
      tensor = clone(b, given, MemoryFormat::contiguous_format);
      read_layout();
    }
  }

  template <class T>
  const T* at(int64_t batch, int64_t row, int64_t column) const {
    const int64_t within = transpose == CblasTrans ? column * pitch + row : row * pitch + column;
    return tensor.data_as<T>() + batch * tensor.stride(0).value() + within;
  }

  Tensor tensor;
  CBLAS_TRANSPOSE transpose = CblasNoTrans;
  int64_t pitch = 0;

 private:
  bool read_layout() {
    const int64_t last = tensor.rank() - 1;
    const auto runs_along = [&](int64_t inner, int64_t outer) {
      const int64_t length = tensor.size(inner).value();
      pitch = same(tensor.size(outer), 1) ? length : tensor.stride(outer).value();
      transpose = inner == last ? CblasNoTrans : CblasTrans;
      return (length == 1 || same(tensor.stride(inner), 1)) && pitch >= length && pitch <= INT_MAX;
    };
    return runs_along(last, last - 1) || runs_along(last - 1, last);
  }
};

template <class T, auto kGemm>
void multiply(const Tensor& out, const Operand& left, const Operand& right) {
  const int64_t last = out.rank() - 1;
  const int64_t rows = out.size(last - 1).value();
  const int64_t columns = out.size(last).value();
  const int64_t depth = left.tensor.size(last).value();
  const int64_t down = divide_up(rows, kTileRows);
  const int64_t across = divide_up(columns, kTileColumns);
  const int64_t tiles = out.numel().value() / (rows * columns) * down * across;
  for_each_blas_tile(tiles, blas_threads(tiles, out.numel().value() * depth), [&](int64_t tile) {
    const int64_t batch = tile / (down * across);
    const Range i = Range{0, rows}.part(tile / across % down, down);
    const Range j = Range{0, columns}.part(tile % across, across);
    kGemm(CblasRowMajor, left.transpose, right.transpose, i.size(), j.size(), depth, 1, left.at<T>(batch, i.begin, 0),
          left.pitch, right.at<T>(batch, 0, j.begin), right.pitch, 0,
          out.data_as<T>() + (batch * rows + i.begin) * columns + j.begin, columns);
  });
}

void product_kernel(Builder& b, const Result& out, const Tensor& self, const Tensor& mat2) {
  if (out.dtype() == DType::float32) return multiply<float, cblas_sgemm>(out, {b, self}, {b, mat2});
  if (out.dtype() == DType::float64) return multiply<double, cblas_dgemm>(out, {b, self}, {b, mat2});
  const Tensor wide = backend_of(b).allocate_for(Tensor::fresh(DType::float32, out.shape()));
  product_kernel(b, {wide}, cast(b, self, DType::float32), cast(b, mat2, DType::float32));
  copy_(b, out, wide);
}

bool accepts(const Call& call) {
  const auto suits = [](const Value& operand) {
    const Tensor& matrix = operand.tensor();
    return is_floating(matrix.dtype()) &&
           llvm::all_of(matrix.shape(), [](const Size& size) { return size.value() > 0 && size.value() <= INT_MAX; });
  };
  return llvm::all_of(call.args, suits);
}

}  // namespace

void add_products(AddKernel add) {
  for (const char* op : {"mm", "bmm"}) add(op, {.run = product_kernel, .accepts = accepts});
}

}  // namespace primref::cpu
