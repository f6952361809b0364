#include "rig.h"

#include <primref/conform/compare.h>
#include <primref/core/element.h>
#include <primref/refs/refs.h>
#include <primref/runtime/eager_builder.h>

#include <cstring>

namespace primref::cuda {
namespace {

struct Outcome {
  std::string refusal;
  /// The results, and then all the memory of each argument.
  Tensors tensors;
};

Storage copy_of(const Storage& storage) {
  Storage copy = Storage::on_host(storage.bytes);
  std::memcpy(copy.data.get(), storage.data.get(), storage.bytes);
  return copy;
}

Outcome outcome_on(Backend& backend, const std::string& op, const Args& args) {
  const Invocation call =
      Invocation{op, args}.on_storages([&](const Storage& storage) { return backend.upload(copy_of(storage)); });
  Outcome outcome;
  try {
    for (const Value& result : EagerBuilder(backend).call(builtin_ops().at(op), call.args))
      outcome.tensors.push_back(backend.to_host(result.tensor()));
  } catch (const Error& error) {
    outcome.refusal = error.what();
  }
  for (const Tensor& tensor : call.tensors())
    outcome.tensors.push_back(
        backend.to_host(tensor.view({tensor.storage()->bytes / size_of(tensor.dtype())}, {1}, 0)));
  return outcome;
}

bool have_same_memory(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && same(a.shape(), b.shape()) && same(a.strides(), b.strides()) &&
         std::memcmp(a.data(), b.data(), a.span().value() * size_of(a.dtype())) == 0;
}

}  // namespace

Tensor Rig::values(DType dtype, const Shape& shape, int64_t low, int64_t high) {
  Tensor tensor = Tensor::on_host(dtype, shape);
  const int64_t bytes = size_of(dtype);
  for (std::byte *at = tensor.data(), *end = at + tensor.bytes_needed(); at < end; at += bytes) {
    const auto draw = [&] { return low + static_cast<int64_t>(random_() % (high - low)); };
    is_complex(dtype) ? store(at, dtype, Complex{1.0 * draw(), 1.0 * draw()}) : store(at, dtype, draw());
  }
  return tensor;
}

Tensor Rig::hot_indices(DType dtype, const Shape& shape, int64_t size) {
  Tensor tensor = values(dtype, shape, 0, size);
  for (int64_t i = 0; i < tensor.numel().value(); ++i) {
    if (random_() % 3 != 0) store(tensor.data() + i * size_of(dtype), dtype, size / 2);
  }
  return tensor;
}

std::string Rig::disagreement(const std::string& op, const Args& args) {
  launches_.clear();
  const Outcome expected = outcome_on(reference_backend(), op, args);
  const Outcome actual = outcome_on(backend, op, args);
  if (actual.refusal != expected.refusal) return fmt::format("'{}' instead of '{}'", actual.refusal, expected.refusal);
  for (size_t i = 0; i < expected.tensors.size(); ++i) {
    if (have_same_memory(expected.tensors[i], actual.tensors[i])) continue;
    if (const auto problem = difference(expected.tensors[i], actual.tensors[i]))
      return fmt::format("tensor {}: {}", i, *problem);
  }
  return expected.refusal.empty() ? "" : "both refuse: " + expected.refusal;
}

}  // namespace primref::cuda
