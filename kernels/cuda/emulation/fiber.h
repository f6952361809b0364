#pragma once

#include <ucontext.h>

#include <cstddef>

namespace primref::cuda {

/// A function with a stack of its own, which takes turns with its caller. It may be destroyed while it is suspended,
/// and its frames are then dropped without unwinding.
class Fiber {
 public:
  /// `body` must not return or throw.
  explicit Fiber(void (*body)());
  Fiber(const Fiber&) = delete;
  ~Fiber();

  /// Runs the fiber until it suspends itself.
  void resume();
  void suspend();

 private:
#ifdef __x86_64__
  /// The stack pointer. `swapcontext` would make a system call at each switch, and take 20 times as long.
  using Context = void*;
#else
  using Context = ucontext_t;
#endif
  struct Side {
    Context context{};
    const void* stack = nullptr;
    size_t stack_bytes = 0;
  };

  static void start();
  static void go(Side& from, Side& to);

  void (*body_)();
  std::byte* mapping_;
  Side own_;
  Side caller_;
};

}  // namespace primref::cuda
