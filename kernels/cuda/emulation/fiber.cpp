#include "fiber.h"

#include <llvm/Support/Compiler.h>
#include <primref/core/error.h>
#include <sys/mman.h>

#if LLVM_ADDRESS_SANITIZER_BUILD
#include <sanitizer/asan_interface.h>
#endif

#ifdef __x86_64__
/// Saves the registers that a call must keep on this stack, and restores those that lie on the other.
extern "C" void primref_switch_stacks(void** saved, void* next);
asm(R"(
  .pushsection .text
  .globl primref_switch_stacks
  .hidden primref_switch_stacks
  .type primref_switch_stacks, @function
primref_switch_stacks:
  .irp name, rbp, rbx, r12, r13, r14, r15
  push %\name
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp name, r15, r14, r13, r12, rbx, rbp
  pop %\name
  .endr
  ret
  .popsection
)");
#endif

namespace primref::cuda {
namespace {

constexpr size_t kStackBytes = 512 << 10;
/// Below the stack, so that an overflow faults.
constexpr size_t kGuardBytes = 64 << 10;

thread_local Fiber* resumed = nullptr;

}  // namespace

Fiber::Fiber(void (*body)())
    : body_(body),
      mapping_(static_cast<std::byte*>(
          mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
  if (mapping_ == MAP_FAILED) fail(ErrorKind::system, "there is no memory for the stack of an emulated thread");
  mprotect(mapping_, kGuardBytes, PROT_NONE);
  std::byte* stack = mapping_ + kGuardBytes;
  own_.stack = stack;
  own_.stack_bytes = kStackBytes;
#ifdef __x86_64__
  // The first switch pops six registers and returns to `start`, which finds the stack aligned as after a call.
  constexpr int kRegisters = 6;
  void** return_address = reinterpret_cast<void**>(stack + kStackBytes) - 2;
  *return_address = reinterpret_cast<void*>(start);
  own_.context = return_address - kRegisters;
#else
  getcontext(&own_.context);
  own_.context.uc_stack.ss_sp = stack;
  own_.context.uc_stack.ss_size = kStackBytes;
  makecontext(&own_.context, start, 0);
#endif
}

Fiber::~Fiber() {
  __asan_unpoison_memory_region(own_.stack, kStackBytes);
  munmap(mapping_, kGuardBytes + kStackBytes);
}

void Fiber::resume() {
  resumed = this;
  go(caller_, own_);
}

void Fiber::suspend() { go(own_, caller_); }

void Fiber::start() {
  Fiber& fiber = *resumed;
#if LLVM_ADDRESS_SANITIZER_BUILD
  __sanitizer_finish_switch_fiber(nullptr, &fiber.caller_.stack, &fiber.caller_.stack_bytes);
#endif
  fiber.body_();
}

void Fiber::go(Side& from, Side& to) {
#if LLVM_ADDRESS_SANITIZER_BUILD
  void* fake_stack = nullptr;
  __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_bytes);
#endif
#ifdef __x86_64__
  primref_switch_stacks(&from.context, to.context);
#else
  swapcontext(&from.context, &to.context);
#endif
#if LLVM_ADDRESS_SANITIZER_BUILD
  __sanitizer_finish_switch_fiber(fake_stack, &to.stack, &to.stack_bytes);
#endif
}

}  // namespace primref::cuda
