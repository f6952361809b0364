#include "prepared_chain.h"

#include <primref/internal/named_ops.h>
#include <primref/meta/dims.h>

#include "rows_in_place.h"
#include "simd/panels.h"
#include "support/packed.h"
#include "support/parallel.h"

namespace primref::cpu {
namespace {

using Kind = Chain::Kind;
using Role = MaskedColumns::Role;

/// A product reads all of its matrix for each block, so it needs so many rows to keep the processor busy.
constexpr int64_t kFewestProductRows = 4 * kPanelRows;
constexpr int64_t kFewestBlocks = 16;
constexpr int64_t kMostRows = 4096;
constexpr int64_t kSmallBlocksInOne = 4;

int64_t rows_of_block(const PreparedChain& prepared, int64_t block_bytes) {
  const Chain& chain = prepared.chain;
  int64_t widest = 1;
  for (const size_t i : prepared.order) {
    if (chain.steps[i].kind != Kind::scatter) widest = std::max(widest, chain.steps[i].row_bytes());
    for (const Chain::Operand& operand : chain.steps[i].operands) {
      // A scatter's rows are picked from all over, so its blocks hold copies of them.
      if (prepared.scatters() && !operand.step)
        widest = std::max(widest, Chain::bytes_of(operand.row_shape, operand.tensor.dtype()));
    }
  }
  // Elementwise steps cost so little to start that their blocks can be smaller, and stay nearer the core.
  const auto is_elementwise = [](const Chain::Step& step) { return step.kind == Kind::elementwise; };
  if (llvm::all_of(chain.steps, is_elementwise)) block_bytes /= kSmallBlocksInOne;
  const int64_t rows = std::min({block_bytes / widest, chain.rows / kFewestBlocks, kMostRows});
  const bool multiplies = llvm::any_of(chain.steps, [](const Chain::Step& step) { return step.kind == Kind::product; });
  // In a block of one row, an operand could pass for a single number.
  return std::min(
      multiplies ? std::max(rows / kPanelRows * kPanelRows, kFewestProductRows) : std::max<int64_t>(rows, 2),
      chain.period);
}

std::vector<int> count_readers(const Chain& chain) {
  std::vector<int> readers(chain.steps.size());
  for (const Chain::Step& step : chain.steps) {
    for (const Chain::Operand& operand : step.operands) {
      if (operand.step) ++readers[*operand.step];
    }
  }
  return readers;
}

/// Gives each step a buffer that no later step still reads.
void assign_buffers(PreparedChain& prepared) {
  const std::vector<Chain::Step>& steps = prepared.chain.steps;
  std::vector<int> readers = count_readers(prepared.chain);
  const auto is_narrow = [&](size_t i) { return prepared.masked && prepared.masked->roles[i] == Role::narrow; };
  std::vector<size_t> unused;
  prepared.buffers.resize(steps.size());
  for (const size_t i : prepared.order) {
    if (i + 1 == steps.size()) break;
    const Chain::Step& step = steps[i];
    llvm::SmallVector<size_t, 2> ended;
    for (const Chain::Operand& operand : step.operands) {
      if (operand.step && --readers[*operand.step] == 0) ended.push_back(*operand.step);
    }
    const auto* overwritten = llvm::find_if(ended, [&](size_t source) {
      const auto reads_in_step = [&](const Chain::Operand& operand) {
        return operand.step != source || operand.row_shape == step.row_shape;
      };
      return step.op->kind == OpKind::elementwise && steps[source].dtype == step.dtype &&
             is_narrow(source) == is_narrow(i) && llvm::all_of(step.operands, reads_in_step);
    });
    const auto fitting =
        llvm::find_if(unused, [&](size_t buffer) { return prepared.buffer_row_bytes[buffer] == step.row_bytes(); });
    if (overwritten != ended.end()) {
      prepared.buffers[i] = prepared.buffers[*overwritten];
      ended.erase(overwritten);
    } else if (fitting != unused.end()) {
      prepared.buffers[i] = *fitting;
      unused.erase(fitting);
    } else {
      prepared.buffers[i] = prepared.buffer_row_bytes.size();
      prepared.buffer_row_bytes.push_back(step.row_bytes());
    }
    for (const size_t source : ended) unused.push_back(prepared.buffers[source]);
  }
}

bool masks_in_place(const PreparedChain& prepared) {
  const MaskedColumns& masked = *prepared.masked;
  const std::optional<size_t> source = prepared.chain.steps[masked.step].operands[masked.varying].step;
  return source && prepared.buffers[*source] == prepared.buffers[masked.step];
}

/// A gather is quicker without gaps in its indices, and without gaps in a table that it reads again and again.
/// Returns the bytes of the copies.
int64_t close_gaps(Builder& b, Chain::Step& gather, int64_t rows) {
  int64_t bytes = 0;
  const auto pack = [&](const Tensor& tensor) {
    if (is_contiguous(tensor) || is_expanded(tensor)) return tensor;
    bytes += tensor.numel().value() * size_of(tensor.dtype());
    return packed(b, tensor, tensor.dtype());
  };
  if (!gather.operands.front().indexed_dim) return 0;
  const Tensor table = gather.args[0].tensor();
  if (2 * table.numel().value() * size_of(table.dtype()) <= rows * gather.row_bytes()) gather.args[0] = pack(table);
  for (Chain::Operand& index : gather.operands) {
    if (!index.step && !index.row_shape.empty()) index.tensor = pack(index.tensor);
  }
  return bytes;
}

}  // namespace

PreparedChain::PreparedChain(const Chain& given, int64_t block_bytes) : chain(given), matrices(given.steps.size()) {
  // Which rows of a scatter share a block depends on the number of threads, and so would the columns that it skips.
  if (!scatters()) masked = MaskedColumns::find(given);
  EagerBuilder builder(backend());
  const std::vector<int> readers = count_readers(given);
  for (size_t i = 0; i < chain.steps.size(); ++i) {
    Chain::Step& step = chain.steps[i];
    traffic += 2 * chain.rows * step.row_bytes();
    if (step.kind == Kind::product) scratch_bytes += matrices[i].emplace(builder, step.args[1].tensor()).bytes();
    if (step.op == &aten().index) scratch_bytes += close_gaps(builder, step, chain.rows);
    if (step.kind == Kind::scatter) step.operands.truncate(1);
    tables.push_back(masked ? Tensor() : take_over_gather(chain, readers, i));
  }
  for (size_t i = 0; i < chain.steps.size(); ++i) {
    if (!chain.steps[i].operands.empty()) order.push_back(i);
  }
  block_rows = rows_of_block(*this, block_bytes);
  if (masked)
    std::stable_partition(order.begin(), order.end(), [&](size_t i) { return masked->roles[i] == Role::condition; });
  assign_buffers(*this);
  if (masked && masks_in_place(*this) && MaskBands::suit(chain, *masked)) bands = std::make_unique<MaskBands>();
}

}  // namespace primref::cpu
