#pragma once

#include <llvm/ADT/SmallString.h>
#include <llvm/Support/FileSystem.h>
#include <primref/core/error.h>

#include <filesystem>

namespace primref::cuda {

/// The destructor removes the folder with all its contents.
class TemporaryFolder {
 public:
  TemporaryFolder() {
    if (const std::error_code error = llvm::sys::fs::createUniqueDirectory("primref", path_))
      fail(ErrorKind::system, "cannot make a temporary folder: {}", error.message());
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { std::ignore = llvm::sys::fs::remove_directories(path_); }

  std::filesystem::path operator/(std::string_view name) const {
    return std::filesystem::path(path_.str().str()) / name;
  }

 private:
  llvm::SmallString<128> path_;
};

}  // namespace primref::cuda
