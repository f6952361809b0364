// Graphs as ONNX models.
//
//   save_onnx(load_graph("model.pt2"), "model.onnx", {.opset = 21, .input_names = {"image"}});
#pragma once

#include <primref/decomp/decompose.h>
#include <primref/io/files.h>
#include <primref/refs/refs.h>

#include <set>

namespace primref {

/// A way in which a runtime gives other results than PyTorch, and which the writer can work around.
enum class OnnxDefect : uint8_t {
  division_overflow,     ///< Dividing the least integer by -1 ends the process.
  dropped_nans,          ///< ReduceMax, ReduceMin, MaxPool, LSTM, GRU and some scatters can drop a NaN.
  float64_sine,          ///< Sin and Cos in float64 lose their digits near a zero.
  integer_reductions,    ///< ReduceSum and ReduceProd of integers round or saturate.
  scale_fusions,         ///< The optimizer turns `(1 / x) * y` into `y / x`, and moves factors into a MatMul.
  scatter_nd_reduction,  ///< ScatterND has no reductions, or loses terms at repeated indices.
  sigmoid_tail,          ///< Sigmoid has no correct digits far below 0.
  where_zero_sign,       ///< Where turns -0 into 0.
  zero_points,           ///< QuantizeLinear and DequantizeLinear take no zero point but 0.
};

/// A target file with an `onnx` key: what a graph is lowered to, and what the runtime can do.
struct OnnxProfile {
  Target target;
  /// The operators that the runtime has, each with its dtypes.
  llvm::StringMap<DTypeSet> operators;
  std::set<OnnxDefect> defects;
  /// The most elements that TopK may be asked for.
  int64_t max_top_k = INT64_MAX;
};

/// "onnx", "onnx-plain", "onnx-tensorrt", or the path of a target file. One without an `onnx` key has the operators and
/// the defects of the profile that it starts from, or else those of "onnx".
OnnxProfile load_onnx_profile(const std::string& name_or_path, const Registry& ops = builtin_ops());
OnnxProfile onnx_profile_from_json(std::string_view text, const Registry& ops = builtin_ops());

struct OnnxOptions {
  OnnxProfile profile = load_onnx_profile("onnx");
  /// From 18 to 23.
  int64_t opset = 20;
  /// False leaves every check out, for callers who guarantee their inputs.
  bool checks = true;
  /// New names for the model's first inputs and outputs, in order.
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  /// For an input or an output, by its name in the model: the names of its dynamic dims.
  std::map<std::string, std::map<int64_t, std::string>> dim_names;
  /// False makes the weights inputs of the model, and stores none.
  bool with_weights = true;
  /// The weights go to a file beside the model even if they would fit into it.
  bool external_data = false;
};

/// The bytes of a model, which holds its weights. A graph that is not lowered for the profile yet is lowered first.
std::string to_onnx(const Graph& graph, const OnnxOptions& options = {});

/// The same as a file. Past 2 GB, the weights go to a file with ".data" added to that name. Returns the files written.
std::vector<Path> save_onnx(const Graph& graph, const Path& path, const OnnxOptions& options = {});

}  // namespace primref
