// The activations that have a vector loop, for the dtypes that are computed in float32.
#include "kernels.h"
#include "support/blocks.h"
#include "support/packed.h"

namespace primref::cpu {
void map_curve(Curve curve, const Tensor& out, const Tensor& x) {
  map_elements<float>(out, x,
                      [curve](float* to, const float* from, int64_t count) { apply_curve(curve, to, from, count); });
}

void add_activations(AddKernel add) {
  const auto kernel = [](Curve curve) {
    return Kernel{.run = [=](const Result& out, const Tensor& self) { map_curve(curve, out, self); },
                  .accepts = works_in_float32};
  };
  add("sigmoid", kernel(Curve::sigmoid));
  add("silu", kernel(Curve::silu));
  const auto gelu = [](const Result& out, const Tensor& self, std::string_view approximate) {
    map_curve(approximate == "tanh" ? Curve::gelu_by_tanh : Curve::gelu, out, self);
  };
  add("gelu", {.run = gelu, .accepts = works_in_float32});
}

}  // namespace primref::cpu
