#include "zip_archive.h"

#include <primref/core/error.h>
#include <zip.h>

#include <cstring>
#include <ctime>
#include <deque>

namespace primref {
namespace {

using Serve = std::function<zip_int64_t(zip_source_cmd_t command, void* data, zip_uint64_t length)>;

/// The callback for libzip. No exception may pass through libzip's C code.
struct Source {
  Serve serve;
  std::exception_ptr& failure;

  static zip_int64_t call(void* state, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    Source& source = *static_cast<Source*>(state);
    if (command == ZIP_SOURCE_ERROR) {
      const zip_error_t error{.zip_err = ZIP_ER_INTERNAL};
      return zip_error_to_data(&error, data, length);
    }
    try {
      return source.serve(command, data, length);
    } catch (...) {
      source.failure = std::current_exception();
      return -1;
    }
  }
};

zip_int64_t tell_size(void* data, int64_t bytes) {
  // A fixed time makes equal graphs give equal files. A zip file holds local time.
  std::tm noon{.tm_hour = 12, .tm_mday = 1, .tm_year = 100, .tm_isdst = -1};
  *static_cast<zip_stat_t*>(data) = {
      .valid = ZIP_STAT_SIZE | ZIP_STAT_MTIME, .size = static_cast<zip_uint64_t>(bytes), .mtime = std::mktime(&noon)};
  return sizeof(zip_stat_t);
}

/// The member is in memory only while libzip has it open.
Serve reading(const ZipMember& member) {
  return [&member, loaded = Storage(), position = int64_t{0}](zip_source_cmd_t command, void* data,
                                                              zip_uint64_t length) mutable -> zip_int64_t {
    if (command == ZIP_SOURCE_SUPPORTS) return ZIP_SOURCE_SUPPORTS_READABLE;
    if (command == ZIP_SOURCE_STAT) return tell_size(data, member.bytes);
    if (command == ZIP_SOURCE_OPEN || command == ZIP_SOURCE_CLOSE) {
      loaded = command == ZIP_SOURCE_OPEN ? member.load() : Storage();
      position = 0;
    }
    if (command != ZIP_SOURCE_READ) return 0;
    const int64_t count = std::min<int64_t>(length, member.bytes - position);
    std::memcpy(data, loaded.data.get() + std::exchange(position, position + count), count);
    return count;
  };
}

Serve writing(OutputFile& file) {
  return [&file](zip_source_cmd_t command, void* data, zip_uint64_t length) -> zip_int64_t {
    if (command == ZIP_SOURCE_SUPPORTS) return ZIP_SOURCE_SUPPORTS_WRITABLE;
    if (command == ZIP_SOURCE_STAT) return tell_size(data, 0);
    if (command == ZIP_SOURCE_TELL_WRITE) return file.seek(0, SEEK_CUR);
    if (const auto* place = static_cast<zip_source_args_seek_t*>(data); command == ZIP_SOURCE_SEEK_WRITE)
      file.seek(place->offset, place->whence);
    if (command != ZIP_SOURCE_WRITE) return 0;
    file.write({static_cast<const char*>(data), length});
    return static_cast<zip_int64_t>(length);
  };
}

}  // namespace

void write_zip(const Path& path, const std::vector<ZipMember>& members) {
  OutputFile file(path);
  std::exception_ptr failure;
  std::deque<Source> sources;
  const auto source_for = [&](Serve serve) {
    zip_source_t* source =
        zip_source_function_create(Source::call, &sources.emplace_back(Source{std::move(serve), failure}), nullptr);
    return source != nullptr ? source : throw std::bad_alloc();
  };
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open_from_source(source_for(writing(file)), ZIP_CREATE | ZIP_TRUNCATE, nullptr), zip_discard);
  if (!archive) throw std::bad_alloc();
  const auto refuse = [&] {
    fail(ErrorKind::system, "cannot write {}: {}", path.string(), zip_strerror(archive.get()));
  };
  for (const ZipMember& member : members) {
    zip_source_t* source = source_for(reading(member));
    const zip_int64_t index = zip_file_add(archive.get(), member.name.c_str(), source, ZIP_FL_ENC_UTF_8);
    if (index < 0) zip_source_free(source);
    if (index < 0 || zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) != 0) refuse();
  }
  if (zip_close(archive.get()) != 0) failure ? std::rethrow_exception(failure) : refuse();
  std::ignore = archive.release();  // Closing has freed it.
  file.commit();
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
  return weights_in_pieces(size_of(name).value_or(0), [&](ByteSink sink) { read(name, sink); }).load();
}

void ZipReader::read(const std::string& name, ByteSink sink) const {
  const std::optional<int64_t> size = size_of(name);
  if (!size) fail(ErrorKind::value, "the archive has no member {}", name);
  const std::lock_guard lock(mutex_);
  require_unchanged(file_);
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(zip_fopen(archive_, name.c_str(), 0), zip_fclose);
  if (!member) fail(ErrorKind::value, "cannot open {} in the archive ({})", name, zip_strerror(archive_));
  const auto expect = [&](int64_t count, void* into, int64_t room) {
    if (zip_fread(member.get(), into, room) != count)
      fail(ErrorKind::value, "{} in the archive is damaged ({})", name, zip_file_strerror(member.get()));
  };
  constexpr int64_t kBufferBytes = 1 << 18;
  std::vector<char> buffer(std::min(*size, kBufferBytes));
  in_pieces(file_, *size, [&](int64_t /*start*/, int64_t left) {
    for (; left > 0; left -= kBufferBytes) {
      const int64_t count = std::min(left, kBufferBytes);
      expect(count, buffer.data(), count);
      sink({buffer.data(), static_cast<size_t>(count)});
    }
  });
  // The checksum is compared on reading past the end.
  char beyond = 0;
  expect(0, &beyond, 1);
}

}  // namespace primref
