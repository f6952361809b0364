// Shapes large enough for each path that the plans can take.
#include "rig.h"
#include "support/catch.h"

namespace primref::cuda {
namespace {

using enum DType;

Thresholds either_width() { return GENERATE(Thresholds{}, kEverythingIsLarge); }

/// The same elements, starting one element into their memory.
Tensor misaligned(Rig& rig, DType dtype, const Shape& shape) {
  return rig.values(dtype, {product(shape) + 1}).view(shape, contiguous_strides(shape), 1);
}

Tensor as_rows(const Tensor& index, int64_t width) { return index.view({index.numel(), width}, {1, 0}, 0); }

TEST_CASE("rows move in the widest word that their alignment allows", "[cuda]") {
  Rig rig;
  const Tensor index = rig.values(int32, {700}, 0, 50);
  const auto word_for = [&](const Tensor& table) {
    CHECK(rig.disagreement("index_select", {table, 0, index}).empty());
    const MoveRows move = rig.launches<MoveRows>().at(0);
    CHECK(move.indices.is_int32);
    return move.word_bytes;
  };
  CHECK(word_for(rig.values(float32, {50, 4, 3})) == 16);
  CHECK(word_for(rig.values(float32, {50, 6})) == 8);
  CHECK(word_for(misaligned(rig, float32, {50, 8})) == 4);
  CHECK(word_for(rig.values(bfloat16, {50, 9}).view({50, 8}, {9, 1}, 0)) == 2);
  CHECK(word_for(rig.values(uint8, {50, 5})) == 1);
}

TEST_CASE("gathers of every kind span several blocks", "[cuda]") {
  Rig rig(either_width());
  const Tensor x = rig.values(GENERATE(int8, float16, float32, int64, complex128), {9, 20, 33});
  const Tensor permuted = x.view({33, 9, 20}, {1, 660, 33}, 0);
  const Tensor wrapping = rig.values(int32, {40, 1}, -9, 9);
  CHECK(rig.disagreement("index_select", {x, 0, rig.values(int64, {5}, 0, 9)}).empty());
  CHECK(rig.disagreement("index_select", {permuted, 2, rig.values(int64, {7}, 0, 20)}).empty());
  CHECK(rig.disagreement("gather", {permuted, 1, rig.values(int32, {30, 5, 19}, 0, 9)}).empty());
  CHECK(rig.disagreement("index.Tensor", {x, Tensors{wrapping, {}, rig.values(int64, {3}, -33, 33)}}).empty());
  CHECK(rig.disagreement("index.Tensor", {permuted, Tensors{rig.values(boolean, permuted.shape(), 0, 2)}}).empty());
  CHECK(rig.disagreement("masked_select", {x, misaligned(rig, boolean, x.shape())}).empty());
  CHECK(rig.disagreement("nonzero", {permuted}).empty());
}

TEST_CASE("a long gather of wide rows checks its indices first", "[cuda]") {
  Rig rig({.long_gather = 4000});
  const auto early_checks = [&](int64_t count, int64_t width) {
    const Tensor index = rig.values(int64, {count}, 0, 5);
    CHECK(rig.disagreement("index.Tensor", {rig.values(float32, {5, 5, width}), Tensors{index, index}}).empty());
    return rig.launches<CheckIndices<uint32_t>>().size();
  };
  CHECK(early_checks(20, 100) == 1);
  CHECK(early_checks(2, 100) == 0);
  CHECK(early_checks(2000, 1) == 0);
}

TEST_CASE("a gather of rows answers for all its indices from its first blocks", "[cuda]") {
  Rig rig;
  const Tensor tables = rig.values(float32, {3, 6, 2});
  const Tensor index = rig.values(int32, {9000}, 0, 6);
  CHECK(rig.disagreement("index_select", {tables, 1, index}).empty());
  CHECK(rig.launches<MoveRows>().at(0).checking_blocks == 3);
  index.data_as<int32_t>()[GENERATE(0, 5000, 8999)] = 6;
  CHECK(rig.disagreement("index_select", {tables, 1, index}).starts_with("both refuse"));
}

TEST_CASE("many single terms for few targets are added exactly, without a sort", "[cuda]") {
  Rig rig;
  // More targets than a block has slots, with gaps between them, and terms in several windows.
  const Tensor self = rig.values(float32, {12'000}).view({6000}, {2}, 0);
  const Tensor index = rig.hot_indices(int32, {600'000}, 6000);
  const Tensor terms = rig.values(float32, {600'000});
  for (int i = 0; i < 600'000; ++i) terms.data_as<float>()[i] *= i % 3 == 0 ? 0x1p-12F : 1;
  CHECK(rig.disagreement("index_add_", {self, 0, index, terms}).empty());
  CHECK(rig.launches<AddToLimbs>().size() == 1);
  index.data_as<int32_t>()[77] = -1;
  CHECK(rig.disagreement("index_add_", {self, 0, index, terms}).starts_with("both refuse"));
}

TEST_CASE("exact sums keep small targets small, and take every kind of float", "[cuda]") {
  Rig rig;
  constexpr float kMost = std::numeric_limits<float>::max();
  const std::array kinds{NAN, INFINITY, -INFINITY, kMost, -kMost, 1e30F, -1.5F, 1e-30F, -1e-44F, 0.0F};
  // Each target gets one pair of them, and zeros.
  const Tensor index = Tensor::on_host(int64, Size(800));
  const Tensor terms = Tensor::on_host(float32, Size(800));
  for (int i = 0; i < 800; ++i) {
    index.data_as<int64_t>()[i] = i % 100;
    terms.data_as<float>()[i] = i < 100 ? kinds[i % 10] : i < 200 ? kinds[i / 10 % 10] : 0;
  }
  CHECK(rig.disagreement("index_add_", {rig.values(float32, {100}, 0, 1), 0, index, terms}) == "");
  CHECK(rig.launches<AddToLimbs>().size() == 1);
}

TEST_CASE("hot rows are folded in chunks, for every dtype and reduction", "[cuda]") {
  Rig rig(either_width());
  const DType dtype =
      GENERATE(boolean, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64, complex64, complex128);
  const int64_t width = 16 / size_of(dtype) + GENERATE(0, 1);
  const Tensor self = rig.values(dtype, {7, width});
  const Tensor index = rig.hot_indices(int32, {150}, 7);
  const Tensor source = rig.values(dtype, {150, width});
  CAPTURE(describe(self));
  const auto reduced = [&](const char* reduce, const Tensor& terms, bool include_self) {
    return rig.disagreement("scatter_reduce_.two", {self, 0, as_rows(index, width), terms, reduce, include_self});
  };
  CHECK(rig.disagreement("index_put_", {self, Tensors{index}, source}).empty());
  CHECK(rig.disagreement("index_add_", {self, 0, index, source}).empty());
  if (dtype != boolean) CHECK(reduced("mean", source, true).empty());
  if (is_complex(dtype)) return;
  CHECK(reduced("amax", source, false).empty());
  CHECK(reduced("amin", source, true).empty());
  CHECK(reduced("prod", rig.values(dtype, {150, width}, -1, 0), false).empty());
}

TEST_CASE("a very long run climbs and descends three levels of chunks", "[cuda]") {
  Rig rig;
  const Tensor index = rig.hot_indices(int64, {140'000}, 5);
  CHECK(rig.disagreement("index_add_", {rig.values(int32, {5}), 0, index, rig.values(int32, {140'000})}).empty());
  const Fold<uint32_t> last = rig.launches<Fold<uint32_t>>().back();
  CHECK(last.levels == 3);
  CHECK(last.entries.payloads == nullptr);
}

TEST_CASE("scatters find their runs among few or many targets, in any layout", "[cuda]") {
  Rig rig(either_width());
  const int64_t targets = GENERATE(3, 5000);
  const DType dtype = GENERATE(bfloat16, float32, int64);
  const Tensor index = rig.hot_indices(int64, {4200}, targets);
  const Tensor columns = rig.values(dtype, {5, targets});
  const Tensor source = rig.values(dtype, {5, 4200});
  const Tensor overlapping = columns.view({2, targets}, {1, 1}, 0);
  const Tensor each = rig.hot_indices(int32, {2, 600}, targets);
  CHECK(rig.disagreement("index_add_", {columns, 1, index, source}).empty());
  CHECK(rig.disagreement("scatter_add_", {columns, 1, each, source}).empty());
  CHECK(rig.disagreement("scatter_.src", {columns, 1, each, source}).empty());
  const Tensors few{{}, index.view({300}, {2}, 1)};
  for (const bool accumulate : {false, true})
    CHECK(rig.disagreement("index_put_", {overlapping, few, rig.values(dtype, {2, 300}), accumulate}).empty());
}

TEST_CASE("writes that cannot disagree are not sorted", "[cuda]") {
  Rig rig;
  const Tensor self = rig.values(float32, {30, 80});
  const Tensor index = rig.values(int64, {100}, 0, 30);
  const auto sorts = [&](const std::string& op, const Args& args) {
    CHECK(rig.disagreement(op, args).empty());
    return !rig.launches<MakeEntries<uint32_t>>().empty();
  };
  CHECK_FALSE(sorts("index_fill_.int_Scalar", {self, 0, index, 9}));
  CHECK_FALSE(sorts("index_copy_", {self, 0, index.view({1}, {1}, 0), rig.values(float32, {1, 80})}));
  CHECK(sorts("index_copy_", {self, 0, index, rig.values(float32, {100, 80})}));
}

TEST_CASE("sums use atomics only when asked, and only in float32", "[cuda]") {
  Rig rig;
  const auto sorts = [&](DType dtype, int64_t width) {
    const Tensor index = rig.hot_indices(int64, {400}, 9);
    const Args args{rig.values(dtype, {9, width}), 0, index, rig.values(dtype, {400, width})};
    CHECK(rig.disagreement("index_add_", args).empty());
    return !rig.launches<MakeEntries<uint32_t>>().empty();
  };
  CHECK(sorts(float32, 8));
  rig.backend.options.atomics = true;
  CHECK_FALSE(sorts(float32, 8));
  CHECK_FALSE(sorts(float32, 6));
  CHECK(sorts(bfloat16, 8));
}

TEST_CASE("float32 extremes need no sort, and NaN wins whatever its sign", "[cuda]") {
  Rig rig(either_width());
  const std::array specials{-NAN, -INFINITY, -2.0F, -1.0F, -0.0F, 0.0F, 1.0F, 2.0F, INFINITY, NAN};
  // Each column is one way to pick an element and two terms.
  const Tensor self = Tensor::on_host(float32, {1, 1000});
  const Tensor source = Tensor::on_host(float32, {2, 1000});
  for (int i = 0; i < 1000; ++i) {
    self.data_as<float>()[i] = specials[i / 100];
    source.data_as<float>()[i] = specials[i / 10 % 10];
    source.data_as<float>()[1000 + i] = specials[i % 10];
  }
  const Tensor index = as_rows(rig.values(int64, {2}, 0, 1), GENERATE(1000, 999));
  for (const char* reduce : {"amax", "amin"}) {
    CHECK(rig.disagreement("scatter_reduce_.two", {self, 0, index, source, reduce}).empty());
    CHECK(rig.launches<MakeEntries<uint32_t>>().empty());
  }
}

TEST_CASE("bags of any length and width match the rule", "[cuda]") {
  Rig rig;
  const DType dtype = GENERATE(float16, bfloat16, float32, float64);
  const Tensor weight = rig.values(dtype, {11, GENERATE(8, 7)});
  const Tensor indices = rig.values(int32, {80}, 0, 11);
  const Tensor offsets = Tensor::on_host(int64, Size(6));
  llvm::copy(Ints{0, 1, 1, 6, 14, 77}, offsets.data_as<int64_t>());
  const auto bags = [&](int mode, const Tensor& scales, bool include_last_offset) {
    return rig.disagreement("embedding_bag.padding_idx",
                            {weight, indices, offsets, false, mode, false, scales, include_last_offset, 3});
  };
  CHECK(bags(0, rig.values(dtype, {80}), false).empty());
  CHECK(bags(1, {}, true).empty());
  CHECK(bags(2, {}, false).empty());
  CHECK(rig.launches<ReduceBags>().size() == 1);
}

}  // namespace
}  // namespace primref::cuda
