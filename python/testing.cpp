// The generator, the bounds and the shrinker of `conform`, for `primref.testing`.
#include <llvm/Support/SaveAndRestore.h>
#include <primref/conform/bounds.h>
#include <primref/conform/operands.h>
#include <primref/conform/shrink.h>

#include "bindings.h"

namespace primref::python {
namespace {

/// While `function` runs, the ops that it calls go to the tracker.
Bounds bounds_of(const nb::callable& function, nb::handle half, bool uses_tf32) {
  const Accuracy accuracy{.uses_tf32 = uses_tf32,
                          .approximates_functions = true,
                          .rounds_steps_to = half.is_none() ? std::nullopt : std::optional(to_dtype(half))};
  return {accuracy, Computation([function](Builder& tracker) {
            const llvm::SaveAndRestore<Builder*> active(active_builder(), &tracker);
            Caller caller;
            return results_from_python(function(), caller);
          })};
}

const Tensor& distances_of(const Bounds& bounds, size_t result) {
  if (result >= bounds.result_count()) fail(ErrorKind::index, "the computation has no result {}", result);
  return bounds.distances(result);
}

PyTensor admitted(const Bounds& bounds, size_t result, nb::handle expected, nb::handle actual) {
  Caller caller;
  const Tensor right = caller.convert(expected).tensor();
  const Tensor tested = caller.convert(actual).tensor();
  const DType dtype = right.dtype();
  if (tested.dtype() != dtype || !same(tested.shape(), right.shape()))
    fail(ErrorKind::value, "{} cannot be compared with {}", tested, right);
  const Tensor verdicts = Tensor::on_host(DType::boolean, right.shape());
  const Elements want(right);
  const Elements got(tested);
  const Elements agrees(verdicts);
  for_each_position(right.shape(), [&](Position at) {
    const bool is_same = is_same_element(want.at(at), got.at(at), dtype);
    agrees.set<int64_t>(at, is_same || bounds.admits(result, at, want.at(at), got.at(at), dtype) ? 1 : 0);
  });
  return {verdicts};
}

nb::object shrunk(nb::handle failing, const nb::callable& still_fails) {
  Caller caller;
  return to_python(shrink_operands(unpack<Tensors>(caller.convert(failing)), [&](const Tensors& smaller) {
    return nb::cast<std::optional<bool>>(still_fails(to_python(smaller)));
  }));
}

}  // namespace

void bind_testing(nb::module_& module) {
  nb::class_<Bounds>(module, "Bounds")
      .def(nb::new_(&bounds_of), nb::arg(), nb::arg().none(), nb::arg())
      .def_prop_ro("is_well_conditioned", &Bounds::is_well_conditioned)
      .def("distances", [](const Bounds& self, size_t result) { return PyTensor{distances_of(self, result)}; })
      .def("admits", &admitted);
  module.def("draw_size", &draw_size);
  module.def("draw_reals", [](uint64_t seed, int64_t count, nb::handle dtype, std::string_view style, bool exact_sums) {
    return PyTensor{draw_reals(seed, count, to_dtype(dtype), style, exact_sums)};
  });
  module.def("draw_indices", [](uint64_t seed, int64_t count, int64_t extent, bool wraps) {
    return PyTensor{draw_indices(seed, count, extent, wraps)};
  });
  module.def("draw_mask", [](uint64_t seed, int64_t count) { return PyTensor{draw_mask(seed, count)}; });
  module.def("shrink_operands", &shrunk);
  module.def("pattern_of", &pattern_of);
}

}  // namespace primref::python
