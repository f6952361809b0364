// Compiling generated sources with NVRTC, which needs no GPU. An architecture is a number, as 90 is for sm_90.
#pragma once

#include <llvm/ADT/ArrayRef.h>

#include <string>
#include <vector>

namespace primref::cuda {

/// The name of the kernel in each image.
inline constexpr const char* kEntryName = "primref_generated";

/// False in a build without the toolkit, and where the library is not installed.
bool has_nvrtc();

/// What the driver loads: cubins, or PTX for a GPU that is newer than NVRTC. Those that the disk cache lacks are
/// compiled side by side.
std::vector<std::string> images_of(llvm::ArrayRef<std::string> sources, int architecture);

/// What a source becomes, for tests of its quality.
struct Assembly {
  /// Here a load of 16 bytes reads like `ld.global.v4.f32` or `ld.global.nc.v2.u64`.
  std::string ptx;
  int registers = 0;
  int spilled_bytes = 0;
  /// Spills, and arrays that have no place in registers.
  int stack_bytes = 0;
};
Assembly assembly_of(const std::string& source, int architecture = 90);

}  // namespace primref::cuda
