#include "host_compiler.h"

#include <dlfcn.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Program.h>
#include <primref/core/error.h>
#include <primref/io/files.h>

#include <map>
#include <mutex>

#include "../toolchain/disk_cache.h"
#include "../toolchain/temporary_folder.h"
#include "../toolchain/translation_unit.h"
#include "grid.h"
#include "stream.h"

namespace primref::cuda {
namespace {

// The process has the C library already, and linking against it would take longer than compiling. Without separate
// segments a library takes two of the process's mappings, and not five.
constexpr llvm::StringLiteral kFlags =
    "-std=c++20 -O0 -w -pipe -ffp-contract=off -fno-exceptions -fno-rtti -fvisibility=hidden -fsanitize=alignment "
#if LLVM_ADDRESS_SANITIZER_BUILD
    "-fsanitize=address "
#endif
    "-fPIC -shared -nostdlib -Wl,-z,noseparate-code,-z,norelro -lgcc";

/// A loaded shared library, which is closed along with the last of its functions.
using Library = std::shared_ptr<void>;

std::string built(const std::string& text) {
  const auto compiler = llvm::sys::findProgramByName(PRIMREF_HOST_COMPILER);
  if (!compiler) fail(ErrorKind::system, "the emulation of CUDA needs the C++ compiler {}", PRIMREF_HOST_COMPILER);
  const TemporaryFolder folder;
  const std::string source = folder / "kernels.cpp";
  const std::string library = folder / "kernels.so";
  const std::string log = folder / "log";
  write_file(source, text);
  llvm::SmallVector<llvm::StringRef> words{*compiler, source, "-o", library};
  llvm::SplitString(kFlags, words);
  std::string reason;
  const int status = llvm::sys::ExecuteAndWait(
      *compiler, words, {}, {llvm::StringRef(), llvm::StringRef(log), llvm::StringRef(log)}, 0, 0, &reason);
  if (status < 0) fail(ErrorKind::system, "cannot run {}: {}", *compiler, reason);
  if (status > 0) {
    constexpr size_t kLongestLog = 4000;
    fail(ErrorKind::defect, "{} cannot compile a generated kernel:\n{}", *compiler,
         read_file(log)->getBuffer().take_front(kLongestLog).str());
  }
  return read_file(library)->getBuffer().str();
}

/// The library is a copy, so that nothing that happens to the cache can reach the running code.
Library opened(const std::string& key, const std::string& bytes) {
  const TemporaryFolder folder;
  const std::string path = folder / (key + ".so");
  write_file(path, bytes);
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) fail(ErrorKind::system, "cannot load generated kernels: {}", dlerror());
  return {handle, dlclose};
}

class HostFunction final : public Function {
 public:
  HostFunction(const Library& library, const std::string& entry)
      : kernel_(library, static_cast<const EmulatedKernel*>(dlsym(library.get(), entry.c_str()))) {
    if (!kernel_) fail(ErrorKind::defect, "a generated source has no PRIMREF_KERNEL");
  }

  void launch(uint32_t blocks, uint32_t threads, llvm::ArrayRef<uint64_t> arguments) const override {
    queue_on_host(
        [kernel = kernel_, blocks, threads, values = arguments.vec()] { run_grid(*kernel, blocks, threads, values); });
  }

 private:
  std::shared_ptr<const EmulatedKernel> kernel_;
};

/// A library's entry in the disk cache has its bytes, and a source's entry has the key of its library.
class Cache {
 public:
  /// Null if the source has not been compiled.
  Library find(const std::string& source_key) {
    const std::lock_guard lock(mutex_);
    if (Library library = still_open(source_key)) return library;
    const std::optional<std::string> key = read_cached(source_key);
    if (!key) return nullptr;
    if (Library library = still_open(*key)) return library;
    const std::optional<std::string> bytes = read_cached(*key);
    return bytes ? open(*key, *bytes, source_key) : nullptr;
  }

  Library add(const std::string& bytes, llvm::ArrayRef<std::string> source_keys) {
    const std::lock_guard lock(mutex_);
    const std::string key = cache_key({bytes});
    write_cached(key, bytes);
    for (const std::string& source_key : source_keys) write_cached(source_key, key);
    return open(key, bytes, source_keys);
  }

 private:
  Library still_open(const std::string& key) {
    const auto found = open_.find(key);
    return found != open_.end() ? found->second.lock() : nullptr;
  }

  Library open(const std::string& key, const std::string& bytes, llvm::ArrayRef<std::string> source_keys) {
    std::erase_if(open_, [](const auto& entry) { return entry.second.expired(); });
    Library library = opened(key, bytes);
    open_[key] = library;
    for (const std::string& source_key : source_keys) open_[source_key] = library;
    return library;
  }

  std::mutex mutex_;
  /// By their own keys and by those of their sources.
  std::map<std::string, std::weak_ptr<void>> open_;
};

std::string entry_of(const std::string& source_key) { return "kernel_" + source_key; }

}  // namespace

std::vector<std::shared_ptr<const Function>> compile_for_host(llvm::ArrayRef<std::string> sources) {
  static Cache cache;
  static const std::string identity =
      cache_key({PRIMREF_HOST_COMPILER, __VERSION__, kFlags, prelude(), enclosed("", "entry")});
  std::vector<std::string> keys;
  std::map<std::string, Library> libraries;
  std::vector<std::string> missing;
  std::string text(prelude());
  for (const std::string& source : sources) {
    const std::string& key = keys.emplace_back(cache_key({identity, source}));
    if (libraries.contains(key) || (libraries[key] = cache.find(key))) continue;
    missing.push_back(key);
    text += enclosed(source, entry_of(key));
  }
  if (!missing.empty()) {
    const Library library = cache.add(built(text), missing);
    for (const std::string& key : missing) libraries[key] = library;
  }
  std::vector<std::shared_ptr<const Function>> functions;
  for (const std::string& key : keys)
    functions.push_back(std::make_shared<HostFunction>(libraries[key], entry_of(key)));
  return functions;
}

}  // namespace primref::cuda
