#pragma once

#include "check/memory.h"

namespace primref {

/// The reference, for one drawn call. A call that would take long is abandoned with an `unsupported` error. So any op
/// may be drawn at any size, even if its work is quadratic in the size.
class ThriftyReference : public ZeroingReference {
 public:
  Storage allocate(int64_t bytes) override;
  void run_plain_loop(Call& call) override;

 private:
  void spend(int64_t work);

  /// In elements that a prim reads or writes. It is about a tenth of a second.
  int64_t left_ = 4'000'000;
};

/// The call's results on copies of its arguments.
Results thrifty_results(const Invocation& call);
Case thrifty_answer(std::string name, const Invocation& call);

}  // namespace primref
