// A host without exceptions or RTTI that uses its own LLVM beside the pass: `host MODEL OUT.json`.
#include <llvm/ADT/StringMap.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/raw_ostream.h>
#include <primref/pass.h>

namespace pass = primref::pass;

namespace {

template <class T>
T expect(pass::Result<T> result) {
  if (!result) llvm::report_fatal_error(llvm::StringRef(result.error().message));
  return *std::move(result);
}

template <class T>
void show_error(const pass::Result<T>& result) {
  if (!result)
    llvm::outs() << "error " << static_cast<int>(result.error().kind) << ": " << result.error().message << "\n";
}

}  // namespace

int main(int argc, char** argv) {
  llvm::cl::opt<std::string> input(llvm::cl::Positional, llvm::cl::Required);
  llvm::cl::opt<std::string> output(llvm::cl::Positional, llvm::cl::Required);
  llvm::cl::ParseCommandLineOptions(argc, argv);
  llvm::outs() << "LLVM " << LLVM_VERSION_MAJOR << "\n";

  const pass::Graph model = expect(pass::Graph::load(input));
  pass::Options options;
  options.target = R"({"format": "primref.target", "version": 1, "ops": ["accelerator"], "asserts": "output"})";
  const pass::Graph lowered = expect(model.decompose(options));
  llvm::outs() << "fits before: " << expect(model.check(options.target)).empty() << "\n";
  llvm::outs() << "fits after: " << expect(lowered.check(options.target)).empty() << "\n";

  const pass::Program program = expect(lowered.program());
  llvm::StringMap<int> counts;
  for (const pass::Node& node : program.nodes) ++counts[node.op];
  llvm::outs() << "nodes: " << program.nodes.size() << "\nindex_add: " << counts["aten.index_add.default"] << "\n";
  llvm::outs() << "verdict: " << program.outputs.back().is_verdict << "\n";
  const pass::Input& weight = program.inputs.front();
  llvm::outs() << weight.name << ": " << expect(lowered.weights(weight.name)).size() << " bytes\n";

  const auto saved = llvm::MemoryBuffer::getFile(expect(lowered.save(output)).front());
  llvm::outs() << "saved: " << (saved && (*saved)->getBuffer().contains("primref.graph")) << "\n";
  pass::OnnxOptions named;
  named.output_names = {"the_scores"};
  const auto onnx = llvm::MemoryBuffer::getFile(expect(model.save_onnx(std::string(output) + ".onnx", named)).front());
  llvm::outs() << "onnx: " << (onnx && (*onnx)->getBuffer().contains("the_scores")) << "\n";

  show_error(pass::Graph::load(input + ".missing"));
  show_error(pass::Graph::from_json("{"));
  options.rules["aten.relu.default"] = [](const pass::Emit& emit, const std::vector<pass::Value>& args) {
    return emit("aten.all", args);
  };
  show_error(model.decompose(options));
  options.rules["aten.relu.default"] = [](const pass::Emit& emit, const std::vector<pass::Value>& args) {
    return emit("aten.rleu", args);
  };
  show_error(model.decompose(options));
}
