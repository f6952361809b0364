#include <fcntl.h>
#include <sys/stat.h>
// The emulation must expose the faults that a GPU would punish, and the compilers must survive a bad cache.
#include <primref/io/files.h>

#include "cuda/toolchain/disk_cache.h"
#include "cuda/toolchain/temporary_folder.h"
#include "host_machine.h"
#include "sample_kernels.h"
#include "support/catch.h"

namespace primref::cuda {
namespace {

using Words = std::vector<uint32_t>;

/// What 256 ones become in a kernel of one argument.
Words after(const std::string& source, uint32_t threads = 256) {
  const auto machine = emulated_machine();
  const Numbers numbers(*machine, Words(256, 1));
  machine->compile(source).front()->launch(1, threads, numbers.address());
  return numbers.values();
}

std::string error_in(std::string_view body, uint32_t threads = 64) {
  return error_of([&] { after(kernel_source(64, 1, body), threads); });
}

/// Points an environment variable elsewhere for a while.
class Variable {
 public:
  Variable(const char* name, const Path& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value.c_str(), 1);
  }
  Variable(const Variable&) = delete;
  ~Variable() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

class EmptyCache {
 public:
  Path folder() const { return home_ / "primref/kernels"; }
  Path file(const std::string& key) const { return folder() / ("llvmcache-" + key); }
  std::vector<Path> files() const {
    std::vector<Path> entries(std::filesystem::directory_iterator(folder()), {});
    std::erase(entries, folder() / "llvmcache.timestamp");
    return entries;
  }

 private:
  TemporaryFolder home_;
  Variable variable_{"XDG_CACHE_HOME", home_ / ""};
};

TEST_CASE("the emulation exposes a missing barrier, and shared memory that nobody wrote", "[cuda]") {
  CHECK(after(summing_source()) == Words(256, 256));
  CHECK(after(summing_source("", "barrier();")) != Words(256, 256));
  CHECK(after(summing_source("barrier();", "")) != Words(256, 256));
  CHECK(after(kernel_source(256, 1, R"(
    PRIMREF_SHARED uint32_t unwritten[256];
    static_cast<uint32_t*>(pointer(arguments, 0))[thread_number()] = unwritten[thread_number()];
  )")) == Words(256, 0xa5a5a5a5));
}

TEST_CASE("the emulation reports what would hang or fault a GPU", "[cuda]") {
  CHECK(error_in("if (thread_number() != 40) barrier();") ==
        "deadlock in block 0: thread 0 waits at the barrier in line 2, and thread 40 has ended");
  CHECK(error_in("if (thread_number() < 32) barrier();\nelse barrier();") ==
        "deadlock in block 0: thread 0 waits at the barrier in line 2, and thread 32 waits at the barrier in line 3");
  CHECK(error_in("if (thread_number() != 35) shuffle_xor(0, 1);") ==
        "a shuffle in block 0 lacks thread 35, which has ended");
  CHECK(error_in("shuffle_xor(0, 1);", 40) == "a shuffle in block 0 lacks thread 40, which the block does not have");
  CHECK_THAT(error_in(R"(
    struct alignas(16) Four { uint32_t words[4]; };
    Four* fours = reinterpret_cast<Four*>(arguments.values[0] + (thread_number() == 7 ? 4 : 0));
    fours->words[0] = 1;
  )"),
             mentions("thread 7 of block 0 uses a misaligned address in line 5"));
  CHECK(error_in("", 65) == "a kernel for up to 64 threads cannot run as 1 blocks of 65");
  CHECK(error_of([] { after(kernel_source(256, 2, "")); }) == "a kernel takes 2 arguments, and was given 1");
  CHECK(error_of([] { after("int no_kernel;"); }) == "a generated source has no PRIMREF_KERNEL");
  CHECK_THAT(error_in("no_such_name();"), mentions("cannot compile a generated kernel") && mentions("no_such_name"));
  CHECK(after(summing_source()) == Words(256, 256));
}

TEST_CASE("an entry of the disk cache is whole, or it is missing", "[cuda]") {
  const EmptyCache cache;
  const std::string key = cache_key({"a", "bc"});
  const std::string other = cache_key({"ab", "c"});
  const std::string contents("cubin\0bytes", 11);
  CHECK_FALSE(read_cached(key));
  write_cached(key, contents);
  CHECK(read_cached(key) == contents);
  CHECK_FALSE(read_cached(other));
  CHECK(std::filesystem::status(cache.folder()).permissions() == std::filesystem::perms::owner_all);

  const std::string stored = read_file(cache.file(key))->getBuffer().str();
  write_file(cache.file(other), stored);
  CHECK_FALSE(read_cached(other));
  for (const std::string& damaged :
       {std::string(), stored.substr(0, 5), stored.substr(0, stored.size() - 1), stored + "x"}) {
    write_file(cache.file(key), damaged);
    CHECK_FALSE(read_cached(key));
  }
}

TEST_CASE("the disk cache drops what nobody has read for a month", "[cuda]") {
  const EmptyCache cache;
  write_cached("stale", "a");
  write_cached("fresh", "b");
  const std::array<timespec, 2> long_ago{};
  for (const Path& path : {cache.file("stale"), cache.folder() / "llvmcache.timestamp"})
    REQUIRE(utimensat(AT_FDCWD, path.c_str(), long_ago.data(), 0) == 0);
  write_cached("new", "c");
  CHECK_FALSE(read_cached("stale"));
  CHECK(read_cached("fresh") == "b");
  CHECK(read_cached("new") == "c");
}

TEST_CASE("compiled kernels come from the disk cache, and a bad cache does no harm", "[cuda]") {
  const EmptyCache cache;
  const std::string source = summing_source("barrier(); // only for the test of the cache");
  const auto check_compilers = [&] {
    CHECK(after(source) == Words(256, 256));
    if (has_nvrtc()) CHECK(images_of(source, 90).front().starts_with("\177ELF"));
  };
  check_compilers();
  SECTION("a second time needs no compiler") {
    const Variable no_programs("PATH", cache.folder());
    const Path first = cache.files().front();
    const auto written = std::filesystem::last_write_time(first);
    check_compilers();
    CHECK(std::filesystem::last_write_time(first) == written);
  }
  SECTION("files that were cut short") {
    for (const Path& file : cache.files()) std::filesystem::resize_file(file, std::filesystem::file_size(file) - 9);
    check_compilers();
  }
  SECTION("a file where the folder should be") {
    std::filesystem::remove_all(cache.folder());
    write_file(cache.folder(), "");
    check_compilers();
  }
}

TEST_CASE("NVRTC tells how wide a kernel's loads are, and whether it spills", "[cuda]") {
  if (!has_nvrtc()) {
    WARN("NVRTC is not installed, so no generated kernel is compiled for a GPU");
    return;
  }
  const Assembly wide = assembly_of(kernel_source(256, 1, R"(
    struct alignas(16) Four { float values[4]; };
    Four four = static_cast<Four*>(pointer(arguments, 0))[thread_number()];
    for (float& value : four.values) value *= value;
    static_cast<Four*>(pointer(arguments, 0))[thread_number()] = four;
  )"));
  CHECK_THAT(wide.ptx, mentions("ld.global.v4"));
  CHECK((wide.registers > 0 && wide.spilled_bytes == 0 && wide.stack_bytes == 0));

  // A block of 1,024 threads leaves each 64 registers.
  const Assembly crowded = assembly_of(kernel_source(1024, 1, R"(
    volatile float* x = static_cast<float*>(pointer(arguments, 0));
    float held[100];
    PRIMREF_UNROLL for (int i = 0; i < 100; ++i) held[i] = x[i];
    PRIMREF_UNROLL for (int i = 0; i < 100; ++i) x[i] = held[99 - i];
  )"));
  CHECK((crowded.registers <= 64 && crowded.spilled_bytes > 0));
  CHECK_THAT(images_of(adding_source(1), 999).front(), mentions(".entry primref_generated"));
}

}  // namespace
}  // namespace primref::cuda
