// An entry covers its reason and no more, since no backend is tested on what it covers.
// tests/conform/open_calls_test.cpp plants a fault just outside each.
#include "open_calls.h"

#include <llvm/ADT/StringExtras.h>
#include <primref/conform/subject.h>
#include <primref/meta/dims.h>
#include <primref/meta/layout.h>
#include <primref/refs/refs.h>

#include "calls.h"
#include "check/rounding.h"

namespace primref {
namespace {

DType widest(Category category) {
  return category == Category::complex    ? DType::complex128
         : category == Category::floating ? DType::float64
                                          : DType::int64;
}

/// A call, with its arguments by name.
class Drawn {
 public:
  explicit Drawn(const Invocation& call) : call(call), tensors(call.tensors()), args_(call.flattened()) {}

  const Tensor& first() const { return tensors.front(); }
  DType dtype() const { return call.dtype(); }
  bool is(std::string_view family) const { return call.family() == family; }
  bool is_refused() const { return !refusal_of(call).empty(); }

  /// None if the op has no such parameter.
  Value operator[](std::string_view name) const {
    const Signature& signature = call.definition()->signature;
    const auto position = signature.position_of(name);
    if (!position) return {};
    return *position < args_.size() ? args_[*position]
                                    : signature.parameters[*position].default_value.value_or(Value());
  }

  /// The tensors of the named parameters. A name that the op lacks is ignored.
  Tensors named(std::initializer_list<std::string_view> names) const {
    Tensors found;
    for (const std::string_view name : names)
      (*this)[name].for_each_tensor([&](const Tensor& each) { found.push_back(each); });
    return found;
  }

  /// Whether the argument is this number, or a list of nothing else.
  bool equals(std::string_view name, int64_t number) const {
    const Value value = (*this)[name];
    const auto is_number = [&](const Value& item) {
      return item.get_if<Scalar>() != nullptr && item.get<Scalar>().equals(number);
    };
    return value.get_if<Value::List>() != nullptr ? llvm::all_of(value.get<Value::List>(), is_number)
                                                  : is_number(value);
  }

  /// Whether `holds` is true of a number among the named arguments.
  bool has_number(std::initializer_list<std::string_view> names, bool (*holds)(double)) const {
    return llvm::any_of(names, [&](std::string_view name) {
      const Value value = (*this)[name];
      return value.get_if<Scalar>() != nullptr && holds(value.get<Scalar>().as<double>());
    });
  }

  /// Whether `holds` is true of any pair of elements that broadcasting the first two arguments brings together.
  template <class Wide>
  bool has_pair(llvm::function_ref<bool(Wide, Wide)> holds) const {
    const auto as_tensor = [](const Value& value) {
      const auto* number = value.get_if<Scalar>();
      return number != nullptr ? make_tensor(widest(number->category()), {}, *number) : value.tensor();
    };
    try {
      const Results both = eager_subject(reference_backend())(
          {.op = "aten.broadcast_tensors.default", .args = {Tensors{as_tensor(args_[0]), as_tensor(args_[1])}}});
      const std::vector<Wide> left = values_of<Wide>(both[0].tensor());
      const std::vector<Wide> right = values_of<Wide>(both[1].tensor());
      return llvm::any_of(llvm::zip(left, right), [&](const auto& pair) { return std::apply(holds, pair); });
    } catch (const Error&) {
      return false;  // The arguments do not broadcast, so the op refuses them too.
    }
  }

  const Invocation& call;
  const Tensors tensors;

 private:
  Args args_;
};

bool has_element(llvm::ArrayRef<Tensor> tensors, llvm::function_ref<bool(Complex, DType)> holds) {
  return llvm::any_of(tensors, [&](const Tensor& tensor) {
    return llvm::any_of(values_of<Complex>(tensor), [&](Complex value) { return holds(value, tensor.dtype()); });
  });
}

/// Half precision is computed in float32.
double largest_computed(DType dtype) { return largest_finite(is_exact(dtype) ? DType::float32 : accumulator(dtype)); }

bool is_infinite(Complex value, DType /*dtype*/) { return std::isinf(std::abs(value)); }
bool is_nan(Complex value, DType /*dtype*/) { return std::isnan(std::abs(value)); }
bool is_not_finite(Complex value, DType /*dtype*/) { return !std::isfinite(std::abs(value)); }
bool overflows_squared(Complex value, DType dtype) {
  return !is_exact(dtype) && std::norm(value) >= largest_computed(dtype);
}
bool is_nearly_largest(Complex value, DType dtype) {
  return std::isfinite(std::abs(value)) && std::abs(value) > largest_computed(dtype) / 32;
}
/// Whether the value is subnormal, or so small that a product with it is.
bool is_flushed(Complex value, DType dtype) {
  return dtype == DType::bfloat16 && value != 0.0 && std::abs(value) < 1e-30;
}
bool is_least_integer(Complex value, DType dtype) {
  return is_integer(dtype) && value.real() < 0 && value.real() == static_cast<double>(integer_range(dtype).low);
}
bool is_huge_integer(Complex value, DType dtype) {
  return is_integer(dtype) && std::abs(value) >= static_cast<double>(integer_range(dtype).high) / 2;
}

bool is_empty(const Tensor& tensor) { return same(tensor.numel(), 0); }
bool is_strided(const Tensor& tensor) { return !is_contiguous(tensor); }
bool has_no_dims(const Tensor& tensor) { return tensor.rank() == 0; }
bool has_unusual_strides(const Tensor& tensor) { return !same(tensor.strides(), contiguous_strides(tensor.shape())); }
bool has_unit_dim(const Tensor& tensor) {
  return llvm::any_of(tensor.shape(), [](const Size& size) { return same(size, 1); });
}
bool has_odd_unit_dim(const Tensor& tensor) { return has_unit_dim(tensor) && has_unusual_strides(tensor); }
/// A dim of size 1 lets strides that are not the usual ones pass for either format.
bool may_look_channels_last(const Tensor& tensor) {
  return (tensor.rank() == 4 || tensor.rank() == 5) && has_unusual_strides(tensor) &&
         (suggested_format(tensor) != MemoryFormat::contiguous_format || has_unit_dim(tensor));
}

bool has_empty_operand(const Drawn& d) { return llvm::any_of(d.tensors, is_empty); }
bool has_complex(const Drawn& d) {
  return llvm::any_of(d.tensors, [](const Tensor& tensor) { return is_complex(tensor.dtype()); });
}
bool has_two_dtypes(const Drawn& d) {
  return llvm::any_of(d.tensors, [&](const Tensor& tensor) { return tensor.dtype() != d.dtype(); });
}
bool has_flushed(const Drawn& d) { return has_element(d.tensors, is_flushed); }
bool is_unbatched_volume(const Drawn& d) {
  return d.first().rank() == 4 && llvm::any_of(d.tensors, may_look_channels_last);
}
bool is_single_and_unordered(const Drawn& d) {
  return has_no_dims(d.first()) && (d.dtype() == DType::boolean || has_complex(d));
}
bool has_result_of_one_column(const Drawn& d) {
  const auto shape = shape_of_result(d.call);
  return shape && shape->back() == 1;
}

struct Entry {
  /// Families of ops, between spaces. A `*` at either end of one stands for any text.
  llvm::StringRef families;
  bool (*covers)(const Drawn&);
};

/// The result depends on the kernel, or on the order of a loop.
constexpr Entry kOpenValues[] = {
    // Dividing the least integer by -1 traps. The divisor may first be cut to 32 bits.
    {"div divide floor_divide remainder fmod",
     [](const Drawn& d) {
       const bool is_true_division = (d.is("div") || d.is("divide")) && d["rounding_mode"].is_none();
       return !is_true_division && is_integer(d.dtype()) && d.has_pair<int64_t>([](int64_t a, int64_t b) {
         return (a == INT32_MIN || a == INT64_MIN) && static_cast<int32_t>(b) == -1;
       });
     }},
    // The vector loop gives NaN where the quotient overflows.
    {"remainder fmod",
     [](const Drawn& d) {
       const double limit = d.dtype() == DType::float64 && !has_two_dtypes(d) ? 1e300 : 1e38;
       return d.has_pair<double>(
           [&](double a, double b) { return std::isfinite(a) && b != 0 && std::abs(a / b) > limit; });
     }},
    // oneDNN overflows on the way, and flushes bfloat16.
    {"gelu",
     [](const Drawn& d) {
       return d.dtype() != DType::float64 &&
              (has_element(d.first(), is_infinite) || has_element(d.first(), is_nearly_largest) || has_flushed(d));
     }},
    // The vector loop asks whether an element is inside the bounds, and the scalar loop whether it is outside.
    {"hardtanh_backward hardshrink_backward softshrink_backward logit_backward",
     [](const Drawn& d) {
       return d.has_number({"min_val", "max_val", "lambd", "eps"}, [](double bound) { return std::isnan(bound); });
     }},
    // With a negative width, the vector loop changes sign at 0, and the scalar loop at the width.
    {"huber_loss_backward smooth_l1_loss_backward",
     [](const Drawn& d) {
       return d.has_number({"delta", "beta"}, [](double width) { return width < 0; });
     }},
    // A count in half precision stops growing, at a point that depends on the number of threads.
    {"histc",
     [](const Drawn& d) {
       return is_half(d.dtype()) && surely(d.first().numel() > (d.dtype() == DType::float16 ? 2048 : 256));
     }},
    // The width of the elements' own range overflows, by itself or times the bins, and a bin then comes from converting
    // NaN to an integer.
    {"histc",
     [](const Drawn& d) {
       const std::vector<double> values = values_of<double>(d.first());
       const auto number = [&](std::string_view name) { return d[name].get<Scalar>().as<Complex>().real(); };
       return is_floating(d.dtype()) && number("min") == number("max") && !values.empty() &&
              (std::ranges::max(values) - std::ranges::min(values)) * number("bins") > largest_finite(d.dtype());
     }},
    // A running mean over an infinity is NaN, unless the infinity is the last element.
    {"var_mean std_mean", [](const Drawn& d) { return has_element(d.first(), is_infinite); }},
    // The sum is rounded after each matrix of the batch.
    {"addbmm",
     [](const Drawn& d) {
       return is_half(d.dtype()) && d["batch1"].tensor().rank() > 0 && surely(d["batch1"].tensor().size(0) > 1);
     }},
    // Whether a partial product overflows before it meets a zero or a tiny factor depends on the order.
    {"prod",
     [](const Drawn& d) {
       const DType dtype = d["dtype"].is_none() ? d.dtype() : d["dtype"].get<DType>();
       double largest = 1;
       for (const Complex value : values_of<Complex>(d.first()))
         largest *= is_not_finite(value, dtype) ? 1 : std::max(std::abs(value), 1.0);
       return !is_exact(dtype) && largest > largest_finite(dtype) &&
              has_element(d.first(), [](Complex value, DType) { return std::abs(value) < 1; });
     }},
    {"adaptive_avg_pool1d adaptive_avg_pool2d _adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool3d",
     [](const Drawn& d) { return has_element(d.first(), is_nearly_largest); }},
    // oneDNN flushes bfloat16, and the other kernels don't.
    {"mm bmm mv matmul linalg_matmul addmm baddbmm addmv convolution conv1d conv2d conv3d conv_transpose*",
     has_flushed},
    // BLAS may scale a factor, where others scale the product.
    {"addmm baddbmm addmv",
     [](const Drawn& d) {
       return !(d.equals("alpha", 1) && d.equals("beta", 1)) && has_element(d.tensors, is_nearly_largest);
     }},
    // With an alpha of 0, BLAS reads neither factor. Whether it runs depends on the sizes and the strides.
    {"addmm baddbmm addmv",
     [](const Drawn& d) {
       return (!d.is("addmm") || is_half(d.dtype())) && d.equals("alpha", 0) &&
              has_element(d.named({"mat1", "mat2", "batch1", "batch2", "mat", "vec"}), is_not_finite);
     }},
    // A contiguous input is flattened for one fused product, which rounds once and takes no vector as its weight.
    {"linear",
     [](const Drawn& d) {
       return !d["bias"].is_none() && d.first().rank() != 2 &&
              (d["weight"].tensor().rank() == 1 ||
               (is_half(d.dtype()) && llvm::any_of(d.named({"input", "bias"}), is_strided)));
     }},
    // Kernels multiply the padding by the weight, or skip it.
    {"convolution conv1d conv2d conv3d conv_transpose*",
     [](const Drawn& d) {
       const bool is_transposed = !d["output_padding"].is_none() && !d.equals("transposed", 0);
       return (is_transposed || !d.equals("padding", 0)) && has_element(d.named({"weight"}), is_not_finite);
     }},
    // Some kernels fold the weight into the scale, and the mean into the bias.
    {"*batch_norm _batch_norm_* _native_batch_norm_* instance_norm *group_norm *layer_norm",
     [](const Drawn& d) {
       return has_element(d.first(), is_infinite) ||
              has_element(llvm::ArrayRef<Tensor>(d.tensors).drop_front(), overflows_squared);
     }},
    // Where the scores overflow, the fused kernel gives 0 and the plain kernel NaN. Minus infinity in a mask is no
    // overflow.
    {"scaled_dot_product_attention",
     [](const Drawn& d) {
       const auto is_wild = [](Complex value, DType dtype) {
         return is_nan(value, dtype) || overflows_squared(value, dtype);
       };
       return has_element(d.named({"query", "key", "value"}), is_wild) ||
              has_element(d.named({"attn_mask"}),
                          [&](Complex value, DType dtype) { return !(value.real() < 0) && is_wild(value, dtype); });
     }},
    // Complex `log1p` gives NaN for a subnormal number, which is the exponential of such a gap.
    {"logaddexp",
     [](const Drawn& d) {
       return has_complex(d) && d.has_pair<Complex>([](Complex a, Complex b) {
         const double gap = std::abs(a.real() - b.real());
         return (gap > 80 && gap < 110) || (gap > 700 && gap < 750);
       });
     }},
    // A hash table or a sort decides which of the equal values with other bits is kept.
    {"_unique _unique2 unique_dim",
     [](const Drawn& d) {
       const auto has_zero = [&](bool is_negative) {
         return has_element(d.first(), [&](Complex value, DType) {
           return value == 0.0 && std::signbit(value.real()) == is_negative;
         });
       };
       return has_element(d.first(), is_nan) || (has_zero(true) && has_zero(false));
     }},
    // PyTorch sorts here with a comparison that does not order NaN.
    {"mode", [](const Drawn& d) { return has_element(d.first(), is_nan); }},
    // Intermediate values overflow.
    {"gcd", [](const Drawn& d) { return has_element(d.tensors, is_least_integer); }},
    {"lcm polygamma special_polygamma", [](const Drawn& d) { return has_element(d.tensors, is_huge_integer); }},
    {"special_zeta",
     [](const Drawn& d) {
       return has_element(d.tensors, overflows_squared) || has_element(d.tensors, is_huge_integer);
     }},
    {"tensor_split",
     [](const Drawn& d) { return has_element(d.named({"tensor_indices_or_sections"}), is_huge_integer); }},
    // PyTorch rounds the phase of a wave to the dtype, which leaves few digits far from 0.
    {"special_bessel_j0 special_bessel_j1 special_bessel_y0 special_bessel_y1 special_airy_ai",
     [](const Drawn& d) {
       return has_element(d.first(), [&](Complex value, DType dtype) {
         const double size = d.is("special_airy_ai") ? -value.real() : std::abs(value);
         return std::isfinite(size) && size > (dtype == DType::float64 ? 1e5 : 100);
       });
     }},
    // The loss of an empty batch is left unset.
    {"multi_margin_loss multilabel_margin_loss*", has_empty_operand},
    // For a label that repeats, PyTorch adds the same term once for each repeat and each other class, and the errors
    // add up.
    {"multilabel_margin_loss_backward",
     [](const Drawn& d) {
       const std::vector<int64_t> labels = values_of<int64_t>(d["target"].tensor());
       return llvm::any_of(labels, [&](const int64_t& label) {
         return label >= 0 && labels.data() + labels.size() - &label >= 8 && std::count(&label, &label + 8, label) == 8;
       });
     }},
    // PyTorch rounds every product of the series to half precision.
    {"matrix_exp linalg_matrix_exp", [](const Drawn& d) { return is_half(d.dtype()); }},
    // With a real `dtype`, PyTorch takes the magnitudes of complex numbers on one path and their real parts on another.
    {"_foreach_norm linalg__powsum _foreach_powsum",
     [](const Drawn& d) { return has_complex(d) && !d["dtype"].is_none() && !is_complex(d["dtype"].get<DType>()); }},
    // A bool whose byte is neither 0 nor 1 has no meaning.
    {"view view_copy",
     [](const Drawn& d) {
       return !d["dtype"].is_none() && d["dtype"].get<DType>() == DType::boolean && d.dtype() != DType::boolean;
     }},
    // PyTorch leaves the prefixes unset beyond each sample's own lengths.
    {"_ctc_loss",
     [](const Drawn& d) {
       const auto differs = [&](std::string_view name, std::optional<int64_t> wanted) {
         Ints lengths = d[name].get_if<Tensor>() != nullptr ? Ints() : unpack<Ints>(d[name]);
         for (const Tensor& tensor : d.named({name})) llvm::append_range(lengths, values_of<int64_t>(tensor));
         return llvm::any_of(lengths, [&](int64_t length) { return length != wanted.value_or(lengths.front()); });
       };
       return differs("input_lengths", d.first().size(0).value()) || differs("target_lengths", std::nullopt);
     }},
    // PyTorch runs `_fused_rms_norm_backward` only on a GPU, and the RNN ops pass on a workspace in oneDNN's own
    // format.
    {"_fused_rms_norm_backward mkldnn_rnn_layer*", [](const Drawn&) { return true; }},
};

/// PyTorch misreads a layout, and so refuses the call or gives other values than for a contiguous copy.
constexpr Entry kMisreadLayouts[] = {
    // oneDNN writes nothing to an `out` with gaps, and `matmul` folds a batch as if there were none.
    {"gelu", [](const Drawn& d) { return is_contiguous(d.first()) && llvm::any_of(d.named({"out"}), is_strided); }},
    {"matmul",
     [](const Drawn& d) { return llvm::any_of(d.named({"out"}), [](const Tensor& out) { return is_strided(out); }); }},
    // PyTorch reads each group's part of such a weight as if the part were contiguous.
    {"convolution conv2d conv_transpose2d convolution_backward",
     [](const Drawn& d) {
       const Tensor weight = d["weight"].tensor();
       return !d.equals("groups", 1) && weight.rank() == 4 && has_unit_dim(weight) && is_strided(weight) &&
              same(weight.stride(1), 1);
     }},
    // The statistics are read as if they were contiguous.
    {"*norm_backward",
     [](const Drawn& d) {
       return llvm::any_of(
           d.named({"mean", "rstd", "weight", "running_mean", "running_var", "save_mean", "save_var", "save_invstd"}),
           is_strided);
     }},
    {"*batch_norm_backward",
     [](const Drawn& d) {
       return llvm::any_of(d.named({"input", "grad_out"}), has_odd_unit_dim);
     }},
    // Without a batch, a volume is taken for 2-D images with channels last.
    {"max_pool3d max_pool3d_with_indices *pool3d_backward max_pool3d_with_indices_backward", is_unbatched_volume},
    // With channels last, positions are kept in as many bits as values, and a window of the least value has none.
    {"max_pool3d max_pool3d_with_indices",
     [](const Drawn& d) {
       const auto is_least = [](Complex value, DType dtype) {
         return value.real() == (is_integer(dtype) ? static_cast<double>(integer_range(dtype).low) : -INFINITY);
       };
       const int64_t bits = 8 * std::min<int64_t>(size_of(d.dtype()), 4);
       return may_look_channels_last(d.first()) &&
              (has_element(d.first(), is_least) || surely(d.first().numel() >= INT64_C(1) << (bits - 1)));
     }},
    // For a result of a single column, the kernel for antialiasing and for bytes gives each row the first one's value.
    {"*_aa", has_result_of_one_column},
    {"upsample_bilinear2d upsample_bicubic2d upsample_linear1d upsample_trilinear3d",
     [](const Drawn& d) { return d.dtype() == DType::uint8 && has_result_of_one_column(d); }},
    // PyTorch also misreads bytes in a single column whose stride is not 1.
    {"*_aa upsample_bilinear2d upsample_bicubic2d",
     [](const Drawn& d) { return d.dtype() == DType::uint8 && has_odd_unit_dim(d.first()); }},
    // These operands are read or written as if they were contiguous, or are viewed in a way that needs it.
    {"kron",
     [](const Drawn& d) {
       return llvm::any_of(d.tensors, [](const Tensor& each) { return each.rank() > 1 && has_unusual_strides(each); });
     }},
    {"_weight_norm_interface _weight_norm_interface_backward _masked_softmax _pdist_forward",
     [](const Drawn& d) { return llvm::any_of(d.tensors, is_strided); }},
    {"nll_loss2d_backward",
     [](const Drawn& d) {
       return llvm::any_of(d.named({"self", "target"}), is_strided);
     }},
    {"segment_reduce",
     [](const Drawn& d) {
       return llvm::any_of(d.named({"lengths", "offsets"}), is_strided) || llvm::any_of(d.tensors, has_odd_unit_dim);
     }},
    {"pixel_shuffle pixel_unshuffle",
     [](const Drawn& d) { return d.first().rank() == 5 && has_odd_unit_dim(d.first()); }},
    {"rrelu_with_noise rrelu_with_noise_functional",
     [](const Drawn& d) { return llvm::any_of(d.named({"noise"}), is_strided); }},
    {"isin",
     [](const Drawn& d) {
       return llvm::any_of(d.named({"test_elements"}),
                           [](const Tensor& each) { return each.rank() > 1 && is_strided(each); });
     }},
    {"matrix_exp linalg_matrix_exp", [](const Drawn& d) { return d.first().rank() > 3 && is_strided(d.first()); }},
    // To wrap, PyTorch steps through memory as if the matrix were contiguous.
    {"fill_diagonal",
     [](const Drawn& d) {
       return has_unusual_strides(d.first()) && d.equals("wrap", 1) && d.first().rank() == 2 &&
              surely(d.first().size(0) > 2 * d.first().size(1) + 1);
     }},
    // Along a dim with a stride of 0, PyTorch reads the elements that follow in memory.
    {"median nanmedian",
     [](const Drawn& d) {
       return !d["dim"].is_none() && !has_no_dims(d.first()) &&
              same(d.first().stride(place_of(unpack<int64_t>(d["dim"]), sizes_of(d.first()))), 0);
     }},
    // PyTorch writes to a copy of `out` if it stacks a single tensor along a last dim with an unusual stride.
    {"stack",
     [](const Drawn& d) {
       const Tensors out = d.named({"out"});
       return !out.empty() && d.tensors.size() == 2 && !has_no_dims(out[0]) && same(out[0].shape().back(), 1) &&
              !same(out[0].strides().back(), 1);
     }},
    // With weights for a single observation, PyTorch zeroes the input.
    {"cov",
     [](const Drawn& d) {
       return llvm::any_of(d.named({"fweights", "aweights"}), [](const Tensor& each) { return same(each.numel(), 1); });
     }},
};

/// PyTorch makes a check on some paths only, or ends the process, so that primref differs on whether the call is valid.
constexpr Entry kOpenRefusals[] = {
    // bfloat16 and a complex operand promote to an experimental dtype, which a few of PyTorch's kernels take.
    {"*",
     [](const Drawn& d) {
       const auto is_complex_number = [](const Value& arg) {
         return arg.get_if<Scalar>() != nullptr && arg.get<Scalar>().category() == Category::complex;
       };
       return llvm::any_of(d.tensors, [](const Tensor& tensor) { return tensor.dtype() == DType::bfloat16; }) &&
              (has_complex(d) || llvm::any_of(d.call.flattened(), is_complex_number)) && d.is_refused();
     }},
    // With an empty operand, these ops skip their checks.
    {"geometric normal exponential cauchy uniform log_normal _unsafe_masked_index* einsum tensordot",
     [](const Drawn& d) { return has_empty_operand(d) && d.is_refused(); }},
    // These check the dtype on some paths only.
    {"linalg_lu linalg_lu_factor linalg_lu_factor_ex randn_like normal_functional bernoulli inner trapz trapezoid nms "
     "linalg__powsum _foreach_powsum",
     [](const Drawn& d) { return has_empty_operand(d) && d.dtype() != DType::float32 && d.dtype() != DType::float64; }},
    // PyTorch makes a real result, and then refuses the result's dtype.
    {"norm", [](const Drawn& d) { return has_complex(d) && !d["dtype"].is_none(); }},
    // An empty input goes by a path of its own, which reads the first weight and skips the checks.
    {"batch_norm instance_norm", [](const Drawn& d) { return is_empty(d.first()); }},
    // With an empty operand, these ops divide by zero or give the shape of self.
    {"_weight_norm norm_except_dim _masked_softmax", has_empty_operand},
    {"addmv", [](const Drawn& d) { return is_empty(d["mat"].tensor()); }},
    // Unlike other in-place ops, these write to an expanded tensor.
    {"addmm baddbmm addmv", [](const Drawn& d) { return d.call.written() && is_expanded(d.call.written()); }},
    // Statistics in float32 beside a half-precision input are taken only with a weight.
    {"instance_norm *norm_backward", [](const Drawn& d) { return d["weight"].is_none() && has_two_dtypes(d); }},
    // These happen to compute with a dtype that they are not meant for.
    {"*_window affine_grid_generator _pdist_forward", [](const Drawn& d) { return !is_floating(d.dtype()); }},
    {"*_aa",
     [](const Drawn& d) { return d.dtype() != DType::uint8 && (!is_floating(d.dtype()) || is_half(d.dtype())); }},
    {"kthvalue mode", is_single_and_unordered},
    // PyTorch fails an internal assert, unless there is nothing to read.
    {"index index_put _unsafe_index_put _index_put_impl",
     [](const Drawn& d) {
       return llvm::any_of(d.named({"indices"}),
                           [](const Tensor& index) { return has_no_dims(index) && is_mask(index.dtype()); });
     }},
    // The forms that return copies do not check their lists, and may crash.
    {"_foreach_copy",
     [](const Drawn& d) {
       const size_t length = d.named({"self"}).size();
       return !d.call.definition()->signature.base.ends_with('_') && (length == 0 || length != d.named({"src"}).size());
     }},
    // Each of the rest skips a check that its public op, or its form without `out`, makes.
    {"zeros ones full max min",
     [](const Drawn& d) {
       return d.call.definition()->form == Op::Form::composite && d.call.definition()->signature.has_out() &&
              d.is_refused();
     }},
    {"set", has_two_dtypes},
    {"multi_margin_loss", [](const Drawn& d) { return llvm::any_of(d.named({"weight"}), has_no_dims); }},
    {"_local_scalar_dense", [](const Drawn& d) { return !same(d.first().numel(), 1); }},
    {"fft_rfftfreq", [](const Drawn& d) { return unpack<int64_t>(d["n"]) < 0; }},
    {"_chunk_cat", [](const Drawn& d) { return llvm::any_of(d.tensors, has_no_dims); }},
    {"pad_sequence",
     [](const Drawn& d) {
       return llvm::any_of(d.tensors, [&](const Tensor& each) {
         return each.rank() != d.first().rank() ||
                !same(without_dim(each.shape(), 0), without_dim(d.first().shape(), 0));
       });
     }},
};

/// The kernel that runs chooses the layout.
constexpr Entry kOpenLayouts[] = {
    {"convolution conv1d conv2d conv3d conv_transpose*",
     [](const Drawn& d) {
       return (is_complex(d.dtype()) && has_unusual_strides(d.first())) ||
              (d["weight"].tensor().rank() == 5 && llvm::any_of(d.tensors, may_look_channels_last));
     }},
    {"convolution conv1d conv_transpose1d",
     [](const Drawn& d) { return d["weight"].tensor().rank() == 3 && llvm::any_of(d.tensors, has_odd_unit_dim); }},
    {"convolution_backward", [](const Drawn& d) { return llvm::any_of(d.tensors, has_unusual_strides); }},
    {"pixel_shuffle pixel_unshuffle",
     [](const Drawn& d) { return d.first().rank() == 5 && may_look_channels_last(d.first()); }},
    {"_unsafe_masked_index", [](const Drawn& d) { return is_empty(d.first()); }},
    {"reflection_pad3d replication_pad3d", is_unbatched_volume},
    {"pad", [](const Drawn& d) { return d["pad"].get<Value::List>().size() == 6 && is_unbatched_volume(d); }},
};

bool fits(llvm::StringRef pattern, std::string_view family) {
  if (pattern.consume_front("*")) return family.ends_with(pattern);
  return pattern.consume_back("*") ? family.starts_with(pattern) : family == std::string_view(pattern);
}

/// The entries of some tables, looked up by an op's family.
class Index {
 public:
  Index(std::initializer_list<llvm::ArrayRef<Entry>> tables) {
    for (const Op& op : builtin_ops().all()) {
      const auto [place, is_new] = entries_.try_emplace(op.family());
      for (const llvm::ArrayRef<Entry> table : is_new ? tables : decltype(tables)()) {
        for (const Entry& entry : table) {
          if (llvm::any_of(llvm::split(entry.families, ' '),
                           [&](llvm::StringRef each) { return fits(each, op.family()); }))
            place->second.push_back(&entry);
        }
      }
    }
  }

  bool covers(const Invocation& call) const {
    if (call.definition() == nullptr) return false;
    const Drawn drawn(call);
    return llvm::any_of(entries_.find(call.definition()->family())->second,
                        [&](const Entry* entry) { return entry->covers(drawn); });
  }

 private:
  llvm::StringMap<llvm::SmallVector<const Entry*, 2>> entries_;
};

}  // namespace

bool has_open_result(const Invocation& call) {
  static const Index index{kOpenRefusals, kMisreadLayouts, kOpenValues};
  return index.covers(call);
}

bool has_open_layout(const Invocation& call) {
  static const Index index{kOpenLayouts};
  return index.covers(call);
}

}  // namespace primref
