// How DLPack spells the dtypes.
#pragma once

#include <primref/core/dtype.h>
#include <primref/core/error.h>

#include <array>

namespace primref {

inline uint8_t dlpack_code(DType dtype) {
  constexpr auto kCodes = std::to_array<uint8_t>({6, 1, 0, 0, 0, 0, 2, 4, 2, 2, 5, 5, 1, 1, 1, 10, 12, 11, 13, 14, 5});
  return kCodes[static_cast<size_t>(dtype)];
}

/// `Type` is any declaration of DLDataType.
template <class Type>
Type to_dlpack(DType dtype) {
  return {dlpack_code(dtype), static_cast<uint8_t>(size_of(dtype) * 8), 1};
}

template <class Type>
DType dtype_from_dlpack(const Type& type) {
  for (const DType dtype : all_dtypes()) {
    if (dlpack_code(dtype) == type.code && size_of(dtype) * 8 == type.bits && type.lanes == 1) return dtype;
  }
  fail(ErrorKind::type, "primref has no dtype for DLPack's code {} with {} bits", type.code, type.bits);
}

}  // namespace primref
