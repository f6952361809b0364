#include "zip_archive.h"

#include <primref/core/error.h>
#include <zip.h>

#include <cstring>
#include <deque>

namespace primref {
namespace {

/// A member that libzip pulls while it writes the archive.
struct Source {
  const ZipMember& member;
  std::exception_ptr& failure;
  Storage loaded;
  int64_t position = 0;
};

zip_int64_t serve(void* state, void* data, zip_uint64_t length, zip_source_cmd_t command) {
  Source& source = *static_cast<Source*>(state);
  switch (command) {
    case ZIP_SOURCE_OPEN:
      try {
        source.loaded = source.member.load();
        source.position = 0;
        return 0;
      } catch (...) {
        source.failure = std::current_exception();
        return -1;
      }
    case ZIP_SOURCE_READ: {
      const int64_t count = std::min<int64_t>(length, source.member.bytes - source.position);
      std::memcpy(data, source.loaded.data.get() + std::exchange(source.position, source.position + count), count);
      return count;
    }
    case ZIP_SOURCE_CLOSE:
      source.loaded = {};
      return 0;
    case ZIP_SOURCE_STAT: {
      auto* status = static_cast<zip_stat_t*>(data);
      zip_stat_init(status);
      // A fixed time makes equal graphs give equal files.
      status->mtime = 946728000;
      status->size = source.member.bytes;
      status->valid |= ZIP_STAT_SIZE | ZIP_STAT_MTIME;
      return sizeof *status;
    }
    case ZIP_SOURCE_SUPPORTS:
      return ZIP_SOURCE_SUPPORTS_READABLE;
    default:
      return 0;
  }
}

}  // namespace

void write_zip(const Path& path, const std::vector<ZipMember>& members) {
  std::exception_ptr failure;
  std::deque<Source> sources;
  int code = 0;
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive(zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, &code),
                                                         zip_discard);
  if (!archive) fail(ErrorKind::system, "cannot write {}: it is not a place for a file", path.string());
  const auto refuse = [&] {
    fail(ErrorKind::system, "cannot write {}: {}", path.string(), zip_strerror(archive.get()));
  };
  for (const ZipMember& member : members) {
    zip_source_t* source = zip_source_function(archive.get(), serve, &sources.emplace_back(Source{member, failure}));
    const zip_int64_t index =
        source == nullptr ? -1 : zip_file_add(archive.get(), member.name.c_str(), source, ZIP_FL_ENC_UTF_8);
    if (index < 0) zip_source_free(source);
    if (index < 0 || zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) != 0) refuse();
  }
  if (zip_close(archive.get()) != 0) failure ? std::rethrow_exception(failure) : refuse();
  std::ignore = archive.release();  // Closing has freed it.
}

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
  const auto expect = [&](int64_t count, void* into, int64_t room) {
    if (zip_fread(member.get(), into, room) != count)
      fail(ErrorKind::value, "{} in the archive is damaged ({})", name, zip_file_strerror(member.get()));
  };
  in_pieces(*file_, *size, [&](int64_t start, int64_t count) { expect(count, storage.data.get() + start, count); });
  // The checksum is compared on reading past the end.
  char beyond = 0;
  expect(0, &beyond, 1);
  return storage;
}

}  // namespace primref
