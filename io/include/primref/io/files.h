#pragma once

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/MemoryBuffer.h>

#include <cstdio>
#include <filesystem>
#include <string_view>

namespace primref {

using Path = std::filesystem::path;

/// The whole file, mapped where that pays.
std::shared_ptr<llvm::MemoryBuffer> read_file(const Path& path);

/// Goes through `bytes` bytes of a file in pieces, and after each gives the mapped pages back to the system. So a copy
/// needs memory for its destination alone.
void in_pieces(llvm::MemoryBuffer& file, int64_t bytes, llvm::function_ref<void(int64_t start, int64_t count)> copy);
/// The same for a file that `read_file` gave. It is an error if the file has been changed since.
void in_pieces(const std::shared_ptr<llvm::MemoryBuffer>& file, int64_t bytes,
               llvm::function_ref<void(int64_t start, int64_t count)> copy);
void require_unchanged(const std::shared_ptr<llvm::MemoryBuffer>& file);

/// The file that a symbolic link leads to, or the path itself.
Path through_links(const Path& path);

/// ".json", in lower case.
std::string extension_of(const Path& path);

/// Writes beside its destination, which `commit` then replaces in one step, with the same permissions. Without a commit
/// nothing is left.
class OutputFile {
 public:
  explicit OutputFile(Path path);
  OutputFile(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  /// As `fseek`, and returns the new position.
  int64_t seek(int64_t offset, int whence);
  /// Does nothing if there is no such file.
  void take_permissions_of(const Path& other);
  /// Optionally under another name in the same folder.
  void commit(const Path& name = {});

 private:
  [[noreturn]] void refuse() const;

  Path path_;
  Path temporary_;  // empty for a device or a pipe, which is written directly
  std::FILE* file_ = nullptr;
  bool is_committed_ = false;
};

/// For a signal handler that is about to end the process: removes what each `OutputFile` has written so far.
void remove_unfinished_files();

void write_file(const Path& path, std::string_view bytes);

}  // namespace primref
