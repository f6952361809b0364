#include "zip_archive.h"

#include <primref/core/error.h>
#include <zip.h>

namespace primref {

ZipReader::ZipReader(std::shared_ptr<llvm::MemoryBuffer> file) : file_(std::move(file)) {
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* source = zip_source_buffer_create(file_->getBufferStart(), file_->getBufferSize(), 0, &error);
  if (source != nullptr) archive_ = zip_open_from_source(source, ZIP_RDONLY, &error);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  if (archive_ != nullptr) return;
  zip_source_free(source);
  fail(ErrorKind::value, "the archive is damaged or cut short ({})", cause);
}

ZipReader::~ZipReader() { zip_discard(archive_); }

std::vector<std::string> ZipReader::names() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive_, 0); ++i) {
    if (const char* name = zip_get_name(archive_, i, 0)) names.emplace_back(name);
  }
  return names;
}

std::optional<int64_t> ZipReader::size_of(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  zip_stat_t status;
  if (zip_stat(archive_, name.c_str(), 0, &status) != 0) return std::nullopt;
  // Deflate cannot shrink data by more than this, so a larger claim is false.
  constexpr uint64_t kBestRatio = 1040;
  if (status.size / kBestRatio > file_->getBufferSize())
    fail(ErrorKind::value, "{} claims a size that the archive cannot hold", name);
  return static_cast<int64_t>(status.size);
}

Storage ZipReader::read(const std::string& name) const {
  const std::optional<int64_t> size = size_of(name);
  if (!size) fail(ErrorKind::value, "the archive has no member {}", name);
  Storage storage = Storage::on_host(*size);
  const std::lock_guard lock(mutex_);
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(zip_fopen(archive_, name.c_str(), 0), zip_fclose);
  if (!member) fail(ErrorKind::value, "cannot open {} in the archive ({})", name, zip_strerror(archive_));
  // The checksum is compared on reading past the end.
  char beyond = 0;
  if (zip_fread(member.get(), storage.data.get(), *size) != *size || zip_fread(member.get(), &beyond, 1) != 0) {
    fail(ErrorKind::value, "{} in the archive is damaged ({})", name, zip_file_strerror(member.get()));
  }
  return storage;
}

}  // namespace primref
