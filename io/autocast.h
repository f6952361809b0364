// `torch.autocast` as explicit casts. The readers inline its regions, and ask here about each op within one.
#pragma once

#include <primref/meta/graph_builder.h>

#include <map>

namespace primref {

/// The name of the op that holds an autocast region. Its arguments are four settings, the region, and its operands.
inline constexpr std::string_view kAutocastOp = "higher_order.wrap_with_autocast";
inline constexpr size_t kAutocastSettings = 4;

/// The low-precision dtype of each type of device for which autocast is on.
class AutocastState {
 public:
  bool empty() const { return dtypes_.empty(); }
  AutocastState entered(llvm::ArrayRef<Value> settings) const;

  /// Casts the arguments of a call on `device` as autocast would. `recorded` has the dtype of each result as the export
  /// saw it. False if that cannot be told, as for a custom op, which may call ops that autocast changes.
  bool cast_arguments(GraphBuilder& b, std::string_view device, const Op& op, Args& args,
                      llvm::ArrayRef<std::optional<DType>> recorded) const;

  /// Appends a node of an unknown op, behind casts or else in an autocast region of its own.
  Results append_unknown(GraphBuilder& b, std::string_view device, Node node) const;

 private:
  std::map<std::string, DType, std::less<>> dtypes_;
};

}  // namespace primref
