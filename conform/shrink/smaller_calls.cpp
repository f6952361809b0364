#include "smaller_calls.h"

#include <primref/core/elements.h>
#include <primref/graph/schemas.h>
#include <primref/meta/dims.h>
#include <primref/runtime/eager_builder.h>

#include <bit>
#include <numeric>
#include <set>

#include "check/memory.h"
#include "check/sparse_storage.h"

namespace primref {
namespace {

/// With more dims of one size than this, only some subsets of those dims are tried.
constexpr size_t kMostDimsCombined = 7;
/// A tensor with more elements than this has its values simplified all at once, and not one by one.
constexpr int64_t kMostElementsTried = 16;

/// The call with each tensor replaced. `replace` also gets the tensor's position in `call.tensors()`.
Invocation replaced(const Invocation& call, llvm::function_ref<Tensor(size_t, const Tensor&)> replace) {
  size_t next = 0;
  return call.map([&](const Tensor& tensor) { return replace(next++, tensor); });
}

Invocation with_tensor(const Invocation& call, size_t place, const Tensor& other) {
  return replaced(call, [&](size_t i, const Tensor& tensor) { return i == place ? other : tensor; });
}

Invocation with_argument(const Invocation& call, size_t place, Value value) {
  Args all = call.flattened();
  all[place] = std::move(value);
  return call.with(std::move(all));
}

/// A copy on memory of its own, in the same layout but for the size of its gaps.
Tensor repacked(const Tensor& tensor, DType dtype, bool keeps_offset = true) {
  Ints order = iota(tensor.rank());
  llvm::stable_sort(order, [&](int64_t a, int64_t b) { return tensor.stride(a).value() < tensor.stride(b).value(); });
  Shape strides(tensor.rank(), 0);
  int64_t old_reach = 1;
  int64_t reach = 1;
  for (const int64_t dim : order) {
    const int64_t stride = tensor.stride(dim).value();
    const int64_t size = std::max<int64_t>(tensor.size(dim).value(), 1);
    if (stride == 0) continue;
    strides[dim] = reach + (stride > old_reach && size > 1 ? 1 : 0);
    if (size > 1) std::tie(reach, old_reach) = std::pair(strides[dim].value() * size, stride * size);
  }
  Tensor copy(dtype, tensor.shape(), strides, min(tensor.offset(), keeps_offset ? 1 : 0), std::make_shared<Storage>());
  *copy.storage() = ZeroingReference().allocate(std::max(copy.bytes_needed(), size_of(dtype)));
  copy_elements(copy, tensor);
  return copy;
}

/// The same call with each index clamped into its range.
Invocation with_indices_in_range(const Invocation& call) {
  class Repairer : public ZeroingReference {
    bool in_range(const Tensor& index, int64_t low, int64_t high) override {
      if (high <= low) return false;
      const Elements elements(index);
      for_each_position(index.shape(),
                        [&](Position at) { elements.set(at, std::clamp(elements.get<int64_t>(at), low, high - 1)); });
      return true;
    }
  } repairer;
  // The indices are repaired in place, and all else is thrown away.
  Invocation repaired = call.on_storages(copy_of);
  const auto roles = call.index_roles();
  EagerBuilder builder(repairer);
  try {
    replaced(repaired, [&](size_t i, const Tensor& t) { return roles[i] ? t : repacked(t, t.dtype()); }).apply(builder);
  } catch (const Error&) {
    return call;
  }
  return repaired;
}

/// A dim of one of the call's tensors, or an item of one of its lists of integers.
struct Extent {
  bool is_listed;
  size_t owner;
  size_t dim;
};

std::vector<Extent> extents_of(const Invocation& call, int64_t size) {
  std::vector<Extent> found;
  const Tensors tensors = call.tensors();
  for (size_t i = 0; i < tensors.size(); ++i) {
    for (size_t dim = 0; dim < tensors[i].shape().size(); ++dim) {
      if (same(tensors[i].shape()[dim], size)) found.push_back({false, i, dim});
    }
  }
  for (size_t i = 0; i < call.args.size(); ++i) {
    const auto* list = call.args[i].get_if<Value::List>();
    for (size_t k = 0; list != nullptr && k < list->size(); ++k) {
      if ((*list)[k].size_if() != nullptr && same(*(*list)[k].size_if(), size)) found.push_back({true, i, k});
    }
  }
  return found;
}

/// Subsets of `count` items as bit masks, the largest subset first.
std::vector<uint64_t> subsets_of(size_t count) {
  std::vector<uint64_t> subsets((size_t{1} << std::min(count, kMostDimsCombined)) - 1);
  std::iota(subsets.begin(), subsets.end(), 1);
  for (size_t i = kMostDimsCombined; i < std::min<size_t>(count, 32); ++i) {
    subsets.push_back(uint64_t{1} << i);
    for (size_t k = 0; k < i; ++k) subsets.push_back(uint64_t{1} << i | uint64_t{1} << k);
  }
  if (count > kMostDimsCombined) subsets.push_back(UINT64_MAX);
  llvm::stable_sort(subsets, [](uint64_t a, uint64_t b) { return std::popcount(a) > std::popcount(b); });
  return subsets;
}

/// `kept` positions from `first` on, `step` apart.
struct Cut {
  int64_t first;
  int64_t kept;
  int64_t step = 1;
};

Invocation cut(Invocation call, llvm::ArrayRef<Extent> extents, uint64_t subset, Cut how) {
  for (size_t i = 0; i < std::min<size_t>(extents.size(), 64); ++i) {
    if ((subset >> i & 1) == 0) continue;
    const auto [is_listed, owner, dim] = extents[i];
    if (is_listed) {
      Value::List items = call.args[owner].get<Value::List>();
      items[dim] = how.kept;
      call.args[owner] = std::move(items);
      continue;
    }
    const Tensor tensor = call.tensors()[owner];
    const Size& stride = tensor.strides()[dim];
    const auto place = static_cast<int64_t>(dim);
    call = with_tensor(
        call, owner,
        tensor.view(with_size(tensor.shape(), place, how.kept), with_size(tensor.strides(), place, stride * how.step),
                    tensor.offset() + stride * how.first));
  }
  return call;
}

/// A tensor that is still large is drawn again from the old tensor's seed, so that the case stays short in a file.
Tensor reseeded(const Invocation& call, const Tensor& old, const Tensor& replacement) {
  if (replacement.numel().value() <= SeededData::kMostElementsListed) return replacement;
  if (const auto seed = seed_of(old, call.seeds)) seed->fill(replacement);
  return replacement;
}

/// After a cut, a tensor that was dense becomes dense again, and a tensor that shared its storage still shares it.
Invocation tidied(const Invocation& before, const Invocation& after) {
  const Tensors old = before.tensors();
  return replaced(after, [&](size_t i, const Tensor& tensor) {
    const bool is_shared = llvm::count_if(old, [&](const Tensor& other) { return other.shares_storage(old[i]); }) > 1;
    if (is_shared || tensor.id() == old[i].id()) return tensor;
    if (has_huge_strides(tensor)) return spread_out(tensor, tensor.strides());
    const bool was_plain = is_contiguous(old[i]) && same(old[i].offset(), 0);
    return reseeded(before, old[i], was_plain ? contiguous_copy(tensor) : repacked(tensor, tensor.dtype()));
  });
}

/// Plainer numbers have lower ranks, so no step undoes another.
double rank_of(Complex value) {
  if (value == 0.0 && !std::signbit(value.real())) return 0;
  const double real = value.real();
  const bool is_whole = value.imag() == 0 && std::isfinite(real) && real == std::trunc(real) && real != 0;
  return is_whole ? std::min(2 * std::abs(real) + (real < 0 ? 1 : 0), 1e30) : HUGE_VAL;
}

std::vector<Scalar> plainer_than(const Scalar& value) {
  const auto number = value.as<Complex>();
  const double whole = std::isfinite(number.real()) ? std::trunc(std::clamp(number.real(), -1e15, 1e15)) : 0;
  std::vector<Scalar> plainer;
  for (const double other : {0.0, 1.0, -1.0, 2.0, std::trunc(whole / 2), whole - std::copysign(1, whole), whole}) {
    if (rank_of(other) < rank_of(number))
      plainer.push_back(value.category() >= Category::floating ? Scalar(other) : Scalar(static_cast<int64_t>(other)));
  }
  return plainer;
}

}  // namespace

Invocation without_defaults(Invocation call) {
  const Op* op = call.definition();
  if (op == nullptr) return call;
  const auto is_default = [&](size_t position, const Value& value) {
    const std::optional<Value>& usual = op->signature.parameters[position].default_value;
    return usual && describe(*usual) == describe(value);
  };
  std::erase_if(call.kwargs, [&](const auto& keyword) {
    return is_default(*op->signature.position_of(keyword.first), keyword.second);
  });
  while (!call.args.empty() && is_default(call.args.size() - 1, call.args.back())) call.args.pop_back();
  return call;
}

bool simplify_arguments(const Invocation& call, Offer offer) {
  const Args all = call.flattened();
  const Op* op = call.definition();
  const auto offer_value = [&](size_t i, Value value) { return offer(with_argument(call, i, std::move(value))); };
  for (size_t i = 0; i < all.size(); ++i) {
    const Parameter* parameter = op != nullptr ? &op->signature.parameters[i] : nullptr;
    if (parameter != nullptr && parameter->default_value) {
      if (describe(all[i]) == describe(*parameter->default_value)) continue;
      if (offer_value(i, *parameter->default_value)) return true;
    }
    if (const auto* number = all[i].get_if<Scalar>(); number != nullptr && number->category() != Category::boolean) {
      const bool is_dim = parameter != nullptr && parameter->name == "dim" && !call.tensors().empty();
      const int64_t wrapped = is_dim ? number->as<int64_t>() + call.tensors().front().rank() : -1;
      if (is_dim && number->as<int64_t>() < 0 && wrapped >= 0 && offer_value(i, wrapped)) return true;
      for (const Scalar& plainer : plainer_than(*number)) {
        if ((!is_dim || plainer.as<int64_t>() >= 0) && offer_value(i, plainer)) return true;
      }
    }
    const auto* list = all[i].get_if<Value::List>();
    for (size_t k = list != nullptr ? list->size() : 0; k-- > 0;) {
      Value::List items = *list;
      const bool is_tensor = items[k].get_if<Tensor>() != nullptr;
      items[k] = call.is_subscript() ? Value(Value::List(3)) : Value();
      if (is_tensor && llvm::any_of(items, [](const Value& v) { return v.get_if<Tensor>(); }) && offer_value(i, items))
        return true;
      items.erase(items.begin() + static_cast<ptrdiff_t>(k));
      if (offer_value(i, items)) return true;
      // A view's size that is left open follows the cuts of its tensor.
      const Size* size = (*list)[k].size_if();
      if (op == nullptr || op->kind != OpKind::view || size == nullptr || size->value() <= 3) continue;
      items.insert(items.begin() + static_cast<ptrdiff_t>(k), -1);
      if (offer_value(i, items)) return true;
    }
  }
  return false;
}

bool simplify_layouts(const Invocation& call, Offer offer) {
  const Tensors tensors = call.tensors();
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& tensor = tensors[i];
    const bool is_plain = same(tensor.strides(), contiguous_strides(tensor.shape())) && same(tensor.offset(), 0) &&
                          tensor.storage()->bytes == tensor.bytes_needed();
    if (is_plain) continue;
    if (offer(with_tensor(call, i, reseeded(call, tensor, contiguous_copy(tensor))))) return true;
    if (same(tensor.offset(), 0)) continue;
    const Tensor shifted = repacked(tensor, tensor.dtype(), false);
    if (offer(with_tensor(call, i, shifted))) return true;
  }
  return false;
}

bool fill_empty_dims(const Invocation& call, Offer offer) {
  const auto filled = [](size_t /*place*/, const Tensor& tensor) {
    Shape shape = tensor.shape();
    for (Size& size : shape) size = max(size, 1);
    return same(shape, tensor.shape()) ? tensor : ZeroingReference().allocate_for(Tensor::fresh(tensor.dtype(), shape));
  };
  const Invocation fuller = replaced(call, filled);
  return fuller.element_count() > call.element_count() && offer(fuller);
}

bool cut_dims(const Invocation& call, Offer offer) {
  std::set<int64_t, std::greater<>> sizes;
  for (const Tensor& tensor : call.tensors())
    llvm::for_each(tensor.shape(), [&](const Size& size) { sizes.insert(size.value()); });
  for (const int64_t size : sizes) {
    if (size < 2) break;
    std::vector<Cut> cuts{{0, 1}, {size - 1, 1}};
    for (int64_t dropped = size / 2; dropped > 0 && size > 2; dropped /= 2)
      cuts.insert(cuts.end(), {{0, size - dropped}, {dropped, size - dropped}});
    if (size > 2) cuts.push_back({0, 2, size - 1});
    const std::vector<Extent> extents = extents_of(call, size);
    for (const Cut& how : cuts) {
      for (const uint64_t subset : subsets_of(extents.size())) {
        const Invocation smaller = tidied(call, cut(call, extents, subset, how));
        if (offer(smaller) || offer(with_indices_in_range(smaller))) return true;
      }
    }
  }
  // A dim that holds several groups shrinks only together with the dims of one group, so cut each group to size 1.
  for (const int64_t whole : sizes) {
    for (const int64_t part : sizes) {
      if (part < 2 || part >= whole || whole % part != 0) continue;
      const Invocation fewer = cut(call, extents_of(call, whole), UINT64_MAX, {0, whole / part});
      const std::vector<Extent> extents = extents_of(call, part);
      for (const uint64_t subset : subsets_of(extents.size())) {
        if (offer(tidied(call, cut(fewer, extents, subset, {0, 1})))) return true;
      }
    }
  }
  return false;
}

bool drop_dims(const Invocation& call, Offer offer) {
  std::vector<Extent> units = extents_of(call, 1);
  std::erase_if(units, [](const Extent& extent) { return extent.is_listed; });
  const Op* op = call.definition();
  const auto dim_place = op != nullptr ? op->signature.dim_position() : std::nullopt;
  for (const Extent& unit : units) {
    // Remove the dim of size 1 from its own tensor, or from every tensor that has it at the same place from either end.
    const size_t from_back = call.tensors()[unit.owner].shape().size() - unit.dim;
    for (const int reach : {2, 1, 0}) {
      for (const bool spares_indices : {false, true}) {
        const auto roles = call.index_roles();
        const Invocation smaller = replaced(call, [&](size_t i, const Tensor& tensor) {
          const auto dim = static_cast<int64_t>(reach == 2 ? tensor.shape().size() - from_back : unit.dim);
          const bool is_chosen = i == unit.owner || (reach > 0 && !(spares_indices && roles[i]));
          if (!is_chosen || dim < 0 || dim >= tensor.rank() || !same(tensor.size(dim), 1)) return tensor;
          return tensor.view(without_dim(tensor.shape(), dim), without_dim(tensor.strides(), dim), tensor.offset());
        });
        if (offer(smaller)) return true;
        Args all = smaller.flattened();
        if (dim_place && all[*dim_place].size_if() != nullptr && unpack<int64_t>(all[*dim_place]) > 0) {
          if (offer(with_argument(smaller, *dim_place, unpack<int64_t>(all[*dim_place]) - 1))) return true;
        }
        // Also remove the dim's entry from an index list or a key.
        const auto* entries = unit.owner == 0 && all.size() > 1 ? all[1].get_if<Value::List>() : nullptr;
        if (entries == nullptr || unit.dim >= entries->size()) continue;
        Value::List fewer = *entries;
        fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(unit.dim));
        if (offer(with_argument(smaller, 1, fewer))) return true;
      }
    }
  }
  return false;
}

bool simplify_dtypes(const Invocation& call, Offer offer) {
  const Tensors tensors = call.tensors();
  const auto roles = call.index_roles();
  for (size_t i = 0; i < tensors.size(); ++i) {
    const DType dtype = tensors[i].dtype();
    const DType plain = roles[i] ? DType::int64 : DType::float32;
    if (dtype == plain || (roles[i] && dtype != DType::int32)) continue;
    const auto converted = [&](size_t k, const Tensor& tensor) {
      if (roles[k] != roles[i] || tensor.dtype() != dtype) return tensor;
      if (has_huge_strides(tensor)) return spread_out(contiguous_copy(tensor, plain), tensor.strides());
      Tensor copy = reseeded(call, tensor, repacked(tensor, plain));
      return is_contiguous(tensor) && same(tensor.offset(), 0) ? contiguous_copy(copy) : copy;
    };
    if (offer(replaced(call, converted)) || offer(with_tensor(call, i, converted(i, tensors[i])))) return true;
  }
  return false;
}

bool simplify_values(const Invocation& call, Offer offer) {
  const Tensors tensors = call.tensors();
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto changed = [&](llvm::function_ref<void(const Elements&)> change) {
      const Invocation copy = call.on_storages(copy_of);
      change(Elements(copy.tensors()[i]));
      return offer(copy);
    };
    const Tensor& tensor = tensors[i];
    const DType dtype = tensor.dtype();
    const std::vector<Complex> values = values_of<Complex>(tensor);
    for (const double plain : {0.0, 1.0}) {
      const bool is_gain = llvm::any_of(values, [&](Complex value) { return rank_of(value) > rank_of(plain); });
      const auto fill = [&](const Elements& e) {
        for_each_position(tensor.shape(), [&](Position at) { e.set(at, plain); });
      };
      if (is_gain && changed(fill)) return true;
    }
    bool is_taken = false;
    if (std::ssize(values) > kMostElementsTried) continue;
    for_each_position(tensor.shape(), [&](Position at) {
      const Scalar value = Elements(tensor).scalar(at);
      for (const Scalar& plainer : plainer_than(value)) {
        if (is_taken || rank_of(plainer.cast_to(dtype).as<Complex>()) >= rank_of(value.as<Complex>())) continue;
        is_taken = changed([&](const Elements& elements) { store_scalar(elements.at(at), dtype, plainer); });
      }
    });
    if (is_taken) return true;
  }
  return false;
}

}  // namespace primref
