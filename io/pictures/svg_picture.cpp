#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Program.h>
#include <primref/core/error.h>
#include <primref/io/files.h>
#include <primref/io/pictures.h>

namespace primref {
namespace {

class TemporaryFile {
 public:
  TemporaryFile() {
    if (const std::error_code error = llvm::sys::fs::createTemporaryFile("primref", "", path_))
      fail(ErrorKind::system, "cannot make a temporary file for Graphviz: {}", error.message());
  }
  TemporaryFile(const TemporaryFile&) = delete;
  ~TemporaryFile() { std::remove(path_.c_str()); }

  llvm::StringRef name() const { return path_; }
  std::string text() const { return read_file(name().str())->getBuffer().str(); }

 private:
  llvm::SmallString<128> path_;
};

}  // namespace

std::string to_svg(const Graph& graph) {
  const auto program = llvm::sys::findProgramByName("dot");
  if (!program) {
    fail(ErrorKind::system,
         "SVG needs Graphviz, and its program 'dot' is not on the PATH; install graphviz, or write DOT or HTML");
  }
  const TemporaryFile dot;
  const TemporaryFile svg;
  const TemporaryFile complaints;
  write_file(dot.name().str(), to_dot(graph));
  std::string cause;
  const int status = llvm::sys::ExecuteAndWait(*program, {"dot", "-Tsvg"}, /*Env=*/{},
                                               {dot.name(), svg.name(), complaints.name()}, 0, 0, &cause);
  if (status != 0) {
    fail(ErrorKind::system, "Graphviz's dot failed with status {}: {}", status,
         std::string_view(llvm::StringRef(complaints.text() + cause).trim()));
  }
  return svg.text();
}

}  // namespace primref
