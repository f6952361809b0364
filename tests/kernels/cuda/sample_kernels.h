// Generated sources for the tests of what compiles and runs them.
#pragma once

#include <primref/core/text.h>

#include "cuda/machine.h"

namespace primref::cuda {

inline std::string kernel_source(int threads, int argument_count, std::string_view body) {
  return fmt::format("#include \"device/generated.h\"\nPRIMREF_KERNEL({}, {}) {{{}}}\n", threads, argument_count, body);
}

/// Adds `term` to each of the first argument's numbers, in blocks of 64.
inline std::string adding_source(int term) {
  return kernel_source(64, 1,
                       fmt::format(R"(
    static_cast<uint32_t*>(pointer(arguments, 0))[block_number() * 64 + thread_number()] += {};
  )",
                                   term));
}

/// Gives each thread the sum of its block's 256 numbers, if the two barriers are left in.
inline std::string summing_source(std::string_view first_barrier = "barrier();",
                                  std::string_view second_barrier = "barrier();") {
  return kernel_source(256, 1,
                       fmt::format(R"(
    PRIMREF_SHARED uint32_t of_warp[8];
    PRIMREF_SHARED uint32_t total[1];
    uint32_t& own = static_cast<uint32_t*>(pointer(arguments, 0))[block_number() * 256 + thread_number()];
    uint32_t sum = own;
    PRIMREF_UNROLL for (int step = 16; step > 0; step /= 2) sum += shuffle_xor(sum, step);
    if (thread_number() % 32 == 0) of_warp[thread_number() / 32] = sum;
    {}
    if (thread_number() == 0) {{
      total[0] = 0;
      for (uint32_t part : of_warp) total[0] += part;
    }}
    {}
    own = total[0];
  )",
                                   first_barrier, second_barrier));
}

/// Numbers in a machine's memory.
template <class T>
class Numbers {
 public:
  Numbers(Machine& machine, const std::vector<T>& values)
      : machine_(machine), storage_(machine.allocate(values.size() * sizeof(T))) {
    machine.upload(data(), values.data(), storage_.bytes);
  }

  T* data() const { return reinterpret_cast<T*>(storage_.data.get()); }
  uint64_t address() const { return reinterpret_cast<uint64_t>(data()); }
  std::vector<T> values() const {
    std::vector<T> values(storage_.bytes / sizeof(T));
    machine_.download(values.data(), data(), storage_.bytes);
    return values;
  }

 private:
  Machine& machine_;
  Storage storage_;
};

}  // namespace primref::cuda
