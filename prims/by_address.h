#pragma once

#include <llvm/ADT/MapVector.h>

#include <cstddef>

namespace primref {

/// LLVM's hash of a pointer drops its low bits, in which neighbouring elements differ.
struct ElementAddressInfo : llvm::DenseMapInfo<std::byte*> {
  static unsigned getHashValue(const std::byte* address) {
    return static_cast<unsigned>(reinterpret_cast<uint64_t>(address) * 0x9E3779B97F4A7C15 >> 32);
  }
};

/// A value for each element that has been touched, in the order of first touch.
template <class T>
using ByAddress = llvm::MapVector<std::byte*, T, llvm::DenseMap<std::byte*, unsigned, ElementAddressInfo>>;

}  // namespace primref
