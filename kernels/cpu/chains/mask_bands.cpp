#include "mask_bands.h"

#include <cstring>

#include "support/walk.h"

namespace primref::cpu {
namespace {

constexpr int64_t kWidestBand = 256;

bool repeats_each_period(const Chain& chain, const Chain::Operand& operand) {
  if (operand.step) return true;
  Walk rows = Walk::over(operand.tensor.shape(), operand.tensor);
  rows.dims.pop_back_n(operand.row_shape.size());
  for (int64_t row = chain.period; row < chain.rows; row += chain.period) {
    if (rows.at(row)[0] != 0) return false;
  }
  return true;
}

}  // namespace

bool MaskBands::suit(const Chain& chain, const MaskedColumns& masked) {
  const auto is_condition = [&](size_t step) { return masked.roles[step] == MaskedColumns::Role::condition; };
  for (size_t i = 0; i < chain.steps.size(); ++i) {
    if (is_condition(i) && chain.steps[i].kind != Chain::Kind::elementwise) return false;
    for (const Chain::Operand& operand : chain.steps[i].operands) {
      const bool is_for_condition = is_condition(i) || (i == masked.step && operand.argument == 0);
      if (is_for_condition ? !repeats_each_period(chain, operand) : operand.step && is_condition(*operand.step))
        return false;
    }
  }
  return chain.period < chain.rows;
}

MaskBands::Band MaskBands::find(int64_t row) const {
  const std::scoped_lock lock(mutex_);
  return bands_.lookup(row);
}

void MaskBands::keep(int64_t row, const Tensor& flags, int64_t dropped, bool masks_if) {
  if (flags.dtype() != DType::boolean || !same(flags.stride(1), 1)) return;
  const int64_t rows = flags.size(0).value();
  const int64_t end = flags.size(1).value() - dropped;
  const auto line = [&](int64_t i) { return flags.data_as<uint8_t>() + i * flags.stride(0).value(); };
  int64_t first = end - 1;
  for (int64_t i = 0; i < rows; ++i) {
    if (const void* masked = std::memchr(line(i), masks_if ? 1 : 0, first))
      first = static_cast<const uint8_t*>(masked) - line(i);
  }
  if (end - first > kWidestBand) return;
  Band band{first, dropped, Tensor::on_host(flags.dtype(), Shape{rows, end - first})};
  for (int64_t i = 0; i < rows; ++i) std::memcpy(band.flags.data() + i * (end - first), line(i) + first, end - first);
  const std::scoped_lock lock(mutex_);
  bands_.try_emplace(row, std::move(band));
}

}  // namespace primref::cpu
