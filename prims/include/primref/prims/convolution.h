#pragma once

#include <primref/graph/builder.h>

namespace primref {

void define_convolution(Registry& ops);

/// A list with an entry for each of `count` spatial dims. A single entry stands for all.
Ints for_each_axis(std::string_view name, const Ints& given, int64_t count);

/// The layout in which PyTorch hands a tensor with one spatial dim to a kernel for two.
Tensor as_one_row(const Tensor& tensor);

/// The arguments of `convolution`, with an entry in each list for each spatial dim.
struct Convolution {
  explicit Convolution(const Call& call);

  int64_t axes() const { return input.rank() - 2; }
  Size out_channels() const { return transposed ? weight.size(1) * groups : weight.size(0); }

  Tensor input;
  Tensor weight;
  Tensor bias;
  Ints stride;
  Ints padding;
  Ints dilation;
  bool transposed;
  Ints output_padding;
  int64_t groups;
};

}  // namespace primref
