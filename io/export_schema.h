// The codes and spellings of `torch.export`'s serialization schema.
#pragma once

#include <primref/graph/value.h>

namespace primref {

inline constexpr int64_t kExportSchemaMajor = 8;

DType dtype_from_code(int64_t code);
int64_t code_of(DType dtype);
MemoryFormat memory_format_from_code(int64_t code);
int64_t code_of(MemoryFormat format);
inline constexpr int64_t kStridedLayoutCode = 7;

/// Reads SymPy's `srepr`: `Mul(Integer(2), Symbol('s0', integer=True))`.
Size parse_sympy(std::string_view text, llvm::function_ref<Size(std::string_view name)> symbol);

/// What `_operator.add`, `torch.sym_max` and the like give for these sizes; nothing for any other target.
std::optional<Size> fold_size_operator(std::string_view target, Sizes operands);

}  // namespace primref
