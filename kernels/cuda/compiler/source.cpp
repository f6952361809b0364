#include "source.h"

#include <llvm/Support/SaveAndRestore.h>

#include <bit>
#include <numeric>

namespace primref::cuda::compiler {
namespace {

using Kind = Expr::Kind;
using Mode = Group::Mode;
using Text = Code::Text;

constexpr int64_t kBlockThreads = 256;
constexpr int64_t kRowBlockThreads = 128;
constexpr int64_t kMostRowThreads = 1024;
/// A thread keeps up to this many loads of a row in registers. A longer row is walked by loops, each of which reads the
/// row again.
constexpr int64_t kMostKept = 4;
/// The entries of a run whose loads are in flight together.
constexpr int kEntriesAtOnce = 4;

int64_t divided_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }
int64_t power_of_2_from(int64_t count) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count))); }

/// The lengths along which the threads of a row spread.
Ints row_lengths(const Group& group) {
  Ints lengths;
  if (group.columns > 1) lengths.push_back(group.columns);
  for (const Expr* member : group.members) {
    if (member->is(Kind::reduce)) lengths.push_back(member->operands[0]->shape.back());
  }
  return lengths;
}

/// The number of lanes that makes the narrowest large access 16 bytes wide, reduced until it divides the lengths that
/// the lanes run along.
int64_t lanes_of(const Group& group) {
  const Expr& root = *group.root();
  int64_t narrowest = 4;
  const auto note = [&](const Expr& x) {
    if (x.home && 8 * x.count() >= root.count())
      narrowest = std::min(narrowest, std::max<int64_t>(size_of(x.dtype), 2));
  };
  for (const Expr* member : group.members) {
    note(*member);
    for (const Expr* operand : member->operands) note(*operand);
  }
  // A long formula is bound by its arithmetic, and each lane would be another copy to compile.
  constexpr int64_t kLongFormula = 150;
  const bool is_long = llvm::count_if(group.members, [](const Expr* x) { return x->is(Kind::map); }) > kLongFormula;
  int64_t lanes = is_long ? 1 : kWidestAccess / narrowest;
  for (const int64_t length : group.mode == Mode::rows ? row_lengths(group) : Ints{root.count()})
    lanes = std::gcd(lanes, length);
  return lanes;
}

/// Lanes can only share a loop if they have the same range.
struct NeedsFewerLanes {};

class Writer {
 public:
  Writer(const Group& group, int64_t lanes, const SourceOptions& options) : group_(group), code_(lanes, options) {}

  KernelSource write() {
    if (group_.root()->is_visible) code_.add(fmt::format("if ({}.is_raised()) return;", code_.alarm()));
    return group_.mode == Mode::rows ? write_rows() : write_elements();
  }

 private:
  KernelSource write_elements() {
    const int64_t items = group_.root()->count() / code_.lanes;
    code_.add(fmt::format("const Offset item = Offset{{block_number()}} * {} + thread_number();", kBlockThreads));
    code_.add(fmt::format("if (item >= {}) return;", code_.number(items)));
    code_.add(stores(code_.name_index({"item"}, items) * code_.lanes + code_.lane, false));
    return code_.finish(divided_up(items, kBlockThreads), kBlockThreads, 0);
  }

  KernelSource write_rows() {
    const int64_t rows = group_.root()->count() / group_.columns;
    const Ints lengths = row_lengths(group_);
    const int64_t loads = lengths.empty() ? 1 : std::ranges::max(lengths) / code_.lanes;
    row_threads_ =
        std::max(power_of_2_from(divided_up(loads, kMostKept)), std::min<int64_t>(power_of_2_from(loads), 8));
    // With few rows, the time is that of one thread.
    while (row_threads_ < loads && rows * row_threads_ < (1 << 16)) row_threads_ *= 2;
    row_threads_ = std::min(row_threads_, kMostRowThreads);
    block_threads_ = std::max(row_threads_, kRowBlockThreads);
    const int64_t block_rows = block_threads_ / row_threads_;

    // A thread beyond the last row repeats the last row, since every thread must reach the block's barriers.
    code_.add(fmt::format("const Offset own_row = Offset{{block_number()}} * {} + thread_number() / {};", block_rows,
                          row_threads_));
    code_.add(fmt::format("const Offset row = own_row < {0} ? own_row : {0} - 1;", code_.number(rows)));
    code_.add(fmt::format("const Offset share = thread_number() % {};", row_threads_));
    const Index row = code_.name_index({"row"}, rows);
    std::string last;
    if (group_.columns > 1) {
      const auto store_all = [&](const Index& column) { return stores(row * group_.columns + column, false); };
      last = fmt::format("if (row == own_row) {{ {} }}", along_row(group_.columns, store_all));
    }
    const std::string of_row = stores(row, group_.columns > 1);
    code_.add(last);
    if (!of_row.empty()) code_.add(fmt::format("if (row == own_row && share == 0) {{ {} }}", of_row));
    return code_.finish(divided_up(rows, block_rows), block_threads_, loads + kMostRowThreads);
  }

  /// The statements that store or check one element of each result.
  std::string stores(const Index& element, bool of_rows) {
    std::vector<std::string> statements;
    for (const auto& [x, is_per_row] : group_.stores) {
      if (is_per_row != of_rows) continue;
      const Position at = code_.algebra.position_at(element, x->shape, walking_strides(*x));
      if (x->is(Kind::check)) {
        const Text holds = value(*x->operands[0], at);
        statements.push_back(
            code_.for_lanes(fmt::format("if (!{}) {}.raise();", holds.text, code_.alarm()), holds.tags));
      } else {
        statements.push_back(code_.store(*x->home, at, value(*x, at)));
      }
    }
    return fmt::format("{}", fmt::join(statements, " "));
  }

  /// The code that does `statement` for each of this thread's columns of a row.
  std::string along_row(int64_t length, llvm::function_ref<std::string(const Index& column)> statement) {
    const int64_t loads = length / code_.lanes;
    const std::string end = code_.number(loads);
    const auto column = [&](const Index& load) { return load * code_.lanes + code_.lane; };
    if (loads > kMostKept * row_threads_) {
      const std::string counter = code_.new_name();
      code_.open_loop();
      code_.add(statement(column(code_.name_index({counter, Code::kOfLoop}, loads))), Code::kOfLoop);
      return fmt::format("PRIMREF_UNROLL_SOME for (Offset {0} = share; {0} < {1}; {0} += {2}) {{\n{3}  }}", counter,
                         end, row_threads_, code_.close_loop());
    }
    std::string all;
    for (int64_t first = 0; first < loads; first += row_threads_) {
      const std::string own = fmt::format("share + {}", first);
      const bool may_pass_end = first + row_threads_ > loads;
      const Index load = code_.define_index({may_pass_end ? fmt::format("{0} < {1} ? {0} : 0", own, end) : own}, loads);
      const std::string done = statement(column(load));
      all += may_pass_end ? fmt::format("if ({} < {}) {{ {} }} ", own, end, done) : done + " ";
    }
    return all;
  }

  Text value(const Expr& x, const Position& at) {
    if (&x == run_.keys && at[0] == run_.entry) return value(x, {code_.define_index(run_.first, x.count())});
    if (!x.is(Kind::constant) && !group_.members.contains(&x)) return code_.load(x.home.value(), at);
    std::pair key(x.id, x.is(Kind::constant) ? Position() : at);
    if (const auto known = values_.find(key); known != values_.end()) return known->second;
    return values_[std::move(key)] = computed(x, at);
  }

  Text computed(const Expr& x, const Position& at) {
    const std::string_view type = type_name(x.dtype);
    switch (x.kind) {
      case Kind::constant:
        return code_.constant(x);
      case Kind::view:
      case Kind::reshape:
        return value(*x.operands[0], position_in_operand(x, at, code_.algebra));
      case Kind::iota:
        return applied(type, fmt::format("static_cast<{}>", type), {code_.print(at[0])});
      case Kind::gather:
        return gathered(x, at);
      case Kind::cat:
        return chosen(x, at);
      case Kind::reduce:
      case Kind::ranged:
        if ((code_.algebra.tags(at) & Code::kOfLoop) != 0) fail(ErrorKind::unsupported, "reductions cannot be nested");
        return x.is(Kind::ranged) ? over_range(x, at) : group_.mode == Mode::rows ? over_row(x, at) : over_dim(x, at);
      case Kind::run_start: {
        const Expr& keys = *x.operands[0];
        return applied(type, "run_start",
                       {{code_.pointer(*keys.home, 0, false)}, {code_.number(keys.count())}, code_.print(at[0])});
      }
      default:
        break;
    }
    std::vector<Text> operands;
    for (const Expr* operand : x.operands) operands.push_back(value(*operand, at));
    if (x.is(Kind::map)) return applied(type, fmt::format("functors::{}", x.functor), operands);
    return x.dtype == x.operands[0]->dtype ? operands[0] : applied(type, fmt::format("convert<{}>", type), operands);
  }

  Text applied(std::string_view type, std::string_view function, const std::vector<Text>& operands) {
    Text call;
    for (const Text& operand : operands) {
      call.text += (call.text.empty() ? "" : ", ") + operand.text;
      call.tags |= operand.tags;
    }
    return code_.define(type, {fmt::format("{}({})", function, call.text), call.tags});
  }

  Text gathered(const Expr& x, const Position& at) {
    const Expr& table = *x.operands[0];
    const Position in_block(at.begin(), at.begin() + x.operands[1]->rank());
    Position in_table;
    for (const Expr* index : llvm::drop_begin(x.operands)) {
      const int64_t size = table.shape[in_table.size()];
      const Text given = value(*index, in_block);
      in_table.push_back(code_.define_index(
          {fmt::format("clamped<Offset>({}, {})", given.text, code_.number(size)), given.tags}, size));
    }
    llvm::append_range(in_table, llvm::drop_begin(at, in_block.size()));
    return value(table, in_table);
  }

  Text chosen(const Expr& cat, const Position& at) {
    // In this unit the lanes of a thread often agree on the part.
    int64_t unit = 0;
    for (const Expr* part : llvm::ArrayRef<Expr*>(cat.operands).drop_back())
      unit = std::gcd(unit, part->shape[cat.dim]);
    const Text place = code_.print(code_.algebra.quotient(at[cat.dim], unit));
    Text result;
    int64_t end = cat.shape[cat.dim];
    for (size_t part = cat.operands.size(); part-- > 0; end -= cat.operands[part]->shape[cat.dim]) {
      const Text own = value(*cat.operands[part], position_in_part(cat, part, at, code_.algebra));
      if (result.text.empty()) {
        result = own;
        continue;
      }
      const Text is_own{fmt::format("{} < {}", place.text, code_.number(end / unit)), place.tags};
      result = applied(type_name(cat.dtype), "where", {is_own, own, result});
    }
    return result;
  }

  /// Declares a reduction's running total, for each lane if its terms differ by lane.
  Text start_total(const Expr& x, Code::Tags tags) {
    const std::string start = value(*x.operands[1], {}).text;
    const std::string name = code_.new_name();
    if ((tags & Code::kOfLane) == 0) {
      code_.add(fmt::format("{} {} = {};", type_name(x.dtype), name, start));
      return {name};
    }
    code_.add(fmt::format("{} {}[{}]; {}", type_name(x.dtype), name, code_.lanes,
                          code_.for_lanes(fmt::format("{}[k] = {};", name, start), tags)));
    return {name + "[k]", Code::kOfLane};
  }

  Text term_of(const Expr& x, Position at, const Index& last) {
    at.push_back(last);
    return value(*x.operands[0], at);
  }

  Text over_row(const Expr& x, const Position& at) {
    if ((code_.algebra.tags(at) & Code::kOfLane) != 0)
      fail(ErrorKind::unsupported, "a reduction belongs to no one row");
    const std::string total = start_total(x, 0).text;
    code_.add(along_row(x.operands[0]->shape.back(), [&](const Index& column) {
      const std::string step =
          fmt::format("{0} = functors::{1}({0}, {2});", total, x.functor, term_of(x, at, column).text);
      return code_.for_lanes(step, Code::kOfLane);
    }));
    const std::string_view type = type_name(x.dtype);
    return code_.define(
        type, {fmt::format("across_row<{}, {}>({}, [](auto a, auto b) {{ return functors::{}(a, b); }})", row_threads_,
                           block_threads_, total, x.functor)});
  }

  Text over_dim(const Expr& x, const Position& at) {
    const int64_t length = x.operands[0]->shape.back();
    const std::string counter = code_.new_name();
    code_.open_loop();
    const Text term = term_of(x, at, code_.name_index({counter, Code::kOfLoop}, length));
    Text total = start_total(x, term.tags);
    code_.add(
        code_.for_lanes(fmt::format("{0} = functors::{1}({0}, {2});", total.text, x.functor, term.text), term.tags),
        Code::kOfLoop);
    const std::string end = code_.number(length);
    const bool is_short = length <= 9 && end.ends_with('u');
    code_.add(fmt::format("{0} for (Offset {1} = 0; {1} < {2}; ++{1}) {{\n{3}  }}",
                          is_short ? "PRIMREF_UNROLL" : "PRIMREF_UNROLL_SOME", counter, end, code_.close_loop()));
    return total;
  }

  Text over_range(const Expr& x, Position at) {
    const Text begin = value(*x.operands[2], {at[0]});
    const Text end = value(*x.operands[3], {at[0]});
    if (((begin.tags | end.tags) & Code::kOfLane) != 0) throw NeedsFewerLanes();
    const std::string span = code_.new_name();
    code_.add(fmt::format("const Span<{}> {}({}, {});", x.skips_chunks, span, begin.text, end.text));
    code_.open_loop();
    at[0] = code_.define_index({fmt::format("{}.entry(taken + more)", span), Code::kOfLoop}, x.operands[0]->shape[0]);
    const std::string entries = code_.number(x.operands[0]->shape[0]);
    const llvm::SaveAndRestore<Run> run(run_,
                                        {x.keys, at[0], {fmt::format("clamped<Offset>({}, {})", begin.text, entries)}});
    const Text term = value(*x.operands[0], at);
    Text total = start_total(x, term.tags);
    const std::string step = fmt::format("{0} = where(taken + more < {3}.count(), functors::{1}({0}, {2}), {0});",
                                         total.text, x.functor, term.text, span);
    code_.add(code_.for_lanes(step, term.tags), Code::kOfLoop);
    code_.add(
        fmt::format("for (int32_t taken = 0; taken < {0}.count(); taken += {1}) PRIMREF_UNROLL for (int32_t more = 0; "
                    "more < {1}; ++more) {{\n{2}  }}",
                    span, kEntriesAtOnce, code_.close_loop()));
    return total;
  }

  /// The run whose loop is open.
  struct Run {
    const Expr* keys = nullptr;
    Index entry;
    Text first;
  };

  Run run_;
  const Group& group_;
  Code code_;
  std::map<std::pair<size_t, Position>, Text> values_;
  int64_t row_threads_ = 1;
  int64_t block_threads_ = kBlockThreads;
};

}  // namespace

KernelSource source_of(const Group& group, const SourceOptions& options) {
  for (int64_t lanes = lanes_of(group);; lanes /= 2) {
    try {
      return Writer(group, lanes, options).write();
    } catch (const NeedsFewerLanes&) {
      continue;
    }
  }
}

}  // namespace primref::cuda::compiler
