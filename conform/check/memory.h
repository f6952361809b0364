// The memory that a backend under test is given, and what it may have done to it.
#pragma once

#include <primref/conform/case.h>
#include <primref/runtime/backend.h>

namespace primref {

Storage copy_of(const Storage& storage);
Tensor contiguous_copy(const Tensor& tensor, std::optional<DType> dtype = std::nullopt);

/// The reference, but with the same bytes each time in what an op leaves unwritten.
class ZeroingReference : public Backend {
 public:
  ZeroingReference() : Backend("reference") {}
  Storage allocate(int64_t bytes) override;
};

/// Hands out blocks that lie between guard bytes.
class GuardedMemory {
 public:
  /// The block is filled with the guard byte, so that an element that was never written shows.
  Storage allocate(int64_t bytes);
  /// The same call on guarded copies of its storages.
  Invocation copy(const Invocation& call);
  /// Where a guard has been written, or nothing.
  std::optional<std::string> breach() const;

 private:
  llvm::SmallVector<Storage, 8> blocks_;
};

/// The results of a call that has run, followed by the arguments that the op writes but does not return.
Results with_written_arguments(const Invocation& call, Results results);

/// How `after`, a copy of `before` that has been through a backend, differs from it outside `written`; or nothing.
std::optional<std::string> stray_write(const Invocation& before, const Invocation& after,
                                       llvm::ArrayRef<Tensor> written);

}  // namespace primref
