// A stable sort of each line of a tensor.
#include <primref/meta/dims.h>

#include "dims.h"
#include "entry_buffers.h"
#include "families.h"

namespace primref::cuda {
namespace {

/// Up to this length, comparing each element with its whole line takes less time than the passes of a radix sort.
constexpr int64_t kShortLine = 256;

/// In elements, with `dim` innermost.
StridedDims by_lines(const Tensor& tensor, int64_t dim) {
  StridedDims dims;
  for (int64_t d = 0; d < tensor.rank(); ++d) {
    if (d != dim) dims.push_back({tensor.size(d).value(), tensor.stride(d).value()});
  }
  dims.push_back({tensor.size(dim).value(), tensor.stride(dim).value()});
  return dims;
}

template <class Offset>
void sort_lines(Machine& machine, const Tensor& self, int64_t dim, bool descending, const Tensor& values,
                const Tensor& positions) {
  const auto count = static_cast<Offset>(self.numel().value());
  const int64_t length = self.size(dim).value();
  const Divisor<Offset> line(length);
  const OffsetMap<Offset> in_source = offset_map<Offset>(by_lines(self, dim));
  const EntryBuffers<Offset> buffers(machine, count);
  Entries<Offset> entries = buffers.first();
  machine.run(MakeKeys<Offset>{count, entries, self.data(), self.dtype(), descending, in_source});
  if (length <= kShortLine) {
    machine.run(RankInLines<Offset>{count, line, entries.keys, entries.payloads});
  } else {
    entries = buffers.sort(entries, 8 * size_of(self.dtype()));
    if (const uint64_t lines = count / length; lines > 1) {
      machine.run(KeyByLine<Offset>{count, line, entries});
      entries = buffers.sort(entries, std::bit_width(lines - 1));
    }
  }
  machine.run(WriteInOrder<Offset>{count, line, entries.payloads, size_of(self.dtype()), self.data(), values.data(),
                                   positions.data_as<int64_t>(), in_source, offset_map<Offset>(by_lines(values, dim))});
}

void sort_kernel(Call& call, const Tensor& self, int64_t dim, bool descending) {
  if (same(self.numel(), 0)) return;
  Machine& machine = machine_of(call.builder);
  // Keys are as wide as offsets.
  const int64_t largest = size_of(self.dtype()) > 4 ? INT64_MAX : std::max(self.numel().value(), self.span().value());
  machine.with_offset_type(largest, [&]<class Offset>(Offset) {
    sort_lines<Offset>(machine, self, wrap_dim(dim, self), descending, call.results[0].tensor(),
                       call.results[1].tensor());
  });
}

}  // namespace

void add_sort_kernels(AddKernel add) { add("sort", {sort_kernel}); }

}  // namespace primref::cuda
