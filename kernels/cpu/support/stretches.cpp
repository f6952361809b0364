#include "stretches.h"

namespace primref::cpu {
namespace {

/// A shorter dim does not repay a loop of its own.
constexpr int64_t kLeastLine = 16;
/// With more, a block has too few lines for a loop down each column.
constexpr int64_t kMostColumns = 64;

/// If the innermost dim is short, replaces it and its small neighbours by one dim. Returns `Stretch::columns`.
std::vector<int64_t> join_short_dims(Walk& walk) {
  if (walk.dims.size() < 2 || walk.dims.back().size >= kLeastLine || walk.count() == 0) return {};
  Walk line(walk.starts.size());
  do {
    line.dims.insert(line.dims.begin(), walk.dims.pop_back_val());
  } while (walk.dims.size() > 1 && line.count() * walk.dims.back().size <= kMostColumns);

  Dim joined{line.count(), {}};
  std::vector<int64_t> columns(line.starts.size() * joined.size);
  int64_t column = 0;
  line.for_each(0, [&](const Ints& at) {
    for (size_t operand = 0; operand < at.size(); ++operand) columns[operand * joined.size + column] = at[operand];
    ++column;
  });
  for (size_t operand = 0; operand < line.starts.size(); ++operand) {
    const auto has_stride = [&](int64_t stride) {
      for (int64_t j = 0; j < joined.size; ++j) {
        if (columns[operand * joined.size + j] != j * stride) return false;
      }
      return true;
    };
    joined.strides.push_back(has_stride(0) ? 0 : has_stride(1) ? 1 : Stretch::kUneven);
  }
  walk.dims.push_back(std::move(joined));
  return columns;
}

}  // namespace

void for_each_block(llvm::ArrayRef<Tensor> operands, llvm::function_ref<void(const Stretch&)> visit,
                    NeedsNoRoom needs_no_room, Effort effort) {
  Walk walk = Walk::over(operands.front().shape(), operands);
  walk.follow(0);
  walk.collapse();
  const std::vector<int64_t> columns = join_short_dims(walk);
  walk.pad_to(2);
  int64_t bytes_each = 0;
  for (const Tensor& operand : operands) bytes_each += same(operand.numel(), 1) ? 0 : size_of(operand.dtype());
  bytes_each *= static_cast<int64_t>(effort);
  // A short line is never cut, so it stays out of the walk that threads share.
  std::optional<Dim> short_line;
  if (!columns.empty()) short_line = walk.dims.pop_back_val();
  parallel_parts(walk, bytes_each * (short_line ? short_line->size : 1), [&](const Walk& part) {
    const size_t inner = short_line ? 1 : 2;
    const Dim& line = short_line ? *short_line : part.dims.back();
    const Dim& run = part.dims[part.dims.size() - inner];
    if (!short_line && needs_no_room && needs_no_room({part.starts, line.strides, run.strides, run.size, line.size}))
      return part.for_each(2, [&](const Ints& start) {
        visit({start, line.strides, run.strides, run.size, line.size});
      });
    const int64_t lines = std::max<int64_t>(kBlock / std::max<int64_t>(line.size, 1), 1);
    Ints offsets = part.starts;
    part.for_each(inner, [&](const Ints& start) {
      for (int64_t i = 0; i < run.size; i += lines) {
        for (int64_t j = 0; j < line.size; j += kBlock) {
          for (size_t k = 0; k < offsets.size(); ++k) offsets[k] = start[k] + i * run.strides[k] + j * line.strides[k];
          visit({offsets, line.strides, run.strides, std::min(lines, run.size - i), std::min(kBlock, line.size - j),
                 columns});
        }
      }
    });
  });
}

}  // namespace primref::cpu
