#include "harness.h"

#include <hwy/targets.h>
#include <llvm/ADT/ScopeExit.h>
#include <primref/refs/refs.h>

#include <cstring>

namespace primref::cpu::testing {
namespace {

/// Values are drawn once for so many elements and then repeated, which keeps large inputs quick. It is a prime, so that
/// no two rows are alike.
constexpr int64_t kPeriod = 20'011;

Tensor guarded(DType dtype, const Ints& sizes) {
  const Shape shape = to_shape(sizes);
  const Tensor room = Tensor::on_host(dtype, product(shape) + 2);
  std::memset(room.data(), 1, room.bytes_needed());
  return room.view(shape, contiguous_strides(shape), 1);
}

std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.storage()->data.get()), static_cast<size_t>(tensor.storage()->bytes)};
}

Tensor duplicate(const Tensor& tensor) {
  const auto storage = std::make_shared<Storage>(Storage::on_host(tensor.storage()->bytes));
  std::memcpy(storage->data.get(), bytes_of(tensor).data(), storage->bytes);
  return {tensor.dtype(), tensor.shape(), tensor.strides(), tensor.offset(), storage};
}

/// Leaves the arguments as they are.
Results run(Builder& b, const Op& op, Args args) {
  if (op.mutates()) args[0] = duplicate(args[0].tensor());
  return b.call(op, std::move(args));
}

/// A new result is dense, and its storage may be larger than it.
bool have_same_bits(const Op& op, const Tensor& a, const Tensor& b) {
  if (op.mutates()) return bytes_of(a) == bytes_of(b);
  return a.dtype() == b.dtype() && same(a.shape(), b.shape()) && has_strides(a, b.strides()) &&
         std::memcmp(a.data(), b.data(), a.numel().value() * size_of(a.dtype())) == 0;
}

void require_bits(const Op& op, const Results& actual, const Results& expected) {
  for (size_t i = 0; i < expected.size(); ++i) {
    CAPTURE(i);
    REQUIRE(have_same_bits(op, actual[i].tensor(), expected[i].tensor()));
  }
}

void require_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  REQUIRE(same(actual.shape(), expected.shape()));
  REQUIRE(has_strides(actual, expected.strides()));
  const auto found = values_of<Complex>(actual);
  const auto wanted = values_of<Complex>(expected);
  const auto* parts = reinterpret_cast<const double*>(found.data());
  const auto* wanted_parts = reinterpret_cast<const double*>(wanted.data());
  for (size_t i = 0, count = 2 * found.size(); i < count; ++i) {
    const double a = parts[i];
    const double e = wanted_parts[i];
    if (a != e && !(std::isnan(a) && std::isnan(e)) && !(std::fabs(a - e) <= tolerance))
      FAIL("element " << i / 2 << " has " << a << ", not " << e);
  }
}

std::string text_of(std::string_view op, const Args& args) { return fmt::format("{} {}", op, Value(args)); }

}  // namespace

uint64_t Inputs::random() {
  state_ = state_ * 6364136223846793005U + 1442695040888963407U;
  return state_ ^ (state_ >> 32);
}

Tensor Inputs::generate(DType dtype, const Ints& shape, llvm::function_ref<double()> next) {
  Tensor tensor = guarded(dtype, shape);
  const int64_t count = tensor.numel().value();
  const int64_t size = size_of(dtype);
  std::byte* data = tensor.data();
  const bool has_parts = is_complex(dtype);
  for (int64_t i = 0; i < count && i < kPeriod; ++i) {
    const double value = next();
    has_parts ? store(data + i * size, dtype, Complex(value, next())) : store(data + i * size, dtype, value);
  }
  for (int64_t i = kPeriod; i < count; i += kPeriod)
    std::memcpy(data + i * size, data, std::min(kPeriod, count - i) * size);
  return tensor;
}

Tensor Inputs::bits(DType dtype, const Ints& shape) {
  if (dtype == DType::boolean) return mask(shape, 0.5);
  Tensor tensor = guarded(dtype, shape);
  const int64_t bytes = tensor.numel().value() * size_of(dtype);
  std::byte* data = tensor.data();
  for (int64_t i = 0; i < bytes; i += 8) {
    const uint64_t word = random();
    std::memcpy(data + i, &word, bytes - i < 8 ? bytes - i : 8);
  }
  return tensor;
}

Tensor Inputs::whole_numbers(DType dtype, const Ints& shape) {
  if (dtype == DType::boolean) return mask(shape, 0.2);
  return generate(dtype, shape, [&] { return std::floor(uniform() * 7) - 3; });
}

Tensor Inputs::fractions(DType dtype, const Ints& shape) {
  return is_exact(dtype) ? whole_numbers(dtype, shape) : generate(dtype, shape, [&] { return uniform() * 4 - 2; });
}

Tensor Inputs::special_values(DType dtype, const Ints& shape) {
  if (is_exact(dtype)) return bits(dtype, shape);
  constexpr std::array<double, 5> kSpecial{NAN, HUGE_VAL, -HUGE_VAL, 0.0, -0.0};
  return generate(dtype, shape,
                  [&] { return uniform() < 0.03 ? kSpecial[random() % kSpecial.size()] : uniform() * 4 - 2; });
}

Tensor Inputs::ids(DType dtype, const Ints& shape, int64_t extent, Spread spread) {
  return generate(dtype, shape, [&] {
    const double place = spread == Spread::with_negatives ? 2 * uniform() - 1 : uniform();
    return std::floor((spread == Spread::skewed ? std::pow(place, 6) : place) * static_cast<double>(extent));
  });
}

Tensor Inputs::mask(const Ints& shape, double density) {
  return generate(DType::boolean, shape, [&] { return uniform() < density ? 1.0 : 0.0; });
}

Tensor every_other(const Tensor& tensor) {
  Shape shape = tensor.shape();
  Shape strides = tensor.strides();
  shape.back() = shape.back().value() / 2;
  strides.back() = strides.back() * 2;
  return tensor.view(shape, strides, tensor.offset());
}

void in_each_setting(llvm::function_ref<void(Builder&)> work) {
  const auto restore = llvm::make_scope_exit([threads = num_threads()] {
    set_num_threads(threads);
    hwy::SetSupportedTargetsForTest(0);
  });
  static const std::vector<int64_t> kTargets = hwy::SupportedAndGeneratedTargets();
  EagerBuilder builder(backend());
  for (const int64_t target : kTargets) {
    for (const int threads : {1, 2, 3, 8}) {
      INFO(hwy::TargetName(target) << " with " << threads << " threads");
      set_num_threads(threads);
      hwy::SetSupportedTargetsForTest(target);
      work(builder);
    }
  }
}

void check_exact(std::string_view name, const Args& args) {
  INFO(text_of(name, args));
  const Op& op = builtin_ops().at(name);
  EagerBuilder reference(reference_backend());
  if (op.loop) REQUIRE(backend().kernel_for(Call(reference, op, args)) != nullptr);
  const Results expected = run(reference, op, args);
  in_each_setting([&](Builder& b) { require_bits(op, run(b, op, args), expected); });
}

void check_close(std::string_view name, const Args& args, double tolerance) {
  INFO(text_of(name, args));
  const Op& op = builtin_ops().at(name);
  EagerBuilder reference(reference_backend());
  const Results expected = run(reference, op, args);
  Results alone;
  in_each_setting([&](Builder& b) {
    if (num_threads() > 1) return require_bits(op, run(b, op, args), alone);
    alone = run(b, op, args);
    REQUIRE(alone.size() == expected.size());
    for (size_t i = 0; i < alone.size(); ++i) require_close(alone[i].tensor(), expected[i].tensor(), tolerance);
  });
}

void check_refused(std::string_view name, const Args& args) {
  INFO(text_of(name, args));
  const Op& op = builtin_ops().at(name);
  EagerBuilder reference(reference_backend());
  const std::string expected = error_of([&] { run(reference, op, args); });
  REQUIRE(expected != "no error");
  const Tensor before = duplicate(args[0].tensor());
  in_each_setting([&](Builder& b) {
    REQUIRE(error_of([&] { b.call(op, args); }) == expected);
    REQUIRE((bytes_of(args[0].tensor()) == bytes_of(before)));
  });
}

}  // namespace primref::cpu::testing
