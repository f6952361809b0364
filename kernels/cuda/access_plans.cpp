#include "access_plans.h"

#include "families.h"

namespace primref::cuda {
namespace {

Access::Dims index_dims(const Access& access) {
  Access::Dims dims;
  llvm::copy_if(access.dims, std::back_inserter(dims), std::mem_fn(&Access::Dim::moves_an_index));
  return dims;
}

int64_t index_count(const Access& access) { return count_of(in_plain(index_dims(access))); }

/// Neighbouring threads get neighbouring words of the tensor whose strides `order` names.
void move(Machine& machine, Access access, Motion motion, int64_t Access::Dim::*order, Alarm alarm) {
  const int64_t piece_bytes = access.take_contiguous_bytes();
  int64_t word = access.widest_word(piece_bytes);
  if (is_atomic(motion) && word < kWidestWord) word = sizeof(float);
  llvm::stable_sort(access.dims, [&](const Access::Dim& a, const Access::Dim& b) { return a.*order > b.*order; });
  access.dims.push_back({piece_bytes / word, word, word});
  const StridedDims plain = in_plain(access.dims);
  machine.with_offset_type(access.largest_number(word), [&]<class Offset>(Offset) {
    machine.run(Move<Offset>{.motion = motion,
                             .word_bytes = word,
                             .count = static_cast<Offset>(count_of(plain)),
                             .indexed = access.indexed,
                             .plain = access.plain,
                             .in_plain = offset_map<Offset>(plain, word),
                             .in_indexed = access.lookup<Offset>(access.dims, word, alarm)});
  });
}

/// The dims as one, if every stride steps evenly through them.
std::optional<Access::Dim> merged(llvm::ArrayRef<Access::Dim> dims) {
  Access::Dim whole{1, 0, 0};
  for (const Access::Dim& dim : llvm::reverse(dims)) {
    if (whole.size == 1) {
      whole = dim;
    } else if (dim.plain == whole.size * whole.plain && dim.indexed == whole.size * whole.indexed &&
               dim.in_indices[0] == whole.size * whole.in_indices[0]) {
      whole.size *= dim.size;
    } else {
      return std::nullopt;
    }
  }
  return whole;
}

/// Nothing if the access has another form, or is too large.
std::optional<MoveRows> as_rows(const Machine& machine, Access access, Motion motion) {
  if (access.axes.size() != 1 || is_atomic(motion)) return std::nullopt;
  const int64_t row_bytes = access.take_contiguous_bytes();
  const int64_t word = access.widest_word(row_bytes);
  llvm::erase_if(access.dims, [](const Access::Dim& dim) { return dim.size == 1; });
  llvm::stable_sort(access.dims, [](const Access::Dim& a, const Access::Dim& b) { return a.plain > b.plain; });
  const auto table_dims =
      llvm::ArrayRef<Access::Dim>(access.dims).take_until(std::mem_fn(&Access::Dim::moves_an_index));
  const auto tables = merged(table_dims);
  const auto list = merged(llvm::ArrayRef<Access::Dim>(access.dims).drop_front(table_dims.size()));
  if (!tables || !list || list->indexed != 0 || (motion == Motion::scatter && list->size > 1)) return std::nullopt;
  access.dims.push_back({row_bytes / word, word, word});
  if (access.largest_number(word) >= machine.thresholds.wide_offset) return std::nullopt;

  const auto in_words = [&](int64_t bytes) { return static_cast<uint32_t>(bytes / word); };
  const Access::Axis& axis = access.axes.front();
  return MoveRows{.gathers = motion == Motion::gather,
                  .word_bytes = static_cast<int>(word),
                  .count = in_words(tables->size * list->size * row_bytes),
                  .words = Divisor<uint32_t>(in_words(row_bytes)),
                  .index_count = Divisor<uint32_t>(list->size),
                  .indices = axis.indices,
                  .index_stride = static_cast<uint32_t>(list->in_indices[0]),
                  .low = axis.low,
                  .high = axis.high,
                  .indexed = {access.indexed, in_words(tables->indexed), in_words(axis.stride)},
                  .plain = {access.plain, in_words(tables->plain), in_words(list->plain)}};
}

/// Reading the indices twice pays where they are few, or are a small part of what moves.
void move_rows(Machine& machine, MoveRows rows, Signal& signal) {
  constexpr int64_t kFewIndices = 1 << 16;
  constexpr int64_t kManyBytesPerIndex = 64;
  const int64_t indices = rows.index_count.value();
  const bool checks_first = indices <= kFewIndices || rows.count / indices * rows.word_bytes >= kManyBytesPerIndex;
  const std::optional<Answer> answer = checks_first ? signal.ask() : std::nullopt;
  if (answer) rows.ask_for(*answer);
  rows.alarm = signal.alarm();
  machine.run(rows);
  if (!answer) signal.mark();
}

/// Moves, and marks the signal: after a pass over the indices alone if `checks_first`, or else after the move.
void move_checked(Machine& machine, Access access, Motion motion, int64_t Access::Dim::*order, bool checks_first,
                  Signal& signal) {
  if (const std::optional<MoveRows> rows = as_rows(machine, access, motion)) return move_rows(machine, *rows, signal);
  if (checks_first) {
    check_indices(machine, access, signal.alarm());
    signal.mark();
  }
  move(machine, std::move(access), motion, order, signal.alarm());
  if (!checks_first) signal.mark();
}

/// Whether the writes that meet at an element, if any do, all carry the same value.
bool is_order_free(const Access& access) {
  const auto brings_rivals = [](const Access::Dim& dim) { return can_collide(dim) && dim.plain != 0; };
  return llvm::none_of(access.dims, brings_rivals) && !access.indexed_overlaps();
}

/// An extreme is the same in any order. A sum is not, so the caller has to ask.
std::optional<Motion> atomic_motion(const Access& access, Combine combine, const Options& options) {
  if (access.dtype != DType::float32) return std::nullopt;
  if (combine == Combine::amax) return Motion::keep_largest;
  if (combine == Combine::amin) return Motion::keep_smallest;
  return combine == Combine::sum && options.atomics ? std::optional(Motion::add) : std::nullopt;
}

}  // namespace

void check_indices(Machine& machine, const Access& access, Alarm alarm) {
  machine.with_offset_type(access.largest_number(size_of(access.dtype)), [&]<class Offset>(Offset) {
    machine.run(CheckIndices<Offset>{static_cast<Offset>(index_count(access)),
                                     access.lookup<Offset>(index_dims(access), size_of(access.dtype), alarm)});
  });
}

void gather(Call& call, Access access) {
  CudaBackend& backend = cuda_of(call.builder);
  Machine& machine = backend.machine();
  // A refused gather's result is dropped, so it can check as it goes. But where the indices are a small part of a long
  // job, reading them twice costs less than the idle time after a host that has waited to the end.
  constexpr int64_t kFewBytesPerIndex = 256;
  const int64_t bytes = count_of(in_plain(access.dims)) * size_of(access.dtype);
  const bool checks_first = !backend.options.defer_errors && bytes >= machine.thresholds.long_gather &&
                            bytes / index_count(access) > kFewBytesPerIndex;
  std::shared_ptr<Signal> signal = machine.new_signal();
  move_checked(machine, std::move(access), Motion::gather, &Access::Dim::plain, checks_first, *signal);
  report(call, std::move(signal));
}

void scatter(Call& call, Access access, Combine combine, bool include_self) {
  CudaBackend& backend = cuda_of(call.builder);
  Machine& machine = backend.machine();
  const bool is_direct = combine == Combine::last && is_order_free(access);
  const bool has_indices = !access.axes.empty();
  if (is_direct && !has_indices) return move(machine, std::move(access), Motion::scatter, &Access::Dim::indexed, {});

  std::shared_ptr<Signal> signal = machine.new_signal();
  // With a single index, every thread reads it and reaches the same verdict before it writes.
  const bool checks_first = index_count(access) > 1;
  if (is_direct) {
    move_checked(machine, std::move(access), Motion::scatter, &Access::Dim::indexed, checks_first, *signal);
  } else if (const auto motion = atomic_motion(access, combine, backend.options); motion && include_self) {
    move_checked(machine, std::move(access), *motion, &Access::Dim::plain, checks_first, *signal);
  } else {
    scatter_repeatably(machine, std::move(access), combine, include_self, *signal);
  }
  if (has_indices) report(call, std::move(signal));
}

}  // namespace primref::cuda
