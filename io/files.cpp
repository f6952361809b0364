#include <primref/core/error.h>
#include <primref/io/files.h>

#include <random>

namespace primref {

std::shared_ptr<llvm::MemoryBuffer> read_file(const Path& path) {
  auto buffer = llvm::MemoryBuffer::getFile(path.string(), /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!buffer) fail(ErrorKind::system, "cannot read {}: {}", path.string(), buffer.getError().message());
  return std::move(*buffer);
}

void in_pieces(llvm::MemoryBuffer& file, int64_t bytes, llvm::function_ref<void(int64_t start, int64_t count)> copy) {
  constexpr int64_t kPiece = 4 << 20;
  for (int64_t start = 0; start < bytes; start += kPiece) {
    copy(start, std::min(kPiece, bytes - start));
    file.dontNeedIfMmap();
  }
}

std::string extension_of(const Path& path) { return llvm::StringRef(path.extension().string()).lower(); }

OutputFile::OutputFile(Path path) : path_(std::move(path)) {
  std::error_code ignored;
  if (!std::filesystem::exists(path_, ignored) || std::filesystem::is_regular_file(path_, ignored)) {
    if (std::filesystem::is_symlink(path_, ignored)) path_ = std::filesystem::weakly_canonical(path_, ignored);
    temporary_ = path_.parent_path() / fmt::format(".primref-{:08x}.part", std::random_device()());
  }
  file_ = temporary_.empty() ? std::fopen(path_.c_str(), "wb") : std::fopen(temporary_.c_str(), "wbx");
  if (file_ == nullptr) refuse();
}

OutputFile::~OutputFile() {
  if (file_ != nullptr) std::fclose(file_);
  if (!temporary_.empty()) std::remove(temporary_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) refuse();
}

void OutputFile::commit(const Path& name) {
  if (!name.empty()) path_.replace_filename(name);
  if (std::fclose(std::exchange(file_, nullptr)) != 0) refuse();
  if (!temporary_.empty() && std::rename(temporary_.c_str(), path_.c_str()) != 0) refuse();
  temporary_.clear();
}

void OutputFile::refuse() const {
  fail(ErrorKind::system, "cannot write {}: {}", path_.string(), std::generic_category().message(errno));
}

void write_file(const Path& path, std::string_view bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace primref
