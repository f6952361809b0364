#include "masked_columns.h"

#include <llvm/Support/MathExtras.h>
#include <primref/internal/named_ops.h>

#include <cstring>

namespace primref::cpu {
namespace {

using Kind = Chain::Kind;
using Role = MaskedColumns::Role;

/// Narrow blocks are multiples of this wide, which suits the vector loops.
constexpr int64_t kGrain = 32;

bool has_width(const Ints& row_shape, int64_t width) { return row_shape.size() == 1 && row_shape[0] == width; }

void mark_condition(const Chain& chain, const Chain::Operand& operand, std::vector<Role>& roles) {
  if (!operand.step || std::exchange(roles[*operand.step], Role::condition) == Role::condition) return;
  for (const Chain::Operand& earlier : chain.steps[*operand.step].operands) mark_condition(chain, earlier, roles);
}

/// Gives a role to each step that reads what the `where` makes. False if one needs all the columns.
bool mark_readers(const Chain& chain, MaskedColumns& masked) {
  std::vector<Role>& roles = masked.roles;
  const std::optional<size_t> flags = chain.steps[masked.step].operands.front().step;
  const auto is_narrow = [&](const Chain::Operand& operand) {
    return operand.step && roles[*operand.step] == Role::narrow;
  };
  const auto is_joined = [&](const Chain::Operand& operand) { return chain.steps[*operand.step].op == &aten().cat; };
  for (size_t i = masked.step + 1; i < chain.steps.size(); ++i) {
    const Chain::Step& step = chain.steps[i];
    const auto* narrow = llvm::find_if(step.operands, is_narrow);
    if (narrow == step.operands.end()) continue;
    const auto is_even = [&](const Chain::Operand& operand) {
      const bool is_flags = flags && operand.step == flags;
      if (!is_narrow(operand) && !is_flags) return has_width(operand.row_shape, 1);
      return has_width(operand.row_shape, masked.width) && !is_joined(operand);
    };
    if ((step.op == &aten().amax || step.op == &aten().amin) && narrow->row_shape.size() == 1) {
      roles[i] = Role::ignores;
      continue;
    }
    const bool adds = step.op == &aten().sum || step.kind == Kind::product;
    const bool joins =
        step.op == &aten().cat && llvm::count_if(step.operands, is_narrow) == 1 && step.row_shape[0] < 2 * masked.width;
    if (!llvm::all_of(step.operands, is_even) || !(adds || joins || step.kind == Kind::elementwise)) return false;
    roles[i] = adds ? Role::needs_zero : Role::narrow;
  }
  return roles.back() != Role::narrow;
}

/// Narrows the earlier steps whose dropped columns nothing needs. They must not be able to refuse, as integers can.
void mark_sources(const Chain& chain, MaskedColumns& masked) {
  std::vector<bool> is_needed(chain.steps.size());
  for (size_t i = chain.steps.size(); i-- > 0;) {
    const Chain::Step& step = chain.steps[i];
    const bool can_narrow = (step.kind == Kind::elementwise || step.kind == Kind::product) && step.op->is_prim() &&
                            is_floating(step.dtype) && has_width(step.row_shape, masked.width);
    if (i < masked.step && can_narrow && !is_needed[i] && masked.roles[i] == Role::whole)
      masked.roles[i] = Role::narrow;
    const bool is_narrow = masked.roles[i] == Role::narrow && step.kind == Kind::elementwise;
    for (const Chain::Operand& operand : step.operands) {
      if (operand.step && !(is_narrow && has_width(operand.row_shape, masked.width))) is_needed[*operand.step] = true;
    }
  }
}

}  // namespace

std::optional<MaskedColumns> MaskedColumns::find(const Chain& chain) {
  // Each try reads the whole chain.
  int tries_left = 8;
  for (size_t i = 0; i < chain.steps.size() && tries_left > 0; ++i) {
    const Chain::Step& step = chain.steps[i];
    if (step.op->condition.empty() || !step.op->is_prim() || step.row_shape.size() != 1 || step.row_shape[0] <= kGrain)
      continue;
    const auto varying = [&](size_t argument) {
      const auto* found = llvm::find_if(step.operands, [&](const Chain::Operand& operand) {
        return operand.argument == argument && operand.row_shape[0] > 1;
      });
      return found != step.operands.end() ? std::optional<size_t>(found - step.operands.begin()) : std::nullopt;
    };
    if (!varying(0) || varying(1).has_value() == varying(2).has_value()) continue;
    --tries_left;
    MaskedColumns masked{i, varying(1) ? *varying(1) : *varying(2), !varying(1), step.row_shape[0],
                         std::vector(chain.steps.size(), Role::whole)};
    mark_condition(chain, step.operands.front(), masked.roles);
    masked.roles[i] = Role::narrow;
    if (!mark_readers(chain, masked)) continue;
    mark_sources(chain, masked);
    return masked;
  }
  return std::nullopt;
}

int64_t MaskedColumns::droppable(const Tensor& flags) const {
  if (!same(flags.stride(1), 1)) return 0;
  std::array<uint8_t, kGrain> all_masked{};
  all_masked.fill(masks_if ? 1 : 0);
  // From this column on, the rows so far are masked.
  int64_t first = 0;
  for (int64_t row = flags.size(0).value(); row-- > 0;) {
    const uint8_t* bytes = flags.data_as<uint8_t>() + row * flags.stride(0).value();
    int64_t end = width;
    while (end - kGrain >= first && std::memcmp(bytes + end - kGrain, all_masked.data(), kGrain) == 0) end -= kGrain;
    while (end > first && bytes[end - 1] == all_masked[0]) --end;
    first = end;
  }
  return std::max<int64_t>(width - static_cast<int64_t>(llvm::alignTo(first + 1, kGrain)), 0);
}

bool ends_with_zeros(const Tensor& block) {
  const int64_t size = size_of(block.dtype());
  const int64_t pitch = block.stride(0).value() * size;
  const std::byte* first = block.data() + block.stride(1).value() * (block.size(1).value() - 1) * size;
  for (int64_t row = 0, rows = block.size(0).value(); row < rows; ++row) {
    const std::byte* last = first + row * pitch;
    if (std::any_of(last, last + size, [](std::byte byte) { return byte != std::byte{0}; })) return false;
  }
  return true;
}

}  // namespace primref::cpu
