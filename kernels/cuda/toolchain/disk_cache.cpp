#include "disk_cache.h"

#include <llvm/ADT/SmallString.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/CachePruning.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/SHA256.h>
#include <primref/core/error.h>
#include <primref/io/files.h>

namespace primref::cuda {
namespace {

constexpr size_t kKeyDigits = 32;

std::optional<Path> place_of(const std::string& key) {
  llvm::SmallString<128> folder;
  if (!llvm::sys::path::cache_directory(folder) || !llvm::sys::path::is_absolute(folder)) return std::nullopt;
  // LLVM's pruning removes only files with this prefix.
  return Path(folder.c_str()) / "primref/kernels" / ("llvmcache-" + key);
}

/// Removes the entries that were read longest ago. LLVM looks at the folder at most once in twenty minutes.
void prune(const Path& folder) {
  llvm::CachePruningPolicy policy;
  policy.Expiration = std::chrono::days(30);
  policy.MaxSizeBytes = uint64_t{1} << 30;
  llvm::pruneCache(folder.string(), policy);
}

}  // namespace

std::string cache_key(std::initializer_list<std::string_view> parts) {
  std::string all;
  for (const std::string_view part : parts) all += fmt::format("{}:{}", part.size(), part);
  return llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(all)), /*LowerCase=*/true).substr(0, kKeyDigits);
}

// A file starts with a hash of its key and the rest of it.
std::optional<std::string> read_cached(const std::string& key) {
  const std::optional<Path> place = place_of(key);
  if (!place || !llvm::sys::fs::is_regular_file(place->string())) return std::nullopt;
  const auto file = llvm::MemoryBuffer::getFileAsStream(place->string());
  if (!file) return std::nullopt;
  const llvm::StringRef contents = (*file)->getBuffer().substr(kKeyDigits);
  if ((*file)->getBuffer().take_front(kKeyDigits) != cache_key({key, contents})) return std::nullopt;
  return contents.str();
}

void write_cached(const std::string& key, std::string_view contents) {
  const std::optional<Path> place = place_of(key);
  // The entries are code that will run, so the folder is the user's alone.
  if (!place || llvm::sys::fs::create_directories(place->parent_path().string(), true, llvm::sys::fs::owner_all))
    return;
  prune(place->parent_path());
  try {
    write_file(*place, cache_key({key, contents}).append(contents));
  } catch (const Error&) {
    // The next process compiles it again.
  }
}

}  // namespace primref::cuda
