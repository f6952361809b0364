// A backend for tests, written apart from primref. The variable FAULT plants one fault in it.
#include <primref/backend_abi.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string>
#include <vector>

namespace {

using Ints = std::vector<int64_t>;

bool has(const char* fault) { return std::getenv("FAULT") != nullptr && std::string(std::getenv("FAULT")) == fault; }

Ints shape_of(const DLTensor& tensor) { return {tensor.shape, tensor.shape + tensor.ndim}; }
int64_t count_of(const Ints& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

Ints position_of(int64_t flat, const Ints& shape) {
  Ints position(shape.size());
  for (size_t dim = shape.size(); dim-- > 0; flat /= shape[dim]) position[dim] = flat % shape[dim];
  return position;
}

/// The position's last dims count, as in broadcasting.
int64_t offset_of(const DLTensor& tensor, const Ints& position, bool ignores_strides = false) {
  int64_t offset = 0;
  int64_t dense = 1;
  for (int dim = tensor.ndim; dim-- > 0; dense *= tensor.shape[dim]) {
    if (tensor.shape[dim] > 1)
      offset += position.end()[dim - tensor.ndim] * (ignores_strides ? dense : tensor.strides[dim]);
  }
  return offset;
}

float& element(const DLTensor& tensor, const Ints& position, bool ignores_strides = false) {
  return static_cast<float*>(primref_data(&tensor))[offset_of(tensor, position, ignores_strides)];
}

int64_t index_at(const DLTensor& index, const Ints& position) {
  const int64_t offset = offset_of(index, position);
  if (index.dtype.bits == 64) return static_cast<int64_t*>(primref_data(&index))[offset];
  const auto* narrow = static_cast<int32_t*>(primref_data(&index));
  return has("int32_as_int64") ? narrow[2 * offset] + (int64_t{narrow[2 * offset + 1]} << 32) : narrow[offset];
}

/// False if it is out of range.
bool resolve(int64_t& index, int64_t extent, bool wraps) {
  if (index < 0 && wraps) index += extent;
  return index >= 0 && index < extent;
}

PrimrefStatus index(PrimrefCall* call) {
  const DLTensor& self = call->args[0].tensor;
  const PrimrefValue& list = call->args[1];
  const DLTensor* out = call->planned_result(call);
  if (out == nullptr) return PRIMREF_REFUSED;
  Ints indexed, kept;
  for (size_t dim = 0; dim < static_cast<size_t>(self.ndim); ++dim)
    (dim < list.item_count && list.items[dim].kind == PRIMREF_TENSOR ? indexed : kept)
        .push_back(static_cast<int64_t>(dim));
  const auto block_rank = static_cast<int64_t>(out->ndim - kept.size());
  const bool is_adjacent = indexed.back() - indexed.front() + 1 == static_cast<int64_t>(indexed.size());
  const int64_t start = is_adjacent ? indexed.front() : 0;
  Ints shape = shape_of(*out);
  const bool misplaces = has("separated_indices") && !is_adjacent;
  if (misplaces) std::rotate(shape.begin(), shape.begin() + block_rank, shape.begin() + block_rank + indexed.front());
  const int64_t place = misplaces ? indexed.front() : start;

  for (const int64_t dim : indexed) {
    const DLTensor& entry = list.items[dim].tensor;
    for (int64_t i = 0; i < count_of(shape_of(entry)) && count_of(shape) > 0; ++i) {
      int64_t value = index_at(entry, position_of(i, shape_of(entry)));
      if (!resolve(value, self.shape[dim], true)) return PRIMREF_REFUSED;
    }
  }
  for (int64_t flat = 0; flat < count_of(shape); ++flat) {
    const Ints at = position_of(flat, shape);
    const Ints in_block(at.begin() + place, at.begin() + place + block_rank);
    Ints from(self.ndim);
    for (int64_t i = 0; i < static_cast<int64_t>(kept.size()); ++i) from[kept[i]] = at[i < place ? i : i + block_rank];
    for (const int64_t dim : indexed) {
      from[dim] = index_at(list.items[dim].tensor, in_block);
      if (!resolve(from[dim], self.shape[dim], !has("negative_not_wrapped"))) from[dim] = 0;
    }
    element(*out, position_of(flat, shape_of(*out))) = element(self, from);
  }
  return PRIMREF_OK;
}

/// The position in self of one in the source or the result, or nothing if its index is out of range.
bool locate(const PrimrefCall* call, Ints& position) {
  const DLTensor& self = call->args[0].tensor;
  const int64_t dim = self.ndim == 0 ? 0 : (call->args[1].integer + self.ndim) % self.ndim;
  position.resize(std::max<size_t>(position.size(), 1));
  position[dim] = index_at(call->args[2].tensor, {position[dim]});
  return resolve(position[dim], self.ndim == 0 ? 1 : self.shape[dim], has("negative_wrapped"));
}

bool has_valid_indices(const PrimrefCall* call, const Ints& moved) {
  const DLTensor& self = call->args[0].tensor;
  const int64_t dim = self.ndim == 0 ? 0 : (call->args[1].integer + self.ndim) % self.ndim;
  for (int64_t i = 0; i < (moved.empty() ? 1 : moved[dim]); ++i) {
    Ints position(moved.size(), i);
    if (!locate(call, position)) return false;
  }
  return true;
}

PrimrefStatus index_select(PrimrefCall* call) {
  const DLTensor& self = call->args[0].tensor;
  const DLTensor* out = call->planned_result(call);
  if (out == nullptr || !has_valid_indices(call, shape_of(*out))) return PRIMREF_REFUSED;
  const Ints shape = shape_of(*out);
  const int64_t count = count_of(shape);
  const bool has_three = count_of(shape_of(call->args[2].tensor)) >= 3;
  if (has("crash") && has_three) {
    std::fputs("about to fall over\n", stderr);
    std::abort();
  }
  while (has("hang") && has_three) pause();
  if (has("print") && has_three) std::puts("a stray line");
  if (has("skip") && has_three) return PRIMREF_UNSUPPORTED;

  const int64_t width = shape.empty() ? 1 : shape.back();
  for (int64_t flat = 0; flat < count; ++flat) {
    Ints from = position_of(flat, shape);
    locate(call, from);
    const bool is_dropped = has("dropped_tail") && width > 8 && flat % width >= width / 8 * 8;
    if (!is_dropped) element(*out, position_of(flat, shape)) = element(self, from, has("ignored_strides"));
  }
  if (has("overrun") && count > 1) static_cast<float*>(primref_data(out))[count] = 0;
  return PRIMREF_OK;
}

/// It adds from the last term to the first, which is as right as any other order.
PrimrefStatus index_add(PrimrefCall* call) {
  const DLTensor& self = call->args[0].tensor;
  const DLTensor& source = call->args[3].tensor;
  const DLTensor* out = call->planned_result(call);
  const Ints shape = shape_of(source);
  const bool is_computed = self.ndim <= 1 || count_of(shape_of(self)) > 0;
  if (out == nullptr || (is_computed && !has_valid_indices(call, shape))) return PRIMREF_REFUSED;
  for (int64_t flat = 0; flat < count_of(shape_of(self)); ++flat) {
    const Ints at = position_of(flat, shape_of(self));
    element(*out, at) = element(self, at);
  }
  static int calls = 0;
  const bool is_forwards = has("unrepeatable") && ++calls % 2 == 0;
  const float alpha = has("ignored_alpha") ? 1 : static_cast<float>(call->args[4].real);
  for (int64_t count = is_computed ? count_of(shape) : 0, i = 0; i < count; ++i) {
    const Ints at = position_of(is_forwards ? i : count - 1 - i, shape);
    Ints to = at;
    locate(call, to);
    element(*out, to) = element(has("lost_duplicate") ? self : *out, to) + alpha * element(source, at);
  }
  if (has("changed_input") && count_of(shape) > 0) element(source, Ints(shape.size(), 0)) += 1;
  return PRIMREF_OK;
}

PrimrefStatus run(PrimrefCall* call) {
  const std::string op = call->op;
  return op == "aten.index.Tensor"           ? index(call)
         : op == "aten.index_select.default" ? index_select(call)
                                             : index_add(call);
}

}  // namespace

const PrimrefBackend* primref_backend() {
  static const PrimrefBackend backend{
      has("newer_abi") ? PRIMREF_ABI_VERSION + 1 : PRIMREF_ABI_VERSION,
      R"({"name": "planted", "ops": ["aten.index", "aten.index_select", "aten.index_add"],
                                          "dtypes": ["float32"], "index_dtypes": ["int32", "int64"]})",
      run};
  return &backend;
}
