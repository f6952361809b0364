#include <primref/prims/prims.h>
#include <primref/refs/coordinates.h>
#include <primref/refs/subscript.h>

namespace primref {
namespace {

/// How many dims of the indexed tensor an item uses up.
int64_t dims_used(const Subscript& item) {
  if (const auto* tensor = item.get_if<Tensor>()) return is_mask(tensor->dtype()) ? tensor->rank() : 1;
  return item.get_if<Size>() != nullptr || item.get_if<Slice>() != nullptr ? 1 : 0;
}

/// Applies the items that make views, and collects the others as indices into the view.
class KeyParser {
 public:
  KeyParser(Builder& b, const Tensor& self, Key key) : b_(b), selection_{self, {}} {
    for (const Subscript& item : key) skipped_by_ellipsis_ -= dims_used(item);
    skipped_by_ellipsis_ += self.rank();
    if (skipped_by_ellipsis_ < 0) {
      fail(ErrorKind::index, "the key indexes {} dims, but {} has {}", self.rank() - skipped_by_ellipsis_, self,
           self.rank());
    }
    for (const Subscript& item : key) apply(item);
  }

  Selection take() { return std::move(selection_); }

 private:
  void apply(const Subscript& item) {
    Tensor& window = selection_.self;
    if (const auto* position = item.get_if<Size>()) {
      window = select(b_, window, dim_, *position);
    } else if (const auto* range = item.get_if<Slice>()) {
      const Size step = range->step.value_or(1);
      if (surely(step <= 0)) fail(ErrorKind::value, "a slice's step is {}, but must be positive", step);
      window = b_("slice.Tensor", {window, dim_++, range->start, range->stop, step});
    } else if (const auto* index = item.get_if<Tensor>()) {
      apply(*index);
    } else if (item.get_if<EllipsisType>() != nullptr) {
      dim_ += skipped_by_ellipsis_;
    } else {
      window = unsqueeze(b_, window, dim_);
      const bool* flag = item.get_if<bool>();
      flag != nullptr ? record(full(b_, Size(*flag ? 1 : 0), 0, DType::int64), 1) : void(++dim_);
    }
  }

  void apply(const Tensor& index) {
    Tensor& window = selection_.self;
    if (index.rank() > 0 || !is_exact(index.dtype())) return record(index, dims_used(index));
    if (is_mask(index.dtype())) {
      window = unsqueeze(b_, window, dim_);
      record(select(b_, nonzero(b_, flatten(b_, index)), 1, 0), 1);
    } else {
      window = select(b_, window, dim_, item(b_, index));
    }
  }

  void record(const Tensor& index, int64_t dims) {
    selection_.indices.resize(selection_.indices.size() + dim_ - indexed_up_to_);
    selection_.indices.push_back(index);
    indexed_up_to_ = dim_ += dims;
  }

  Builder& b_;
  Selection selection_;
  int64_t skipped_by_ellipsis_ = 0;
  int64_t dim_ = 0;
  int64_t indexed_up_to_ = 0;
};

/// As in NumPy, leading dims of size 1 don't keep a value from being assigned.
Tensor without_leading_ones(Builder& b, const Tensor& value) {
  return view(b, value, Sizes(value.shape()).drop_while([](const Size& size) { return same(size, 1); }));
}

}  // namespace

Tensor get_item(Builder& b, const Tensor& self, Key key) {
  const auto [window, indices] = KeyParser(b, self, key).take();
  if (!indices.empty()) return index(b, window, indices);
  return window.id() == self.id() ? b("view", {self, self.shape()}) : window;
}

void set_item(Builder& b, const Tensor& self, Key key, const Value& value) {
  const Tensor source = value.get_if<Tensor>() != nullptr ? value.tensor() : fill_value(b, value, self.dtype());
  const auto [window, indices] = KeyParser(b, self, key).take();
  if (!indices.empty()) return index_put_(b, window, indices, without_leading_ones(b, source));
  if (source.rank() == 0 && may_overlap(window, source)) return copy_(b, window, clone(b, source));
  copy_(b, window, same(source.shape(), window.shape()) ? source : without_leading_ones(b, source));
}

}  // namespace primref
