// Sorts and selections. Each element becomes an unsigned *key* that has its order, so that no loop compares floats.
#include <primref/meta/dims.h>
#include <primref/prims/prims.h>

#include <bit>
#include <numeric>

#include "kernels.h"
#include "support/block_cache.h"
#include "support/blocks.h"

namespace primref::cpu {
namespace {

/// A selection skips so many elements at once if none of them can be among the first.
constexpr int64_t kChunk = 64;
/// It pays if at most one element in so many is wanted.
constexpr int64_t kLeastSelectivity = 16;
/// Shorter lines are sorted by comparisons.
constexpr int64_t kLeastRadixLength = 40;

struct Order {
  bool descending;
  bool nan_first;
};

template <class Work>
using KeyOf = std::conditional_t<sizeof(Work) == 4, uint32_t, uint64_t>;

/// Also gives the least key of each chunk.
template <class Work, class Key = KeyOf<Work>>
void make_keys(Key* keys, Key* least, const Work* values, int64_t count, Order order) {
  constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
  const Key flip = order.descending ? ~Key{0} : 0;
  const Key of_nan = order.nan_first ? 0 : ~Key{0};
  const auto fill = [&](int64_t first, int64_t length) {
    Key smallest = ~Key{0};
#pragma omp simd reduction(min : smallest)
    for (int64_t i = first; i < first + length; ++i) {
      // The sum turns -0 into 0.
      const Work value = values[i] + 0;
      const auto bits = __builtin_bit_cast(Key, value);
      const Key mirror = std::is_floating_point_v<Work> && bits >= kSign ? ~Key{0} : kSign;
      const Key key = functors::is_nan(value) ? of_nan : bits ^ mirror ^ flip;
      keys[i] = key;
      smallest = key < smallest ? key : smallest;
    }
    least[first / kChunk] = smallest;
  };
  int64_t done = 0;
  for (; done + kChunk <= count; done += kChunk) fill(done, kChunk);
  if (done < count) fill(done, count - done);
}

/// A stable sort of `entries` by so many of the low bits of their upper halves. The two arrays may change places.
void sort_by_upper_halves(uint64_t*& entries, uint64_t*& spare, int64_t count, int bits) {
  constexpr int kMostBits = 11;
  const auto passes = static_cast<int>(divide_up(bits, count < 2 << kMostBits ? 8 : kMostBits));
  const auto width = static_cast<int>(divide_up(bits, passes));
  const uint32_t mask = (1U << width) - 1;
  std::array<uint32_t, 1 << kMostBits> places;
  for (int shift = 32; shift < 32 + bits; shift += width, std::swap(entries, spare)) {
    const uint64_t* from = entries;
    uint64_t* to = spare;
    std::fill_n(places.begin(), mask + 1, 0);
    for (int64_t i = 0; i < count; ++i) ++places[from[i] >> shift & mask];
    std::exclusive_scan(places.begin(), places.begin() + mask + 1, places.begin(), 0U);
    for (int64_t i = 0; i < count; ++i) to[places[from[i] >> shift & mask]++] = from[i];
  }
}

/// Ranks one line after another, on one thread. Equal elements keep their order.
template <class Work, class Key = KeyOf<Work>>
class Ranker {
 public:
  Ranker(const Tensor& self, int64_t dim, int64_t wanted, Order order)
      : source_(self),
        length_(self.size(dim).value()),
        step_(self.stride(dim).value()),
        wanted_(wanted),
        order_(order),
        selects_(wanted == 1 || wanted * kLeastSelectivity <= length_),
        keys_(selects_ ? kBlock : length_),
        entries_(selects_ ? wanted : 2 * length_) {}

  /// The low halves of the result are the positions of the wanted elements.
  const uint64_t* rank(int64_t offset) { return selects_ ? select(offset) : sort(offset); }

 private:
  /// Returns how many keys it has made.
  int64_t read_block(int64_t offset, int64_t done, Key* keys) {
    Block<Work> room;
    const int64_t count = std::min(kBlock, length_ - done);
    make_keys_(keys, least_.data(), source_.read(offset + done * step_, step_, count, room), count, order_);
    return count;
  }

  const uint64_t* sort(int64_t offset) {
    const Key* keys = keys_.data();
    for (int64_t done = 0; done < length_;) done += read_block(offset, done, &keys_[done]);
    uint64_t* entries = entries_.data();
    uint64_t* spare = entries + length_;
    if (length_ < kLeastRadixLength) {
      // Counting the keys that come before each one takes no branch.
      for (int64_t i = 0; i < length_; ++i) {
        uint32_t before = 0;
        for (int64_t j = 0; j < length_; ++j) before += uint32_t{j < i ? keys[j] <= keys[i] : keys[j] < keys[i]};
        entries[before] = i;
      }
      return entries;
    }
    Key low = keys[0];
    Key high = keys[0];
    for (int64_t i = 0; i < length_; ++i) {
      low = std::min(low, keys[i]);
      high = std::max(high, keys[i]);
      entries[i] = i;
    }
    const auto bits = static_cast<int>(std::bit_width(high - low));
    for (int shift = 0; shift < bits; shift += 32) {
      for (int64_t i = 0; i < length_; ++i) {
        const auto position = static_cast<uint32_t>(entries[i]);
        entries[i] = uint64_t{keys[position] - low} >> shift << 32 | position;
      }
      sort_by_upper_halves(entries, spare, length_, std::min(bits - shift, 32));
    }
    return entries;
  }

  const uint64_t* select(int64_t offset) {
    candidates_.clear();
    // Once there are enough candidates, a later element must beat the last of them.
    std::optional<Key> bound;
    for (int64_t done = 0, count = 0; done < length_; done += count) {
      count = read_block(offset, done, keys_.data());
      for (int64_t first = 0; first < count; first += kChunk) {
        const Key least = least_[first / kChunk];
        if (bound && least >= *bound) continue;
        const int64_t end = std::min(first + kChunk, count);
        if (wanted_ == 1) {
          entries_[0] = done + (std::find(&keys_[first], keys_.data() + end, least) - keys_.data());
          bound = least;
          continue;
        }
        for (int64_t i = first; i < end; ++i) {
          if (!bound || keys_[i] < *bound) candidates_.emplace_back(keys_[i], done + i);
        }
        if (std::ssize(candidates_) < 2 * wanted_) continue;
        std::ranges::nth_element(candidates_, candidates_.begin() + wanted_ - 1);
        candidates_.resize(wanted_);
        bound = candidates_.back().first;
      }
    }
    std::ranges::sort(candidates_);
    for (int64_t i = 0; wanted_ > 1 && i < wanted_; ++i) entries_[i] = candidates_[i].second;
    return entries_.data();
  }

  BlockAccess<Work> source_;
  int64_t length_;
  int64_t step_;
  int64_t wanted_;
  Order order_;
  bool selects_;
  Scratch<Key> keys_;
  Scratch<uint64_t> entries_;
  std::array<Key, kBlock / kChunk> least_;
  std::vector<std::pair<Key, uint32_t>> candidates_;
  decltype(&make_keys<Work>) make_keys_ = widest<Work, make_keys<Work>>();
};

/// Writes the leading elements of each line of `self` in order, and their positions: as many as `indices` has room for.
/// `values` may be absent.
template <class Work>
void rank_lines(const Tensor& values, const Tensor& indices, const Tensor& self, int64_t dim, Order order) {
  enum Side : size_t { kIndices, kSelf, kValues };
  Walk lines = Walk::over(
      indices.shape(), {indices, self.view(indices.shape(), self.strides(), self.offset()), values ? values : indices});
  lines.make_innermost(dim);
  const Dim line = lines.dims.pop_back_val();
  lines.collapse();
  const int64_t step = self.stride(dim).value();
  const int64_t size = size_of(self.dtype());
  auto* const positions = indices.data_as<int64_t>();
  parallel_parts(lines, self.size(dim).value() * size + line.size * 64, [&](const Walk& part) {
    Ranker<Work> ranker(self, dim, line.size, order);
    part.for_each(0, [&](const Ints& at) {
      const uint64_t* entries = ranker.rank(at[kSelf]);
      const auto position = [&](int64_t i) { return int64_t{static_cast<uint32_t>(entries[i])}; };
      const auto [count, index_step, value_step] = std::array{line.size, line.strides[kIndices], line.strides[kValues]};
      for (int64_t i = 0; i < count; ++i) positions[at[kIndices] + i * index_step] = position(i);
      if (!values) return;
      with_size_of(size, [&, count = count, value_step = value_step]<class T>(T) {
        const T* from = self.data_as<T>() + at[kSelf];
        T* to = values.data_as<T>() + at[kValues];
        for (int64_t i = 0; i < count; ++i) to[i * value_step] = from[position(i) * step];
      });
    });
  });
}

void rank(const Tensor& values, const Tensor& indices, const Tensor& self, int64_t dim, Order order) {
  const DType dtype = self.dtype();
  const auto run = size_of(dtype) == 8 ? is_exact(dtype) ? rank_lines<int64_t> : rank_lines<double>
                   : is_exact(dtype) ? rank_lines<int32_t>
                                       : rank_lines<float>;
  run(values, indices, self, wrap_dim(dim, self), order);
}

void sort_kernel(Call& call, const Tensor& self, int64_t dim, bool descending) {
  rank(call.results[0].tensor(), call.results[1].tensor(), self, dim, {descending, descending});
}

void topk_kernel(Call& call, const Tensor& self, const Value& /*k*/, int64_t dim, bool largest) {
  sort_kernel(call, self, dim, largest);
}

template <bool kLargest>
void position_kernel(Builder& b, const Result& out, const Tensor& self, std::optional<int64_t> dim) {
  const Tensor lines = dim ? self : flatten(b, self);
  const Shape shape = with_size(lines.shape(), wrap_dim(dim.value_or(0), lines), 1);
  rank({}, out.view(shape, contiguous_strides(shape), 0), lines, dim.value_or(0), {kLargest, true});
}

/// Positions are kept in 32 bits.
bool accepts(const Call& call) {
  const Tensor& self = call.args[0].tensor();
  const Value& dim = call.named("dim");
  if (self.rank() == 0 || !has_elements(call) || !is_real(self.dtype())) return false;
  return (dim.is_none() ? self.numel() : self.size(wrap_dim(unpack<int64_t>(dim), self))).value() <= UINT32_MAX;
}

}  // namespace

void add_sorts(AddKernel add) {
  add("sort", {.run = sort_kernel, .accepts = accepts});
  add("topk", {.run = topk_kernel, .accepts = accepts});
  add("argmax", {.run = position_kernel<true>, .accepts = accepts});
  add("argmin", {.run = position_kernel<false>, .accepts = accepts});
}

}  // namespace primref::cpu
