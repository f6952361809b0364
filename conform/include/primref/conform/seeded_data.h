#pragma once

#include <primref/core/elements.h>
#include <primref/io/json.h>

namespace primref {

/// A few numbers that stand for a tensor's elements, whatever its size. Case files hold them, so what they mean must
/// never change. docs/formats.md has the formula.
struct SeededData {
  /// A tensor with more elements is written by its seed, if it has one.
  static constexpr int64_t kMostElementsListed = 1024;

  static SeededData from_json(const Json& json);
  std::string json() const;

  /// By its place in row-major order.
  Scalar element(int64_t place) const;
  void fill(const Tensor& tensor) const;
  bool describes(const Tensor& tensor) const;

  uint64_t seed = 0;
  /// An element is one of `count` numbers from `low` on, `step` apart: at random, or in turn if they rise.
  double low = 0;
  double step = 1;
  int64_t count = 1;
  bool rises = false;
  /// This share of the elements is instead picked from `values`, in runs of `run` equal elements.
  double share = 0;
  std::vector<Scalar> values;
  int64_t run = 1;
};

/// The candidate that describes a large tensor, if any does. A tensor whose elements are all equal needs no seed.
std::optional<SeededData> seed_of(const Tensor& tensor, llvm::ArrayRef<SeededData> candidates);

}  // namespace primref
