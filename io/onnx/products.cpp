// Matrix products and convolutions.
#include <primref/meta/dims.h>
#include <primref/prims/convolution.h>

#include "table.h"

namespace primref::onnx {
namespace {

/// ONNX Runtime folds a constant factor beside a MatMul into an attribute. In float64 it then refuses a factor that is
/// not finite.
Ssa matrix_product(const Step& s) {
  const auto apart = [&](const Ssa& x) { return s.dtype() == DType::float64 ? s.f.unfused(x) : x; };
  return apart(
      s.f.op("MatMul", {apart(s.self().to(s.dtype())), apart(s.operand("mat2").to(s.dtype()))}, s.dtype(), s.shape()));
}

bool has_one_dtype(const Step& s) {
  return llvm::all_of(s.operands(), [&](const Ssa& operand) { return operand.dtype == s.dtype(); });
}

/// `left` times `right`, plus a bias that may be absent. A transposed factor is read in place, without a Transpose
/// node.
Ssa gemm(Function& f, const Ssa& left, const Ssa& right, const Ssa& bias, bool transposes_right) {
  const Size columns = right.shape[transposes_right ? 0 : 1];
  const Transposition origin = f.transposition_of(right);
  Ssas inputs{left, origin.source};
  // ONNX Runtime multiplies integers only if the bias is apart, or if the result is quantized too.
  const bool adds_bias = bias && !f.dequantized.contains(origin.source.id);
  if (adds_bias) inputs.push_back(f.unexpanded(bias));
  const Expr product = f.op("Gemm", inputs, left.dtype, {left.shape.front(), columns},
                            {{"transB", int64_t{transposes_right == (origin.dims.front() == 0)}}});
  return bias && !adds_bias ? product + f.expand(bias, product.shape) : product;
}

/// Gemm reads the weight as it is stored, so neither the writer nor the runtime has to transpose it.
Ssas linear(const Step& s) {
  const Expr x = s.self();
  const Expr weight = s.operand("weight");
  const Ssa bias = s.optional_operand("bias");
  if (weight.rank() != 2 || bias.rank() > 1 || !has_one_dtype(s)) return declined();
  const Ssa rows = s.f.reshape(x, {product(Sizes(x.shape).drop_back()), x.shape.back()});
  return {s.f.reshape(gemm(s.f, rows, weight, bias, true), s.shape())};
}

Ssas addmm(const Step& s) {
  if (!s.arg<Scalar>("alpha").equals(1) || !s.arg<Scalar>("beta").equals(1) || !has_one_dtype(s)) return declined();
  return {gemm(s.f, s.operand("mat1"), s.operand("mat2"), s.self(), false)};
}

/// For the prim, and for the layers with a bias and perhaps no batch.
Ssas convolution(const Step& s, bool is_transposed) {
  Function& f = s.f;
  const Expr weight = s.operand("weight");
  if (!has_one_dtype(s) || !is_concrete(weight.shape)) return declined();
  const int64_t axes = weight.rank() - 2;
  const auto each = [&](std::string_view parameter) { return for_each_axis(parameter, s.arg<Ints>(parameter), axes); };
  Ints pads = each("padding");
  pads.append(each("padding"));
  Attributes attributes{{"kernel_shape", concrete(Sizes(weight.shape).drop_front(2))},
                        {"strides", each("stride")},
                        {"dilations", each("dilation")},
                        {"pads", pads},
                        {"group", s.arg<int64_t>("groups")}};
  if (is_transposed) {
    // PyTorch also takes an output padding that is only below the dilation.
    if (!std::ranges::equal(each("output_padding"), each("stride"), std::less())) return declined();
    attributes.push_back({"output_padding", each("output_padding")});
  }
  const auto batched = [&](const Shape& shape) {
    return std::ssize(shape) == weight.rank() ? shape : with_new_dim(shape, 0, 1);
  };
  Ssas inputs{f.reshape(s.self(), batched(s.self().shape)), weight};
  if (const Ssa bias = s.optional_operand("bias")) inputs.push_back(bias);
  const std::string_view type = is_transposed ? "ConvTranspose" : "Conv";
  const Ssa result = f.op(type, inputs, s.dtype(), batched(s.shape()), attributes);
  if (!s.optional_operand("bias")) f.unbiased_convolutions[result.id] = {type, inputs, attributes, s.node.origin.get()};
  return {f.reshape(result, s.shape())};
}

/// The explicit form takes the bias out of a convolution, and this puts it back.
Ssa add(const Step& s) {
  Function& f = s.f;
  const auto found = f.unbiased_convolutions.find(s.self().id);
  const Ssa term = f.unexpanded(s.operand("other"));
  const bool is_bias = found != f.unbiased_convolutions.end() && s.node.origin &&
                       found->second.origin == s.node.origin.get() &&
                       same(term.shape, with_size(Shape(s.shape().size(), 1), 1, s.shape()[1]));
  if (!is_bias) return s.self() + s.operand("other");
  UnbiasedConvolution call = found->second;
  call.inputs.push_back(f.reshape(term, s.shape()[1]));
  return f.op(call.type, call.inputs, s.dtype(), s.shape(), call.attributes);
}

}  // namespace

void add_products(Table& table) {
  for (const char* op : {"mm", "bmm", "mm.dtype", "bmm.dtype"}) table.add(op, matrix_product);
  table.add("add.Tensor", add);
  add_layer(table, "linear", "Gemm", linear);
  add_layer(table, "addmm", "Gemm", addmm);
  add_layer(table, "convolution", "Conv", [](const Step& s) {
    const bool is_transposed = s.arg<bool>("transposed");
    return is_transposed && !s.f.takes("ConvTranspose", s.dtype()) ? declined() : convolution(s, is_transposed);
  });
  for (const char* op : {"conv1d", "conv2d", "conv3d"})
    add_layer(table, op, "Conv", [](const Step& s) { return convolution(s, false); });
  for (const char* op : {"conv_transpose1d", "conv_transpose2d.input", "conv_transpose3d.input"})
    add_layer(table, op, "ConvTranspose", [](const Step& s) { return convolution(s, true); });
}

}  // namespace primref::onnx
