// Host memory for results and scratch. Touching new pages costs more than filling them, so large blocks are reused.
#pragma once

#include <primref/core/storage.h>

namespace primref::cpu {

/// Uninitialised.
Storage allocate(int64_t bytes);

/// An uninitialised array for the length of a kernel.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count) : storage_(allocate(count * static_cast<int64_t>(sizeof(T)))) {}

  T* data() const { return reinterpret_cast<T*>(storage_.data.get()); }
  T& operator[](int64_t i) const { return data()[i]; }

 private:
  Storage storage_;
};

}  // namespace primref::cpu
