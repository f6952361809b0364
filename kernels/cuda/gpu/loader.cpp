#include "loader.h"

#include <cuda.h>
#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <llvm/ADT/STLExtras.h>
#include <primref/core/error.h>

#include <filesystem>
#include <vector>

namespace primref::cuda {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> matches_of(const fs::path& pattern) {
  glob_t found{};
  glob(pattern.c_str(), 0, nullptr, &found);
  std::vector<fs::path> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

/// The folders of Python packages that this process has loaded code from, and those of the environment whose bin/ holds
/// the program.
std::vector<fs::path> package_folders() {
  std::vector<fs::path> folders;
  const auto note_folder = [](dl_phdr_info* object, size_t /*size*/, void* noted) {
    auto& known = *static_cast<std::vector<fs::path>*>(noted);
    for (fs::path at = object->dlpi_name; at.has_relative_path(); at = at.parent_path()) {
      const bool holds_packages = at.filename() == "site-packages" || at.filename() == "dist-packages";
      if (holds_packages && !llvm::is_contained(known, at)) known.push_back(at);
    }
    return 0;
  };
  dl_iterate_phdr(note_folder, &folders);
  std::error_code unknown;
  const fs::path prefix = fs::read_symlink("/proc/self/exe", unknown).parent_path().parent_path();
  if (!unknown) llvm::append_range(folders, matches_of(prefix / "lib/python3*/site-packages"));
  return folders;
}

/// A package's copy comes before the system's, because a PyTorch that is imported later has to share what is loaded.
void* open_library(const std::string& file, const std::string& package) {
  constexpr int kMode = RTLD_LAZY | RTLD_LOCAL;
  if (void* handle = dlopen(file.c_str(), kMode | RTLD_NOLOAD)) return handle;
  for (const fs::path& folder : package_folders()) {
    for (const fs::path& path : matches_of(folder / "nvidia/*/lib" / file)) {
      if (void* handle = dlopen(path.c_str(), kMode)) return handle;
    }
  }
  if (void* handle = dlopen(file.c_str(), kMode)) return handle;
  const std::string reason = dlerror();
  if (void* handle = dlopen(("/usr/local/cuda/lib64/" + file).c_str(), kMode)) return handle;
  if (package.empty()) fail(ErrorKind::system, "the cuda backend needs the NVIDIA driver's {} ({})", file, reason);
  fail(ErrorKind::system, "the cuda backend needs {}, which `pip install {}` brings ({})", file, package, reason);
}

}  // namespace

SharedLibrary::SharedLibrary(std::string file, std::string package)
    : file_(std::move(file)), package_(std::move(package)), handle_(open_library(file_, package_)) {}

void* SharedLibrary::symbol(const char* name) const {
  if (void* address = dlsym(handle_, name)) return address;
  fail(ErrorKind::system, "{} has no {}, so the cuda backend needs a newer {}", path(), name,
       package_.empty() ? "NVIDIA driver" : package_);
}

std::string SharedLibrary::path() const {
  link_map* object = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, &object) == 0 ? object->l_name : file_;
}

std::string package_for_this_cuda(const std::string& name) {
  constexpr int kMajor = CUDA_VERSION / 1000;
  return kMajor < 13 || name == "nvidia-cudnn" ? fmt::format("{}-cu{}", name, kMajor) : name;
}

}  // namespace primref::cuda
