// The ops that some pass has a rewrite of its own for. It names them here, by their definitions, and never by comparing
// text. This header is not installed.
#pragma once

#include <primref/refs/refs.h>

namespace primref {

struct NamedOps {
  const Op& all = named("all");
  const Op& all_dims = named("all.dims");
  const Op& amax = named("amax");
  const Op& amin = named("amin");
  const Op& any_dims = named("any.dims");
  const Op& arange = named("arange.start_step");
  const Op& as_strided = named("as_strided");
  const Op& assert_async = named("_assert_async.msg");
  const Op& assert_scalar = named("_assert_scalar");
  const Op& attention = named("scaled_dot_product_attention");
  const Op& bitwise_and = named("bitwise_and.Tensor");
  const Op& bmm = named("bmm");
  const Op& bmm_dtype = named("bmm.dtype");
  const Op& cat = named("cat");
  const Op& chunk = named("chunk");
  const Op& clone = named("clone");
  const Op& cond = named("higher_order.cond");
  const Op& contiguous = named("contiguous");
  const Op& convolution = named("convolution");
  const Op& copy_ = named("copy_");
  const Op& cumsum = named("cumsum");
  const Op& detach = named("detach");
  const Op& detach_ = named("detach_");
  const Op& diagonal = named("diagonal");
  const Op& div_rounded = named("div.Tensor_mode");
  const Op& empty_strided = named("empty_strided");
  const Op& exp = named("exp");
  const Op& expand = named("expand");
  const Op& fft = named("_fft_c2c");
  const Op& fft_of_real = named("_fft_r2c");
  const Op& full = named("full");
  const Op& gather = named("gather");
  const Op& index = named("index.Tensor");
  const Op& index_add_ = named("index_add_");
  const Op& index_copy_ = named("index_copy_");
  const Op& index_put_ = named("index_put_");
  const Op& index_put = named("index_put");
  const Op& index_select = named("index_select");
  const Op& item = named("_local_scalar_dense");
  const Op& ldexp = named("ldexp.Tensor");
  const Op& maximum = named("maximum");
  const Op& minimum = named("minimum");
  const Op& mm = named("mm");
  const Op& mm_dtype = named("mm.dtype");
  const Op& nextafter = named("nextafter");
  const Op& nonzero = named("nonzero");
  const Op& permute = named("permute");
  const Op& pow = named("pow.Tensor_Tensor");
  const Op& pow_by_number = named("pow.Tensor_Scalar");
  const Op& pow_of_number = named("pow.Scalar");
  const Op& prod = named("prod.dim_int");
  const Op& safe_softmax = named("_safe_softmax");
  const Op& scatter_ = named("scatter_.src");
  const Op& scatter_add_ = named("scatter_add_");
  const Op& scatter_reduce_ = named("scatter_reduce_.two");
  const Op& scatter_reduce = named("scatter_reduce.two");
  const Op& select = named("select.int");
  const Op& signbit = named("signbit");
  const Op& slice = named("slice.Tensor");
  const Op& slice_scatter = named("slice_scatter");
  const Op& softmax = named("_softmax");
  const Op& sort = named("sort");
  const Op& split = named("split.Tensor");
  const Op& split_in_sections = named("tensor_split.sections");
  const Op& sum = named("sum.dim_IntList");
  const Op& sym_storage_offset = named("sym_storage_offset");
  const Op& sym_stride = named("sym_stride.int");
  const Op& to_copy = named("_to_copy");
  const Op& unbind = named("unbind.int");
  const Op& unsafe_chunk = named("unsafe_chunk");
  const Op& unsafe_split = named("unsafe_split.Tensor");
  const Op& view = named("view");
  const Op& view_as_complex = named("view_as_complex");
  const Op& view_as_real = named("view_as_real");
  const Op& view_dtype = named("view.dtype");
  const Op& out_dtype = named("higher_order.out_dtype");
  const Op& view_copy = named("view_copy");
  const Op& where_of_numbers = named("where.Scalar");
  const Op& while_loop = named("higher_order.while_loop");

  /// An op with an overload for a tensor and one for a number.
  struct Binary {
    explicit Binary(const std::string& name) : tensor(named(name + ".Tensor")), scalar(named(name + ".Scalar")) {}
    bool has(const Op& op) const { return op.is_form_of(tensor) || op.is_form_of(scalar); }

    const Op& tensor;
    const Op& scalar;
  };
  Binary add{"add"}, sub{"sub"}, mul{"mul"}, eq{"eq"}, ne{"ne"}, lt{"lt"}, le{"le"}, gt{"gt"}, ge{"ge"};

 private:
  static const Op& named(std::string_view name) { return builtin_ops().at(name); }
};

inline const NamedOps& aten() {
  static const NamedOps ops;
  return ops;
}

}  // namespace primref
