#include "cuda/gpu/loader.h"

#include "cuda/toolchain/temporary_folder.h"
#include "support/catch.h"

namespace primref::cuda {
namespace {

TEST_CASE("a missing library or function is an error that names the package", "[cuda]") {
  CHECK_THAT(error_of([] { SharedLibrary("libabsent.so.1", "nvidia-absent"); }),
             mentions("the cuda backend needs libabsent.so.1, which `pip install nvidia-absent` brings"));
  CHECK_THAT(error_of([] { SharedLibrary("libabsent.so.1", ""); }),
             mentions("needs the NVIDIA driver's libabsent.so.1"));
  CHECK_THAT(error_of([] { SharedLibrary("libm.so.6", "maths").symbol("no_such_function"); }),
             mentions("libm.so.6 has no no_such_function, so the cuda backend needs a newer maths"));
}

TEST_CASE("a library is found among the Python packages that the process has loaded from", "[cuda]") {
  const TemporaryFolder folder;
  // Any library will do, and this one has next to no code.
  const std::string sample = SharedLibrary("libdl.so.2", "").path();
  const auto install = [&](const char* place) {
    const std::filesystem::path path = folder / "site-packages" / place;
    std::filesystem::create_directories(path.parent_path());
    std::filesystem::copy_file(sample, path);
    return path.string();
  };
  const std::string packaged = install("nvidia/cu13/lib/libpackaged.so.1");
  CHECK_THAT(error_of([] { SharedLibrary("libpackaged.so.1", "nvidia-packaged"); }), mentions("pip install"));
  const SharedLibrary neighbour(install("torch/lib/libneighbour.so"), "");
  CHECK(SharedLibrary("libpackaged.so.1", "nvidia-packaged").path() == packaged);
}

}  // namespace
}  // namespace primref::cuda
