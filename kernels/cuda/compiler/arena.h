// Places buffers in one allocation, so that those which are never live together share bytes.
#pragma once

#include <llvm/ADT/ArrayRef.h>

#include <cstdint>
#include <vector>

namespace primref::cuda::compiler {

struct Lifetime {
  int64_t bytes;
  /// The first and the last step that use the buffer.
  size_t first;
  size_t last;
};

struct Arena {
  static constexpr int64_t kAlignment = 256;

  explicit Arena(llvm::ArrayRef<Lifetime> buffers);

  std::vector<int64_t> offsets;
  int64_t bytes = 0;
};

}  // namespace primref::cuda::compiler
