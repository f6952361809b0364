// What every machine promises of generated kernels and recordings. With PRIMREF_TEST_GPU set, these run on the GPU.
#include <numeric>
#include <thread>

#include "host_machine.h"
#include "sample_kernels.h"
#include "support/catch.h"

namespace primref::cuda {
namespace {

using Words = std::vector<uint32_t>;

Machine& tested_machine() {
  static const std::unique_ptr<Machine> emulated = host_machine();
  return std::getenv("PRIMREF_TEST_GPU") != nullptr ? backend().machine() : *emulated;
}

std::shared_ptr<const Function> compiled(const std::string& source) { return tested_machine().compile(source).front(); }

TEST_CASE("a machine gives each source its own kernel", "[cuda]") {
  Machine& machine = tested_machine();
  CHECK(machine.compile({}).empty());
  const auto functions = machine.compile({adding_source(1), adding_source(10), adding_source(1), adding_source(100)});
  const Numbers numbers(machine, Words(192, 5));
  for (const auto& function : functions) function->launch(3, 64, numbers.address());
  functions.front()->launch(0, 64, numbers.address());
  CHECK(numbers.values() == Words(192, 117));

  std::thread([&] {
    functions.back()->launch(3, 64, numbers.address());
    numbers.values();
  }).join();
  CHECK(numbers.values() == Words(192, 217));
  compiled(kernel_source(32, 0, ""))->launch(1, 32, {});
}

TEST_CASE("a generated kernel's threads meet at shuffles and barriers", "[cuda]") {
  Words values(3 * 256);
  std::iota(values.begin(), values.end(), 0);
  const Numbers numbers(tested_machine(), values);
  compiled(summing_source())->launch(3, 256, numbers.address());
  for (uint32_t i = 0; i < values.size(); ++i) values[i] = i / 256 * 256 * 256 + 255 * 128;
  CHECK(numbers.values() == values);
}

TEST_CASE("a generated kernel computes with the functors, and rounds each product", "[cuda]") {
  // The C library's remainder would be -1, and a fused multiply-add would keep the product's last bit, 2^-24.
  const Numbers<float> numbers(tested_machine(), {5, 3, 1 + 0x1p-12, 1 + 0x1p-11, 0});
  compiled(kernel_source(1, 1, R"(
    float* x = static_cast<float*>(pointer(arguments, 0));
    x[0] = remainder(x[0], x[1]);
    x[2] = x[2] * x[2] - x[3];
    x[4] = exp(x[4]);
  )"))
      ->launch(1, 1, numbers.address());
  CHECK(numbers.values() == std::vector<float>{2, 3, 0, 1 + 0x1p-11, 1});
}

TEST_CASE("a source that does not compile is an error, and spoils no other", "[cuda]") {
  Machine& machine = tested_machine();
  CHECK_THAT(error_of([&] {
               machine.compile({adding_source(2), kernel_source(32, 0, "no_such_name();")});
             }),
             mentions("cannot compile a generated kernel") && mentions("no_such_name"));
  const Numbers numbers(machine, Words(64, 0));
  compiled(adding_source(2))->launch(1, 64, numbers.address());
  CHECK(numbers.values() == Words(64, 2));
}

TEST_CASE("a recording runs only when it is replayed, and owns what it allocated", "[cuda]") {
  Machine& machine = tested_machine();
  const auto copy = compiled(kernel_source(64, 2, R"(
    static_cast<int64_t*>(pointer(arguments, 0))[thread_number()] =
        static_cast<int64_t*>(pointer(arguments, 1))[thread_number()];
  )"));
  const Numbers numbers(machine, std::vector<int64_t>(64, 1));
  const auto sum_up = [&] {
    const Scratch<int64_t> scratch(machine, 64);
    const auto address = reinterpret_cast<uint64_t>(scratch.data());
    copy->launch(1, 64, {address, numbers.address()});
    machine.running_sum(scratch.data(), 64);
    copy->launch(1, 64, {numbers.address(), address});
  };
  const auto recording = machine.record([&] {
    sum_up();
    sum_up();
  });
  REQUIRE(recording);
  std::vector<int64_t> expected(64, 1);
  for (int replays = 0; replays < 3; ++replays) {
    CHECK(numbers.values() == expected);
    const Numbers bystander(machine, std::vector<int64_t>(64, 7));
    recording->replay();
    CHECK(bystander.values() == std::vector<int64_t>(64, 7));
    for (int sums = 0; sums < 2; ++sums) std::partial_sum(expected.begin(), expected.end(), expected.begin());
  }
}

TEST_CASE("a recorded sort sorts the keys that it finds at each replay", "[cuda]") {
  Machine& machine = tested_machine();
  constexpr uint32_t kCount = 100'000;
  const Numbers keys(machine, Words(kCount)), payloads(machine, Words(kCount));
  const Numbers spare_keys(machine, Words(kCount)), spare_payloads(machine, Words(kCount));
  Entries<uint32_t> result;
  const auto recording = machine.record([&] {
    result = machine.sort(Entries<uint32_t>{keys.data(), payloads.data()}, {spare_keys.data(), spare_payloads.data()},
                          kCount, 20);
  });
  REQUIRE(recording);
  for (const uint32_t step : {7919, 104729}) {
    Words values(kCount);
    for (uint32_t i = 0; i < kCount; ++i) values[i] = i * step % (1 << 20);
    machine.upload(keys.data(), values.data(), kCount * sizeof(uint32_t));
    recording->replay();
    std::sort(values.begin(), values.end());
    CHECK(((result.keys == keys.data() ? keys : spare_keys).values() == values));
  }
}

TEST_CASE("a recorded mark tells of each replay's alarm", "[cuda]") {
  Machine& machine = tested_machine();
  const auto raise_if = compiled(kernel_source(1, 4, R"(
    if (*static_cast<uint32_t*>(pointer(arguments, 0)) != 0)
      *static_cast<uint64_t*>(pointer(arguments, 1)) = *static_cast<uint64_t*>(pointer(arguments, 2)) = arguments.values[3];
  )"));
  const auto add_one = compiled(adding_source(1));
  const Numbers is_bad(machine, Words(64, 0));
  const std::shared_ptr<Signal> signal = machine.new_signal();
  const Alarm alarm = signal->alarm();
  const auto recording = machine.record([&] {
    raise_if->launch(1, 1,
                     {is_bad.address(), reinterpret_cast<uint64_t>(alarm.on_device),
                      reinterpret_cast<uint64_t>(alarm.on_host), alarm.ticket});
    signal->mark();
  });
  REQUIRE(recording);
  recording->replay();
  CHECK_FALSE(signal->was_raised());
  // A long queue, so that a host that did not wait for the mark would miss the alarm.
  const Numbers many(machine, Words(64 * 1000, 0));
  for (int i = 0; i < 50; ++i) add_one->launch(1000, 64, many.address());
  add_one->launch(1, 64, is_bad.address());
  recording->replay();
  CHECK(signal->was_raised());
}

TEST_CASE("work that cannot be recorded gives no recording, and has not run", "[cuda]") {
  Machine& machine = tested_machine();
  const auto add_one = compiled(adding_source(1));
  const Numbers numbers(machine, Words(64, 0));
  const auto recording_of = [&](llvm::function_ref<void()> rest) {
    return machine.record([&] {
      add_one->launch(1, 64, numbers.address());
      rest();
    });
  };
  CHECK_FALSE(recording_of([&] { numbers.values(); }));
  CHECK_FALSE(recording_of([&] { error_of([&] { numbers.values(); }); }));
  CHECK_FALSE(recording_of([&] { machine.new_signal()->was_raised(); }));
  CHECK_FALSE(recording_of([] { fail("refused"); }));
  CHECK_THROWS_AS(recording_of([] { throw std::bad_alloc(); }), std::bad_alloc);
  CHECK(numbers.values() == Words(64, 0));

  const auto outer = recording_of([&] { CHECK_FALSE(machine.record([] {})); });
  REQUIRE(outer);
  outer->replay();
  const auto empty = machine.record([] {});
  REQUIRE(empty);
  empty->replay();
  CHECK(numbers.values() == Words(64, 1));
}

}  // namespace
}  // namespace primref::cuda
