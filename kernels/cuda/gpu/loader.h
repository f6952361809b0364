// NVIDIA's shared libraries are loaded when first needed, so that primref starts without them. A table of functions:
//
//     struct Cufft {
//       SharedLibrary library{"libcufft.so.12", package_for_this_cuda("nvidia-cufft")};
//       PRIMREF_LOADED(cufftCreate);
//     };
//     loaded<Cufft>().cufftCreate(&plan);
#pragma once

#include <string>

namespace primref::cuda {

/// A library stays loaded as long as the process lives.
class SharedLibrary {
 public:
  /// Takes the copy that the process has loaded already, or else that of a pip package, or else the system's. If there
  /// is none, the error names `package`, which is empty for the driver.
  SharedLibrary(std::string file, std::string package);

  /// An error if the library is too old to have the symbol.
  void* symbol(const char* name) const;
  /// The file that was loaded, with its folder.
  std::string path() const;

 private:
  std::string file_;
  std::string package_;
  void* handle_;
};

/// Up to CUDA 12, the name of each pip package ends in the CUDA version. cuDNN's still does.
std::string package_for_this_cuda(const std::string& name);

/// A table that fails to load is tried again the next time.
template <class Table>
const Table& loaded() {
  static const Table& table = *new Table;
  return table;
}

}  // namespace primref::cuda

// The headers rename some functions by macros, to cuMemAlloc_v2 and the like. The second step quotes the new name.
#define PRIMREF_QUOTED(name) #name
// NOLINTBEGIN(bugprone-macro-parentheses)
/// Declares a member that points to the function of that name in the member `library`.
#define PRIMREF_LOADED(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(library.symbol(PRIMREF_QUOTED(name)))
// NOLINTEND(bugprone-macro-parentheses)
