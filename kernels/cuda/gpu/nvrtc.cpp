#include "nvrtc.h"

#include <cuda.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/Regex.h>
#include <nvrtc.h>
#include <primref/core/error.h>

#include <atomic>
#include <filesystem>
#include <future>
#include <thread>

#include "../toolchain/disk_cache.h"
#include "../toolchain/translation_unit.h"
#include "loader.h"

namespace primref::cuda {
namespace {

struct Nvrtc {
  Nvrtc() {
    nvrtcVersion(&major, &minor);
    int count = 0;
    nvrtcGetNumSupportedArchs(&count);
    architectures.resize(count);
    nvrtcGetSupportedArchs(architectures.data());
    // NVRTC opens this library by its bare name, which finds a pip package's copy only if that is loaded already.
    const std::string builtins = fmt::format("libnvrtc-builtins.so.{}.{}", major, minor);
    std::error_code ignored;
    const std::filesystem::path beside = std::filesystem::path(library.path()).replace_filename(builtins);
    SharedLibrary(std::filesystem::exists(beside, ignored) ? beside.string() : builtins, package);
    // The version leaves out the patch level, and the size of the file stands in for it.
    identity = cache_key({fmt::format("{}.{} {}", major, minor, std::filesystem::file_size(library.path(), ignored)),
                          prelude(), enclosed("", kEntryName)});
  }
  bool is_at_least(int first, int second) const { return std::pair(major, minor) >= std::pair(first, second); }

  std::string package = package_for_this_cuda("nvidia-cuda-nvrtc");
  SharedLibrary library{fmt::format("libnvrtc.so.{}", CUDA_VERSION / 1000), package};
  PRIMREF_LOADED(nvrtcCompileProgram);
  PRIMREF_LOADED(nvrtcCreateProgram);
  PRIMREF_LOADED(nvrtcDestroyProgram);
  PRIMREF_LOADED(nvrtcGetCUBIN);
  PRIMREF_LOADED(nvrtcGetCUBINSize);
  PRIMREF_LOADED(nvrtcGetErrorString);
  PRIMREF_LOADED(nvrtcGetNumSupportedArchs);
  PRIMREF_LOADED(nvrtcGetPTX);
  PRIMREF_LOADED(nvrtcGetPTXSize);
  PRIMREF_LOADED(nvrtcGetProgramLog);
  PRIMREF_LOADED(nvrtcGetProgramLogSize);
  PRIMREF_LOADED(nvrtcGetSupportedArchs);
  PRIMREF_LOADED(nvrtcVersion);

  int major = 0;
  int minor = 0;
  /// In ascending order.
  std::vector<int> architectures;
  /// A hash of the compiler and of the text around a source.
  std::string identity;
};

const Nvrtc& nvrtc() { return loaded<Nvrtc>(); }

void check(nvrtcResult status) {
  if (status != NVRTC_SUCCESS) fail(ErrorKind::system, "NVRTC failed: {}", nvrtc().nvrtcGetErrorString(status));
}

bool has_cubins_for(int architecture) { return llvm::is_contained(nvrtc().architectures, architecture); }

std::vector<std::string> options_for(int architecture) {
  int virtual_architecture = 0;
  for (const int known : nvrtc().architectures) {
    if (known <= architecture) virtual_architecture = known;
  }
  std::vector<std::string> options{
      fmt::format("--gpu-architecture={}_{}", has_cubins_for(architecture) ? "sm" : "compute", virtual_architecture),
      "--std=c++20",
      // Contraction would make a fused group round otherwise than its ops do one by one.
      "--fmad=false",
      "--device-as-default-execution-space",
  };
  if (nvrtc().is_at_least(12, 4)) options.emplace_back("--minimal");
  // NVRTC's own cache starts the driver, and gives no log.
  if (nvrtc().is_at_least(12, 9)) options.emplace_back("--no-cache");
  return options;
}

class Program {
 public:
  Program(const std::string& source, llvm::ArrayRef<std::string> options) {
    const std::string text = std::string(prelude()) + enclosed(source, kEntryName);
    nvrtcProgram created = nullptr;
    check(nvrtc().nvrtcCreateProgram(&created, text.c_str(), kEntryName, 0, nullptr, nullptr));
    program_.reset(created);
    std::vector<const char*> words;
    for (const std::string& option : options) words.push_back(option.c_str());
    const nvrtcResult status = nvrtc().nvrtcCompileProgram(created, static_cast<int>(words.size()), words.data());
    if (status == NVRTC_SUCCESS) return;
    fail(status == NVRTC_ERROR_COMPILATION ? ErrorKind::defect : ErrorKind::system,
         "NVRTC cannot compile a generated kernel ({}):\n{}\n{}", nvrtc().nvrtcGetErrorString(status), log().c_str(),
         source);
  }

  // The two texts end in a null character.
  std::string log() const { return output(nvrtc().nvrtcGetProgramLogSize, nvrtc().nvrtcGetProgramLog); }
  std::string ptx() const { return output(nvrtc().nvrtcGetPTXSize, nvrtc().nvrtcGetPTX); }
  std::string cubin() const { return output(nvrtc().nvrtcGetCUBINSize, nvrtc().nvrtcGetCUBIN); }

 private:
  std::string output(decltype(&nvrtcGetPTXSize) get_size, decltype(&nvrtcGetPTX) get) const {
    size_t size = 0;
    check(get_size(program_.get(), &size));
    std::string bytes(size, '\0');
    check(get(program_.get(), bytes.data()));
    return bytes;
  }

  struct Destroy {
    void operator()(nvrtcProgram program) const { nvrtc().nvrtcDestroyProgram(&program); }
  };
  std::unique_ptr<std::remove_pointer_t<nvrtcProgram>, Destroy> program_;
};

/// Calls `work` for each number below `count`, on as many threads as there are cores.
void side_by_side(size_t count, llvm::function_ref<void(size_t)> work) {
  std::atomic<size_t> next = 0;
  const auto take_turns = [&] {
    for (size_t i = next++; i < count; i = next++) work(i);
  };
  std::vector<std::future<void>> others;
  for (size_t threads = 1; threads < std::min<size_t>(count, std::thread::hardware_concurrency()); ++threads)
    others.push_back(std::async(take_turns));
  take_turns();
  for (std::future<void>& other : others) other.get();
}

/// The number before `words` in the part of ptxas's report that is about the kernel itself.
int number_before(llvm::StringRef words, llvm::StringRef log) {
  const llvm::StringRef report = log.split(fmt::format("Function properties for {}", kEntryName)).second;
  llvm::SmallVector<llvm::StringRef> parts;
  if (!llvm::Regex("([0-9]+) " + words.str()).match(report, &parts))
    fail(ErrorKind::system, "ptxas does not state the kernel's {}:\n{}", words.str(), log.str());
  return std::stoi(parts[1].str());
}

}  // namespace

bool has_nvrtc() {
  try {
    nvrtc();
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::vector<std::string> images_of(llvm::ArrayRef<std::string> sources, int architecture) {
  if (sources.empty()) return {};
  const std::vector<std::string> options = options_for(architecture);
  const std::string all_options = fmt::format("{}", fmt::join(options, " "));
  std::vector<std::string> images(sources.size());
  std::vector<std::pair<size_t, std::string>> missing;
  for (size_t i = 0; i < sources.size(); ++i) {
    std::string key = cache_key({nvrtc().identity, all_options, sources[i]});
    if (std::optional<std::string> image = read_cached(key)) {
      images[i] = std::move(*image);
    } else {
      missing.emplace_back(i, std::move(key));
    }
  }
  side_by_side(missing.size(), [&](size_t turn) {
    const auto& [i, key] = missing[turn];
    const Program program(sources[i], options);
    images[i] = has_cubins_for(architecture) ? program.cubin() : program.ptx();
    write_cached(key, images[i]);
  });
  return images;
}

Assembly assembly_of(const std::string& source, int architecture) {
  std::vector<std::string> options = options_for(architecture);
  options.emplace_back("--ptxas-options=-v");
  const Program program(source, options);
  const std::string log = program.log();
  return {.ptx = program.ptx(),
          .registers = number_before("registers", log),
          .spilled_bytes = number_before("bytes spill stores", log),
          .stack_bytes = number_before("bytes stack frame", log)};
}

}  // namespace primref::cuda
