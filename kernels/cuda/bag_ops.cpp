#include <primref/refs/bag_call.h>

#include "checks.h"
#include "families.h"

namespace primref::cuda {
namespace {

using Mode = BagCall::Mode;

/// Absent for an empty tensor.
Indices as_indices(const Tensor& list) {
  return {same(list.numel(), 0) ? nullptr : list.data(), list.dtype() == DType::int32};
}

int64_t word_bytes_for(const BagCall& bag) {
  const Tensor& weight = bag.weight;
  const int64_t bytes = size_of(weight.dtype());
  const uint64_t bits =
      reinterpret_cast<uintptr_t>(weight.data()) | (weight.size(1).value() | weight.stride(0).value()) * bytes;
  return bag.mode != Mode::max && same(weight.stride(1), 1) && bits % kWidestWord == 0 ? kWidestWord : bytes;
}

void embedding_bag_kernel(Call& call, Builder& b) {
  const BagCall bag(call);
  Machine& machine = machine_of(b);
  const auto result = [&](size_t position) -> const Tensor& { return call.results[position].tensor(); };
  const Tensor indices = contiguous(b, bag.indices);
  const Tensor offsets = contiguous(b, bag.offsets);
  const Tensor scales = bag.per_sample_weights ? contiguous(b, bag.per_sample_weights) : Tensor();
  const BagLists lists{as_indices(indices), static_cast<uint64_t>(indices.numel().value()), as_indices(offsets),
                       static_cast<uint64_t>(offsets.numel().value())};

  std::shared_ptr<Signal> signal = machine.new_signal();
  machine.run(SurveyBags{lists, bag.weight.size(0).value(), signal->alarm(), as_indices(result(1))});
  signal->mark();

  const int64_t word_bytes = word_bytes_for(bag);
  const int64_t word_elements = word_bytes / size_of(bag.weight.dtype());
  const int64_t words = bag.weight.size(1).value() / word_elements;
  machine.run(ReduceBags{
      .dtype = bag.weight.dtype(),
      .word_bytes = word_bytes,
      .alarm = signal->alarm(),
      .lists = lists,
      .padding = bag.padding.value_or(-1).value(),
      .weight = bag.weight.data(),
      .row_stride = static_cast<uint64_t>(bag.weight.stride(0).value() / word_elements),
      .word_stride = static_cast<uint64_t>(bag.weight.stride(1).value()),
      .per_sample_weights = scales ? scales.data() : nullptr,
      .averages = bag.mode == Mode::mean,
      .words = Divisor<uint64_t>(words),
      .threads = static_cast<uint64_t>(bag.bags.value() * words),
      .result = result(0).data(),
      .sizes = bag.mode == Mode::sum ? Indices() : as_indices(result(2)),
      .winners = bag.mode == Mode::max ? as_indices(result(3)) : Indices(),
  });
  if (bag.mode == Mode::sum) {
    fill(machine, result(2), 0);
    fill(machine, result(3), 0);
  }
  if (bag.mode == Mode::mean) copy_(b, result(3), result(2));
  report(call, std::move(signal));
}

/// The rule takes care of narrow integers and of results without elements.
bool is_ordinary(const Call& call) {
  const BagCall bag(call);
  return size_of(bag.indices.dtype()) >= 4 && size_of(bag.offsets.dtype()) >= 4 &&
         !same(call.results.front().tensor().numel(), 0);
}

}  // namespace

void add_bag_kernels(AddKernel add) {
  for (const std::string_view op : BagCall::kOverloads)
    add(op, {.run = embedding_bag_kernel, .accepts = is_ordinary, .checks_ranges = true});
}

}  // namespace primref::cuda
