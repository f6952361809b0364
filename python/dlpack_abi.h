// The parts of DLPack 1.x's binary interface that nanobind doesn't declare. Debian 12's dlpack.h is older than they
// are.
#pragma once

#include <nanobind/ndarray.h>

namespace primref::python::dl {

using Tensor = nanobind::dlpack::dltensor;

inline constexpr int32_t kCpu = 1;
inline constexpr int32_t kCuda = 2;
inline constexpr int32_t kPinnedHost = 3;
inline constexpr uint64_t kReadOnlyFlag = 1;
inline constexpr uint64_t kCopiedFlag = 2;

struct Version {
  uint32_t major;
  uint32_t minor;
};

struct Managed {
  static constexpr const char* kName = "dltensor";
  static constexpr const char* kUsedName = "used_dltensor";

  Tensor tensor;
  void* context;
  void (*deleter)(Managed*);
};

struct ManagedVersioned {
  static constexpr const char* kName = "dltensor_versioned";
  static constexpr const char* kUsedName = "used_dltensor_versioned";

  Version version;
  void* context;
  void (*deleter)(ManagedVersioned*);
  uint64_t flags;
  Tensor tensor;
};

/// The table behind a type's `__dlpack_c_exchange_api__`. Its functions return 0, or set a Python exception.
struct ExchangeApi {
  Version version;
  const ExchangeApi* older;
  void* allocate;
  int (*to_managed)(void* object, ManagedVersioned** out);
  int (*from_managed)(ManagedVersioned* tensor, void** object);
  /// It may be null. What it gives is valid until Python code runs again.
  int (*to_borrowed)(void* object, Tensor* out);
  int (*current_stream)(int32_t device_type, int32_t device_id, void** out);
};

}  // namespace primref::python::dl
