// The kernels that call libraries, prepared and run while a stream records. With PRIMREF_TEST_GPU set, on the GPU.
#include <primref/core/elements.h>
#include <primref/refs/refs.h>
#include <primref/runtime/eager_builder.h>

#include <random>

#include "host_machine.h"
#include "support/catch.h"

namespace primref::cuda {
namespace {

using enum DType;

Tensor uniform(DType dtype, const Shape& shape) {
  static std::mt19937_64 random(1);
  const Tensor tensor = Tensor::on_host(dtype, shape);
  for_each_position(shape,
                    [&](Position at) { Elements(tensor).set(at, std::uniform_real_distribution(-1.0, 1.0)(random)); });
  return tensor;
}

/// The largest difference from the reference after each of two replays. The first argument changes between them.
double error_of_replays(const std::string& op, Args args) {
  static CudaBackend emulated(host_machine());
  CudaBackend& tested = std::getenv("PRIMREF_TEST_GPU") != nullptr ? backend() : emulated;
  Args uploaded;
  for (const Value& arg : args)
    uploaded.push_back(arg.map([&](const Tensor& tensor) { return tested.from_host(tensor); }, std::identity()));
  Tensor result;
  const auto recording = tested.machine().record([&] { result = EagerBuilder(tested)(op, uploaded); });
  REQUIRE(recording);
  double largest = 0;
  for (int replay = 0; replay < 2; ++replay) {
    const Tensor first = uniform(args.front().tensor().dtype(), args.front().tensor().shape());
    args.front() = first;
    tested.machine().upload(uploaded.front().tensor().data(), first.data(), first.bytes_needed());
    recording->replay();
    const std::vector<Complex> expected = values_of<Complex>(EagerBuilder(reference_backend())(op, args));
    const std::vector<Complex> actual = values_of<Complex>(tested.to_host(result));
    for (const auto [want, got] : llvm::zip(expected, actual))
      largest = std::isnan(std::abs(got)) ? HUGE_VAL : std::max(largest, std::abs(want - got));
  }
  return largest;
}

TEST_CASE("each library's call can be prepared and run in a recording", "[cuda]") {
  CHECK(error_of_replays("linear", {uniform(float32, {9, 700}), uniform(float32, {12, 700}), uniform(float32, {12})}) <
        1e-4);
  const Ints ones{1};
  CHECK(error_of_replays("convolution", {uniform(float32, {2, 8, 9, 9}), uniform(float32, {6, 4, 3, 3}),
                                         uniform(float32, {6}), ones, ones, ones, false, Ints{0}, 2}) < 1e-5);
  CHECK(error_of_replays("_fft_r2c", {uniform(float32, {3, 262}), ones, 1, true}) < 1e-5);
  CHECK(error_of_replays("_fft_c2r", {uniform(complex128, {5, 6, 9}), Ints{0, 2}, 2, 16}) < 1e-14);
  for (const DType dtype : {float32, float16}) {
    // Only cuDNN takes the larger width.
    const Shape heads{1, 2, 160, dtype == float32 ? 16 : 136};
    const Args args{uniform(dtype, heads), uniform(dtype, heads), uniform(dtype, heads), Value(), 0.0, true};
    CHECK(error_of_replays("scaled_dot_product_attention", args) < (dtype == float32 ? 1e-6 : 2e-3));
  }
}

}  // namespace
}  // namespace primref::cuda
