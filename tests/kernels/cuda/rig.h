// Runs one call on the host stand-in for a GPU and on the reference, and compares the two.
#pragma once

#include <primref/conform/subject.h>

#include <random>

#include "host_machine.h"

namespace primref::cuda {

class Rig {
 public:
  explicit Rig(Thresholds thresholds = {}) : backend(host_machine(thresholds, &launches_)) {}

  /// Small whole numbers. Their sums are exact in any order, so one lost or repeated term shows.
  Tensor values(DType dtype, const Shape& shape, int64_t low = -3, int64_t high = 4);
  /// Positions in [0, size), of which about two in three are `size / 2`.
  Tensor hot_indices(DType dtype, const Shape& shape, int64_t size);

  /// How the results, the arguments afterwards, or the refusals differ from the reference's. If they don't, it is
  /// empty or "both refuse: " and the message.
  std::string disagreement(const std::string& op, const Args& args);

  /// The last call's launches of one kind.
  template <class Plan>
  std::vector<Plan> launches() const {
    std::vector<Plan> found;
    for (const Launch& launch : launches_) {
      if (const auto* plan = std::get_if<Plan>(&launch)) found.push_back(*plan);
    }
    return found;
  }

 private:
  std::mt19937_64 random_{1};
  std::vector<Launch> launches_;

 public:
  CudaBackend backend;
};

}  // namespace primref::cuda
