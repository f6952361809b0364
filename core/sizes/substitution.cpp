// Replaces symbols.
#include <llvm/ADT/DenseMap.h>

#include "expression.h"

namespace primref {
namespace {

using Replacement = llvm::function_ref<Size(const Size&)>;
using Memo = llvm::SmallDenseMap<Fingerprint, Size, 8>;

Fingerprint key_of(const Size& symbolic) { return Expression::of(symbolic).fingerprint; }

/// Symbols of one name may still differ in what is known of them.
bool is_unchanged(const Size& symbol, const Size& now) {
  if (!same(symbol, now)) return false;
  const Expression& a = Expression::of(symbol);
  const Expression& b = Expression::of(now);
  return a.range.low == b.range.low && a.range.high == b.range.high && same(a.most, b.most);
}

Size replace_symbols(const Size& size, Replacement replacement, Memo& done) {
  // Passes mostly map each symbol to itself, and then the cost does not depend on the depth.
  bool changes = false;
  size.for_each_symbol([&](const Size& symbol) {
    const auto [place, is_new] = done.try_emplace(key_of(symbol));
    if (is_new) place->second = replacement(symbol);
    changes = changes || !is_unchanged(symbol, place->second);
  });
  if (!changes) return size;
  size.walk([&](const Size& part) { return done.count(key_of(part)) == 0; },
            [&](const Size& part) {
              llvm::SmallVector<Size, 4> operands;
              for (const Size& operand : part.operands())
                operands.push_back(operand.is_concrete() ? operand : done.lookup(key_of(operand)));
              done.try_emplace(key_of(part), with_operands(part, operands));
            });
  return done.lookup(key_of(size));
}

}  // namespace

Size Size::substitute(Replacement replacement) const {
  if (is_concrete()) return *this;
  if (is_symbol()) return replacement(*this);
  Memo done;
  return replace_symbols(*this, replacement, done);
}

struct SizeMap::Tables {
  Memo values;
  Memo done;
};

SizeMap::SizeMap() = default;
SizeMap::SizeMap(SizeMap&&) noexcept = default;
SizeMap::~SizeMap() = default;

SizeMap::SizeMap(const SizeMap& other) {
  if (!other.tables_) return;
  tables_ = std::make_unique<Tables>();
  tables_->values = other.tables_->values;
}

SizeMap& SizeMap::operator=(SizeMap other) noexcept {
  tables_ = std::move(other.tables_);
  return *this;
}

size_t SizeMap::size() const { return tables_ ? tables_->values.size() : 0; }

void SizeMap::add(const Size& symbol, const Size& value) {
  if (!tables_) tables_ = std::make_unique<Tables>();
  if (!tables_->values.try_emplace(key_of(symbol), value).second) return;
  const auto used = tables_->done.find(key_of(symbol));
  if (used != tables_->done.end() && !is_unchanged(used->second, value)) tables_->done.clear();
}

bool SizeMap::contains(const Size& symbol) const { return tables_ && tables_->values.count(key_of(symbol)) != 0; }

Size SizeMap::replaced(const Size& size) const {
  if (!tables_) return size;
  const auto value_of = [&](const Size& symbol) {
    const auto found = tables_->values.find(key_of(symbol));
    return found == tables_->values.end() ? symbol : found->second;
  };
  return size.is_symbol() ? value_of(size) : replace_symbols(size, value_of, tables_->done);
}

}  // namespace primref
