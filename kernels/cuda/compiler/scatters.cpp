#include "scatters.h"

#include <bit>

#include "../device/chunks.h"
#include "../families.h"
#include "reductions.h"

namespace primref::cuda::compiler {
namespace {

using Kind = Expr::Kind;

constexpr DType kKey = DType::int32;
constexpr int kDeepestPermutation = 64;

/// The index before `where(index < 0, index + size, index)` wrapped it. An index without that pattern has no negatives,
/// and is returned unchanged.
Expr* unwrapped(Expr* index, int64_t size) {
  if (!index->is_map("where")) return index;
  Expr* given = index->operands[2];
  const auto is = [&](const Expr* x, std::string_view functor, int64_t number) {
    return x->is_map(functor) && x->operands[0] == given && is_constant(*x->operands[1], static_cast<double>(number));
  };
  return is(index->operands[0], "lt", 0) && is(index->operands[1], "add", size) ? given : index;
}

/// The index as an int32 in [0, size), whatever values it holds. A separate check refuses the run if clamping has
/// changed a value.
Expr* as_key(ExprGraph& graph, Expr* index, int64_t size) {
  Expr* narrow = graph.convert(index, kKey);
  Expr* is_negative = graph.map_number("lt", narrow, 0, DType::boolean);
  Expr* wrapped = graph.map("where", {is_negative, graph.map_number("add", narrow, size), narrow});
  return graph.map_number("minimum", graph.map_number("maximum", wrapped, 0), size - 1);
}

bool counts_along_last_dim(const Expr& index) {
  if (index.is(Kind::iota)) return true;
  if (!index.is(Kind::view) || !index.operands[0]->is(Kind::iota)) return false;
  const auto& [source, step, start] = index.view[0];
  return source == index.rank() - 1 && step == 1 && start == 0;
}

Tensors sorted_entries(Builder& b, const Tensors& unsorted, int bits) {
  const Tensors spare{empty(b, unsorted[0].shape(), kKey), empty(b, unsorted[0].shape(), kKey)};
  const auto entries = [](const Tensors& pair) {
    return Entries<uint32_t>{pair[0].data_as<uint32_t>(), pair[1].data_as<uint32_t>()};
  };
  const Entries<uint32_t> sorted =
      machine_of(b).sort(entries(unsorted), entries(spare), spare[0].numel().value(), bits);
  const auto holder = [&](size_t i, const uint32_t* data) {
    return data == spare[i].data_as<uint32_t>() ? spare[i] : unsorted[i];
  };
  return {holder(0, sorted.keys), holder(1, sorted.payloads)};
}

/// Whether x follows from the graph's inputs alone, by few expressions.
bool is_near_inputs(const Expr* x, int& budget) {
  if (--budget < 0 || x->is(Kind::call)) return false;
  return llvm::all_of(x->operands, [&](const Expr* operand) { return is_near_inputs(operand, budget); });
}

}  // namespace

void Scatter::widen_rows(ExprGraph& graph) {
  while (indices.size() > 1 && indices[0]->rank() > 0) {
    const int64_t last = indices[0]->rank() - 1;
    const auto repeats = [&](const Expr* index) { return index->repeats_along(last); };
    if (!counts_along_last_dim(*indices.back()) || indices[0]->shape[last] != base->shape[indices.size() - 1] ||
        !std::all_of(indices.begin(), indices.end() - 1, repeats))
      return;
    indices.pop_back();
    const Ints block(indices[0]->shape.begin(), indices[0]->shape.end() - 1);
    for (Expr*& index : indices) index = graph.reshape(graph.slice(index, last, 0, 1), block);
  }
}

bool SortedScatters::suits(const Scatter& scatter) {
  constexpr int64_t kFewTargets = 4096;
  constexpr int64_t kMost = INT32_MAX / 2;
  // A product of complex numbers is not unchanged by a factor of 1, if a part is infinite.
  return scatter.entries() > 1 && scatter.entries() < kMost && scatter.targets() < kMost &&
         scatter.targets() <= std::max(8 * scatter.entries(), kFewTargets) &&
         !(scatter.functor == "mul" && is_complex(scatter.base->dtype));
}

SortedScatters::Sort& SortedScatters::sort_of(Expr* index, int64_t targets) {
  Expr* source = unwrapped(index, targets);
  const auto known =
      llvm::find_if(sorts_, [&](const Sort& sort) { return sort.source == source && sort.targets == targets; });
  if (known != sorts_.end()) return *known;
  const auto own_window = [&] { return graph_.new_window(kKey, source->shape, {1}, Buffer::Kind::loose); };
  Expr* keys = graph_.copy_to(as_key(graph_, source, targets), own_window());
  Expr* payload = graph_.copy_to(graph_.iota(source->count(), kKey), own_window());
  const int bits = std::max<int>(std::bit_width(static_cast<uint64_t>(targets - 1)), 1);
  const std::vector<Expr*> sorted =
      graph_.call({.name = "sort",
                   .results = {own_window(), own_window()},
                   .compute = [bits](Builder& b, const Tensors& pair) { return sorted_entries(b, pair, bits); }},
                  {{keys, *keys->home}, {payload, *payload->home}});
  return sorts_.emplace_back(Sort{source, targets, payload, sorted[0], sorted[1]});
}

Expr* SortedScatters::permuted_index(Sort& sort, Expr* index, int64_t size, int depth) {
  Expr* source = unwrapped(index, size);
  if (source == sort.source && size == sort.targets) return sort.keys;
  if (index->rank() > 1 || size > INT32_MAX / 2) return permuted(sort, index, depth);
  return graph_.stored(graph_.gather(as_key(graph_, source, size), {sort.order}));
}

Expr* SortedScatters::permuted_parts(Sort& sort, Expr* x, int depth) {
  if (x->home || depth > kDeepestPermutation) return nullptr;
  const auto is_first = [](const ViewDim& dim) { return dim.source == 0; };
  if (x->only_moves()) {
    Expr* operand = x->operands[0];
    if (operand->rank() == 0 || operand->shape[0] != x->shape[0]) return nullptr;
    if (x->is(Kind::view) && (!is_first(x->view[0]) || llvm::count_if(x->view, is_first) > 1)) return nullptr;
    operand = permuted(sort, operand, depth + 1);
    return x->is(Kind::view) ? graph_.view(operand, x->shape, x->view) : graph_.reshape(operand, x->shape);
  }
  std::vector<Expr*> operands;
  if (x->is(Kind::gather) && x->operands[1]->rank() > 0) {
    Expr* table = x->operands[0];
    for (Expr* index : llvm::drop_begin(x->operands))
      operands.push_back(permuted_index(sort, index, table->shape[operands.size()], depth + 1));
    return graph_.gather(table, operands);
  }
  if (!x->is(Kind::map) && !x->is(Kind::convert)) return nullptr;
  for (Expr* operand : x->operands) operands.push_back(permuted(sort, operand, depth + 1));
  return x->is(Kind::map) ? graph_.map(x->functor, operands, x->dtype) : graph_.convert(operands[0], x->dtype);
}

Expr* SortedScatters::permuted(Sort& sort, Expr* x, int depth) {
  if (x->repeats_along(0)) return x;
  if (Expr* known = sort.permuted.lookup(x)) return known;
  Expr* result = permuted_parts(sort, x, depth);
  if (result == nullptr) {
    result = graph_.gather(x, {sort.order});
    // A scattered load of a few bytes costs as much as a wide load, and would delay the load of the row. So narrow
    // values are stored in sorted order first.
    if (depth > 0 && x->bytes() / x->shape[0] <= kWidestAccess) result = graph_.stored(result);
  }
  return sort.permuted[x] = result;
}

Expr* SortedScatters::totals(Sort& sort, std::string_view functor, Expr* values, Expr* begin, Expr* end, int64_t unit) {
  Expr* neutral = neutral_element(graph_, functor, values->dtype);
  const auto over_ranges = [&](Expr* from, Expr* to, bool skips_chunks, bool is_rare) {
    Ints shape = values->shape;
    shape[0] = from->count();
    return graph_.add({.kind = Kind::ranged,
                       .dtype = values->dtype,
                       .shape = shape,
                       .operands = {values, neutral, from, to},
                       .functor = functor,
                       .skips_chunks = skips_chunks,
                       .is_rare = is_rare,
                       .keys = unit == 1 ? sort.keys : nullptr});
  };
  const int64_t chunks = values->shape[0] / kChunkEntries;
  if (chunks < (unit == 1 ? 4 : 16) || unit > kChunkEntries) return over_ranges(begin, end, false, unit > 1);

  const int64_t entries = unit * kChunkEntries;
  Expr* first = graph_.map_number("mul", graph_.iota(chunks, kKey), kChunkEntries);
  Expr* is_in_one_run = graph_.map(
      "eq", {graph_.slice(sort.keys, 0, 0, chunks, entries), graph_.slice(sort.keys, 0, entries - 1, chunks, entries)},
      DType::boolean);
  Expr* last = graph_.map("where", {is_in_one_run, graph_.map_number("add", first, kChunkEntries), first});
  Expr* of_chunks = graph_.stored(over_ranges(first, last, false, true));
  Expr* first_chunk = graph_.map_number("div_trunc", graph_.map_number("add", begin, kChunkEntries - 1), kChunkEntries);
  Expr* inner =
      totals(sort, functor, of_chunks, first_chunk, graph_.map_number("div_trunc", end, kChunkEntries), entries);
  return graph_.map(functor, {over_ranges(begin, end, true, unit > 1), inner});
}

Expr* SortedScatters::result_of(const Scatter& scatter) {
  const int64_t entries = scatter.entries();
  const int64_t targets = scatter.targets();
  Expr* index = graph_.reshape(scatter.indices[0], {entries});
  for (size_t dim = 1; dim < scatter.indices.size(); ++dim) {
    Expr* next = graph_.convert(graph_.reshape(scatter.indices[dim], {entries}), kKey);
    index = graph_.map("add", {graph_.map_number("mul", graph_.convert(index, kKey), scatter.base->shape[dim]), next});
  }
  Sort& sort = sort_of(index, targets);
  Ints shape{entries};
  llvm::append_range(shape, llvm::drop_begin(scatter.base->shape, scatter.indices.size()));
  Expr* values = permuted(sort, graph_.reshape(scatter.values, shape), 0);
  shape[0] = targets;

  Expr* starts = graph_.stored(graph_.add({Kind::run_start, kKey, {targets + 1}, {sort.keys}}));
  Expr* begin = graph_.slice(starts, 0, 0, targets);
  Expr* end = graph_.slice(starts, 0, 1, targets);
  const auto for_each_element = [&](Expr* x) { return graph_.broadcast(x, shape, {0}); };
  Expr* base = graph_.reshape(scatter.base, shape);
  Expr* changed = nullptr;
  if (scatter.functor.empty()) {
    changed = graph_.gather(values, {graph_.map_number("sub", end, 1)});
  } else if (scatter.functor == "add" && values->is(Kind::constant) && !is_complex(base->dtype)) {
    Expr* count = for_each_element(graph_.convert(graph_.map("sub", {end, begin}), base->dtype));
    changed = graph_.map("add", {base, graph_.map("mul", {count, graph_.constant_like(*values, shape)})});
  } else {
    changed = graph_.map(scatter.functor, {base, totals(sort, scatter.functor, values, begin, end, 1)});
  }
  Expr* is_untouched = for_each_element(graph_.map("eq", {begin, end}, DType::boolean));
  return graph_.reshape(graph_.map("where", {is_untouched, base, changed}), scatter.base->shape);
}

void SortedScatters::carry_payloads(const llvm::DenseMap<const Expr*, std::vector<Expr*>>& readers) {
  for (const Sort& sort : sorts_) {
    const std::vector<Expr*> users = readers.lookup(sort.order);
    if (users.size() != 1 || !users[0]->home) continue;
    Expr& gather = *users[0];
    int budget = 256;
    if (gather.rank() != 1 || gather.dtype != kKey || !is_near_inputs(gather.operands[0], budget)) continue;
    sort.payload->operands = {gather.operands[0]};
    gather.kind = Kind::held;
    gather.operands = {sort.order};
    gather.home = sort.order->home;
  }
}

}  // namespace primref::cuda::compiler
