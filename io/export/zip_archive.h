#pragma once

#include <primref/core/storage.h>
#include <primref/io/files.h>
#include <primref/io/weight_pieces.h>

#include <functional>
#include <mutex>
#include <optional>

struct zip;

namespace primref {

/// Reads members of a zip file, from any thread. Nothing is ever unpacked to disk.
class ZipReader {
 public:
  explicit ZipReader(std::shared_ptr<llvm::MemoryBuffer> file);
  ZipReader(const ZipReader&) = delete;
  ~ZipReader();

  std::vector<std::string> names() const;
  /// Nothing if there is no such member.
  std::optional<int64_t> size_of(const std::string& name) const;
  Storage read(const std::string& name) const;
  void read(const std::string& name, ByteSink sink) const;

 private:
  std::shared_ptr<llvm::MemoryBuffer> file_;
  zip* archive_ = nullptr;
  mutable std::mutex mutex_;
};

struct ZipMember {
  std::string name;
  int64_t bytes;
  std::function<Storage()> load;
};

/// Stores the members uncompressed, holding one in memory at a time. The file appears whole or not at all.
void write_zip(const Path& path, const std::vector<ZipMember>& members);

}  // namespace primref
