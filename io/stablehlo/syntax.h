// MLIR's spelling of types, attributes and locations.
#pragma once

#include "emit/expr.h"

namespace primref::hlo {

using emit::Basic;
using emit::Combine;
using emit::Expr;
using emit::Ssa;
using emit::Ssas;

/// "f32".
std::string_view element_type_of(DType dtype);
/// "tensor<?x4xf32>".
std::string type_of(DType dtype, Sizes shape);
inline std::string type_of(const Ssa& value) { return type_of(value.dtype, value.shape); }
std::string types_of(llvm::ArrayRef<Ssa> values);
std::string names_of(llvm::ArrayRef<Ssa> values);
/// "%0: tensor<f32>".
std::string declaration_of(const Ssa& value);

/// StableHLO's op, or for a comparison its direction.
std::string_view name_of(Basic op);

/// A string literal, which any text is safe in.
std::string quoted(std::string_view text);
/// "array<i64: 0, 1>".
std::string array_of(const Ints& numbers);
/// What stands in `dense<...>` for one element.
std::string literal_of(const Scalar& number, DType dtype);
/// An op's argument that has no tensor and no symbol.
std::string attribute_of(const Value& value);
/// The node's name, and the model's source line if that is known.
std::string location_of(const Node& node);

}  // namespace primref::hlo
