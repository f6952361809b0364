#include "caught_loops.h"

#include <llvm/Support/SaveAndRestore.h>

#include <bit>

namespace primref::cpu {
namespace {

thread_local CaughtLoops* current_catcher = nullptr;

}  // namespace

CaughtLoops::CaughtLoops(llvm::function_ref<void()> work) {
  const llvm::SaveAndRestore<CaughtLoops*> catching(current_catcher, this);
  work();
}

CaughtLoops* CaughtLoops::catcher() { return current_catcher; }

void CaughtLoops::add(llvm::ArrayRef<Tensor> operands, std::function<void(const Stretch&)> visit,
                      NeedsNoRoom needs_no_room) {
  Loop& loop = loops_.emplace_back(Loop{.visit = std::move(visit)});
  for (const Tensor& operand : operands) {
    const int size_bits = std::countr_zero(static_cast<uint64_t>(size_of(operand.dtype())));
    loop.operands.push_back({operand, operand.storage()->data.get(), size_bits});
  }
  const auto keep = [&](const Stretch& at) {
    const auto owned = [](llvm::ArrayRef<int64_t> list) { return Ints(list.begin(), list.end()); };
    loop.stretches.push_back(
        {owned(at.offsets), owned(at.strides), owned(at.pitches), at.lines, at.length, at.columns});
  };
  for_each_block(operands, keep, needs_no_room, Effort::none);
}

void CaughtLoops::run() const {
  for (const Loop& loop : loops_) {
    Ints offsets(loop.operands.size());
    for (const OwnedStretch& at : loop.stretches) {
      for (size_t i = 0; i < offsets.size(); ++i) {
        const Operand& operand = loop.operands[i];
        offsets[i] = at.offsets[i] + ((operand.tensor.storage()->data.get() - operand.first_data) >> operand.size_bits);
      }
      loop.visit({offsets, at.strides, at.pitches, at.lines, at.length, at.columns});
    }
  }
}

}  // namespace primref::cpu
