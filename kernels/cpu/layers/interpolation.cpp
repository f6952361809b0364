// Resizes one dim at a time. A panel holds that dim for as many lines as it is wide, so each sum is one of vectors.
#include <primref/meta/dims.h>
#include <primref/refs/interpolation.h>

#include "kernels.h"
#include "simd/panels.h"
#include "support/block_cache.h"
#include "support/packed.h"
#include "support/parallel.h"

namespace primref::cpu {
namespace {

/// The terms of each sum in turn.
template <class T>
struct Sums {
  Sums(Builder& b, const Interpolation& along, DType dtype, int64_t pitch) {
    const Tensor positions = packed(b, along.positions, DType::int64);
    const Tensor factors = packed(b, along.weights, dtype);
    const Tensor is_read = packed(b, along.is_read, DType::boolean);
    const int64_t count = positions.size(1).value();
    const int64_t total = positions.numel().value();
    const auto* sources = positions.data_as<int64_t>();
    const T* shares = factors.data_as<T>();
    const bool* flags = is_read ? is_read.data_as<bool>() : nullptr;
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t term = i; term < total; term += count) {
        if (flags != nullptr && !flags[term]) continue;
        offsets.push_back(sources[term] * pitch);
        weights.push_back(shares[term]);
      }
      starts.push_back(std::ssize(offsets));
    }
  }

  std::vector<int64_t> starts{0};
  std::vector<int64_t> offsets;
  std::vector<T> weights;
};

/// Both tensors are contiguous.
template <class T>
void interpolate(Builder& b, const Tensor& out, const Tensor& x, const Interpolation& along) {
  const PanelLoops<T> loops = panel_loops<T>();
  const Sums<T> sums(b, along, out.dtype(), loops.width);
  const int64_t inputs = x.size(along.dim).value();
  const int64_t outputs = out.size(along.dim).value();
  const int64_t inner = product(Sizes(x.shape()).drop_front(along.dim + 1)).value();
  const int64_t outer = x.numel().value() / inputs / inner;
  // The lines lie side by side along the later dims, or else along the earlier ones.
  const int64_t lines = inner == 1 ? outer : inner;
  const int64_t across = divide_up(lines, loops.width);
  const int64_t bytes_each = (inputs + outputs + std::ssize(sums.offsets) / 4) * loops.width * sizeof(T);
  parallel_for(inner == 1 ? across : outer * across, bytes_each, [&](Range panels) {
    const Scratch<T> panel(inputs * loops.width);
    const Scratch<T> tile(outputs * loops.width);
    std::fill_n(panel.data(), inputs * loops.width, 0);
    for (int64_t which = panels.begin; which < panels.end; ++which) {
      const Range own = Range{which % across, which % across + 1}.scaled(loops.width, lines);
      const auto lines_of = [&](const Tensor& tensor, int64_t length) {
        return Matrix<T>{tensor.data_as<T>() + which / across * length * inner, inner, inner == 1 ? length : 1}.at(
            0, own.begin);
      };
      loops.pack(panel.data(), lines_of(x, inputs).read_only(), inputs, own.size());
      for (int64_t i = 0; i < outputs; ++i) {
        const int64_t first = sums.starts[i];
        loops.combine(&tile[i * loops.width], sums.weights.data() + first, panel.data(), sums.offsets.data() + first,
                      sums.starts[i + 1] - first);
      }
      const Matrix<const T> results{tile.data(), loops.width, 1};
      inner == 1 ? loops.transpose(lines_of(out, outputs).transposed(), results.transposed(), own.size(), outputs)
                 : loops.copy(lines_of(out, outputs), results, outputs, own.size());
    }
  });
}

void interpolate_all(Builder& b, const Tensor& out, const Tensor& input, llvm::ArrayRef<Interpolation> all) {
  if (all.empty()) return copy_(b, out, input);
  const DType wide = accumulator(out.dtype());
  const auto run = wide == DType::float32 ? interpolate<float> : interpolate<double>;
  Tensor x = packed(b, input, wide);
  for (const Interpolation& along : all.drop_back()) {
    const Tensor next =
        backend().allocate_for(Tensor::fresh(wide, with_size(x.shape(), along.dim, out.size(along.dim))));
    run(b, next, x, along);
    x = next;
  }
  write_packed(b, out, wide, [&](const Tensor& result) { run(b, result, x, all.back()); });
}

}  // namespace

void add_interpolation(AddKernel add) {
  for_each_interpolating_op([&](const std::string& op, Interpolations interpolations) {
    const auto run = [of = std::move(interpolations)](Call& call, Builder& b, const Result& out, const Tensor& input) {
      interpolate_all(b, out, input, of(call));
    };
    add(op, {.run = run, .accepts = has_float_elements});
  });
}

}  // namespace primref::cpu
