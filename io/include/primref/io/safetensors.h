// Tensors in safetensors files.
//
//   const TensorMap inputs = load_tensors("inputs.safetensors");
//   save_tensors("x.safetensors", {{"x", inputs.at("x")}});
#pragma once

#include <primref/core/tensor.h>
#include <primref/io/files.h>

#include <functional>
#include <map>

namespace primref {

using TensorMap = std::map<std::string, Tensor, std::less<>>;

/// A tensor of a safetensors file, whose bytes are fetched when they are needed.
struct StoredTensor {
  std::string name;
  /// Contiguous, and without data.
  Tensor layout;
  std::function<Storage()> load;
};

std::vector<StoredTensor> open_safetensors(const Path& path);
/// Holds one tensor in memory at a time, and returns a hash of what it wrote.
uint64_t write_safetensors(OutputFile& file, llvm::ArrayRef<StoredTensor> tensors);

/// Writes a file, and its weights beside it under a name that is a hash of their contents. `write` gets that name,
/// which is empty if there are none. Returns the files written.
std::vector<Path> save_beside_weights(const Path& path, llvm::ArrayRef<StoredTensor> weights,
                                      llvm::function_ref<void(OutputFile&, std::string_view weights_file)> write);

TensorMap load_tensors(const Path& path);
/// The tensors are on the host, in any layout.
void save_tensors(const Path& path, const TensorMap& tensors);

/// The format has no complex128 and no complex32.
bool safetensors_has(DType dtype);

}  // namespace primref
