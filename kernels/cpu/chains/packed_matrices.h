// The second argument of a product in a chain. It is copied into panels once, and then serves every block.
#pragma once

#include <primref/graph/builder.h>

namespace primref::cpu {

class PackedMatrices {
 public:
  /// A floating matrix, or a batch of them.
  PackedMatrices(Builder& b, const Tensor& matrices);

  /// `out = left * matrix`, with as many of the matrix's first rows and columns as those two have use for.
  void multiply(Builder& b, const Tensor& out, const Tensor& left, int64_t matrix) const;

  int64_t count() const { return panels_.size(0).value(); }
  int64_t bytes() const { return panels_.bytes_needed(); }
  bool is_finite(int64_t matrix) const { return is_finite_[matrix] != 0; }

 private:
  template <class T>
  void pack(const Tensor& matrices);
  template <class T>
  void multiply_as(const Tensor& out, const Tensor& left, int64_t matrix) const;

  /// Its dims are the matrices, their panels, and a panel's rows and columns.
  Tensor panels_;
  std::vector<uint8_t> is_finite_;
};

}  // namespace primref::cpu
