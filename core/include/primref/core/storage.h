#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace primref {

struct Device {
  enum class Type : uint8_t { cpu, cuda };
  Type type = Type::cpu;
  int index = 0;

  friend bool operator==(Device, Device) = default;
};

/// Bytes that tensors share. In a graph, and before a result is computed, a storage has no bytes: it is then only
/// an identity, which says which tensors alias.
struct Storage {
  /// Its deleter says how the bytes go back to whoever gave them.
  std::shared_ptr<std::byte> data;
  int64_t bytes = 0;
  Device device;
  bool read_only = false;

  /// Uninitialised host memory, aligned for any vector.
  static Storage on_host(int64_t bytes);
};

}  // namespace primref
