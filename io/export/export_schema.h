// The codes and spellings of `torch.export`'s serialization schema.
#pragma once

#include <llvm/ADT/StringSet.h>
#include <primref/graph/graph.h>

namespace primref {

inline constexpr int64_t kExportSchemaMajor = 8;
inline constexpr int64_t kExportSchemaMinor = 15;

DType dtype_from_code(int64_t code);
int64_t code_of(DType dtype);
MemoryFormat memory_format_from_code(int64_t code);
int64_t code_of(MemoryFormat format);
inline constexpr int64_t kStridedLayoutCode = 7;

/// The schema's Device, for a name such as "cuda:0".
std::string device_json(llvm::StringRef name);

/// What PyTorch knows of a program's tensors and primref has no use for, as the calling convention has kept it.
struct TensorTraits {
  explicit TensorTraits(const Graph& graph);
  bool is_trained(const Input& input) const;
  std::string device_of(const Tensor& tensor) const;
  void place(const Tensor& tensor, const std::string& where) { places_[tensor.storage().get()] = where; }

  /// The device of each tensor that has not been placed.
  std::string device;
  /// Only for a program with several devices.
  std::optional<std::vector<std::string>> output_devices;
  llvm::StringSet<> frozen;

 private:
  llvm::DenseMap<const Storage*, std::string> places_;
};

/// The schema's TensorMeta. `sym_int` writes a size.
std::string tensor_meta(const Tensor& tensor, llvm::function_ref<std::string(const Size&)> sym_int, bool is_trained,
                        std::string_view device);

/// A weight's name in the module.
inline const std::string& target_of(const Input& input) { return input.target.empty() ? input.name : input.target; }

}  // namespace primref
