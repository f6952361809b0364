// What a meta rule says about a call besides its results: the conditions under which it is valid.
#pragma once

#include <primref/core/error.h>
#include <primref/core/size_facts.h>
#include <primref/graph/value.h>

namespace primref {

enum class Negatives : uint8_t { refused, wrapped, ignored };
std::string_view describe(Negatives negatives);

/// An op's index argument, and what it may hold.
struct IndexArgument {
  std::string_view name;
  DTypeSet dtypes;
  Negatives negatives = Negatives::refused;
  /// How an index outside its range is refused.
  ErrorKind range_error = ErrorKind::index;
  /// A second argument that goes by the same dtypes, such as the offsets of bags.
  std::string_view offsets;
};

/// Every element of `index` must lie in [low, high).
struct IndexRange {
  Tensor index;
  Size low;
  Size high;
  /// Some ops don't look at their indices when nothing is moved.
  Condition applies = true;
  /// What the index points into, for the message. Without a dim it is the flattened tensor.
  Tensor indexed;
  std::optional<int64_t> dim;
  /// Its place in a list of indices.
  std::optional<size_t> entry;
};

/// A condition on symbolic sizes that has to wait until run time.
struct Deferred {
  Condition condition;
  std::string message;
};

/// Refuses what is surely wrong at once, and records what only sizes or data at run time can decide. Builders turn the
/// records into checks or into nodes, so that neither rules nor kernels state them again.
class Checker {
 public:
  using SymbolSource = llvm::function_ref<Size(Interval)>;

  Checker(const IndexArgument& indices, SymbolSource new_symbol) : indices_(indices), new_symbol_(new_symbol) {}

  template <class... Parts>
  void require(ErrorKind kind, const Condition& holds, fmt::format_string<const Parts&...> otherwise,
               const Parts&... parts) {
    if (!knows(holds)) refuse_or_defer(kind, holds, otherwise, fmt::make_format_args(parts...));
  }
  template <class... Parts>
  void require(const Condition& holds, fmt::format_string<const Parts&...> otherwise, const Parts&... parts) {
    require<Parts...>(ErrorKind::runtime, holds, otherwise, parts...);
  }

  /// Whether it holds for any sizes that earlier asserts let through.
  bool knows(const Condition& holds) const { return asserted != nullptr ? asserted->imply(holds) : surely(holds); }

  /// `index` must have one of the dtypes that the op declares.
  void require_index_dtype(const Tensor& index, ErrorKind kind = ErrorKind::runtime) const;
  /// `index` must point into `dim` of `indexed`, with negatives as the op declares.
  void require_in_range(const Tensor& index, const Tensor& indexed, std::optional<int64_t> dim,
                        const Condition& applies = true, std::optional<size_t> entry = std::nullopt);
  /// The op can refuse some data in a way that its loop or its rule finds out.
  void may_refuse_data() { refuses_data_ = true; }
  /// The op divides integers by this argument, and refuses if it holds a zero.
  void will_divide_by(size_t position) {
    divisor_ = position;
    may_refuse_data();
  }
  /// Values that meet at one index are added or multiplied, so the order and the precision of that matter.
  void will_sum_duplicates() { sums_duplicates_ = true; }
  /// A size that depends on data.
  Size unknown_size(Interval range);
  /// The same, from 0 to a bound that may be symbolic.
  Size unknown_count(const Size& most);

  llvm::ArrayRef<Deferred> deferred() const { return deferred_; }
  llvm::ArrayRef<IndexRange> ranges() const { return ranges_; }
  Sizes unknown_sizes() const { return unknown_sizes_; }
  bool refuses_data() const { return refuses_data_; }
  std::optional<size_t> divisor() const { return divisor_; }
  bool may_refuse() const { return !deferred_.empty() || !ranges_.empty() || refuses_data_; }
  bool leaves_nothing_open() const { return !may_refuse() && unknown_sizes_.empty(); }
  bool sums_duplicates() const { return sums_duplicates_; }

  const SizeFacts* asserted = nullptr;

 private:
  void refuse_or_defer(ErrorKind kind, const Condition& holds, fmt::string_view otherwise, fmt::format_args parts);

  const IndexArgument& indices_;
  SymbolSource new_symbol_;
  std::vector<Deferred> deferred_;
  llvm::SmallVector<IndexRange, 2> ranges_;
  std::vector<Size> unknown_sizes_;
  std::optional<size_t> divisor_;
  bool refuses_data_ = false;
  bool sums_duplicates_ = false;
};

}  // namespace primref
