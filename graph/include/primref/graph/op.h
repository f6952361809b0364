#pragma once

#include <primref/graph/signature.h>
#include <primref/graph/stage.h>
#include <primref/graph/value_range.h>

namespace primref {

/// How the elements of an op's results come from those of its operands.
enum class OpKind : uint8_t {
  other,
  elementwise,  ///< Each from the operands' elements at the same position, after broadcasting.
  reduction,    ///< Each from all elements along some dims.
  view,         ///< They are the operand's, under another layout. A few such ops copy where no view would do.
  move,         ///< Each is an element of an operand, picked by indices or by position.
  copy,         ///< They are those of the last tensor argument, broadcast and converted.
};
std::string_view describe(OpKind kind);

/// What an op's results may alias besides what its schema says.
enum class Aliasing : uint8_t {
  as_schema,
  view,         ///< They may be views of the first tensor argument, or of the first list of tensors.
  same_handle,  ///< Where there is nothing to do, PyTorch returns the first argument itself.
};

/// How far a backend's floating result may be from the reference's. Moves and copies need none.
struct ErrorBound {
  /// In units in the last place of the result.
  double ulps = 4;
  /// For complex operands. By default it is four times `ulps`, and at least 4.
  std::optional<double> complex_ulps;
  /// For an op that adds: how many terms meet in an element. Its bound is then that of a sum in any order.
  int64_t (*terms)(const Call&) = nullptr;
  /// How often an element is rounded, if more than once.
  int64_t (*roundings)(const Call&) = nullptr;
  /// The largest intermediate value, if that can be larger than the result.
  double (*magnitude)(const Call&) = nullptr;
  /// A result that overflows need not do so in a backend that fuses the op with the next.
  bool may_be_fused = false;
  /// Even the sign of a zero must be right.
  bool is_bit_exact = false;
};

/// A write through a view. The view's inverse turns it into a new value of the tensor that was viewed.
struct ViewWrite {
  Builder& builder;
  /// The view's arguments. The first is the viewed tensor before the write.
  const Args& args;
  /// What the view holds after the write.
  const Tensor& value;
  /// For indices that the inverse makes. It must keep them in range.
  DType index_dtype;
};

/// A sub-graph among an op's arguments, and where its inputs come from.
struct Region {
  enum class Binding : uint8_t {
    same,     ///< The region sees the operand itself.
    carried,  ///< It sees the operand on its first run, and one of its own outputs on each later run.
    sliced,   ///< It sees one position of the operand's first dim on each run.
  };
  /// A list among the op's arguments. Each of its items gives the region one input.
  struct Operands {
    std::string_view parameter;
    Binding binding = Binding::same;
  };

  std::string_view parameter;
  std::vector<Operands> inputs;
  /// Its one output says whether to go on.
  bool is_predicate = false;
};

/// What a comparison gives for an element that is below its other operand, and for an element above it.
struct Comparison {
  bool if_below;
  bool if_above;
};

/// One overload of an op: all that primref knows about it.
struct Op {
  enum class Form : uint8_t {
    defined,     ///< Written by hand.
    composite,   ///< Written as a rule alone, from which the meta rule follows.
    functional,  ///< This and the next two are made from another op.
    in_place,
    out,
    unknown,  ///< Read from a file. primref has at most its schema.
  };

  /// Also says which arguments the op writes, and which its results alias.
  Signature signature;
  /// For an unknown op: if primref has its definition but cannot use it for this call, why not.
  std::string doc;
  IndexArgument indices;
  /// Whether a number may stand where the schema says Tensor, as in `add.Tensor(x, 2)`.
  bool takes_numbers = false;
  /// The checks, then the results. An op that writes to an argument returns nothing, and that argument is its result.
  Stage meta;
  /// A prim's plain loop, which fills the results. A view needs none.
  Stage loop;
  /// A ref's meaning in terms of other ops. It reads no data, and leaves the checks and the layout to `meta`.
  Stage rule;

  Form form = Form::defined;
  /// For an op that writes, its functional form; for a functional form, the in-place op that it was made from.
  const Op* twin = nullptr;

  /// An op whose schema returns a view needn't say so.
  OpKind kind = OpKind::other;
  /// The argument that chooses among the others, as in `where`, and so is no value itself.
  std::string_view condition;
  /// The range of an integer result. Views, moves and copies need no rule.
  RangeRule range = nullptr;
  /// Its last result holds positions in its first argument, as int64 whatever the arguments.
  bool gives_positions = false;
  /// Its results may hold anything, as those of `empty` do.
  bool leaves_values_unset = false;
  ErrorBound error;
  /// For a prim that is a view. Without one, a write through the view is made by address.
  Tensor (*inverse)(const ViewWrite&) = nullptr;
  /// For `slice_copy` and `slice_scatter`, `slice`.
  const Op* copies_view = nullptr;
  const Op* writes_through_view = nullptr;
  std::vector<Region> regions;

  Aliasing aliasing = Aliasing::as_schema;
  /// For an op that copies its first argument only if the layout allows no view: whether it does allow one. Nothing if
  /// the layout has no say in this call.
  std::optional<Condition> (*is_view_if)(const Args&, const Tensor& result) = nullptr;
  /// Arguments that it writes although ATen's schema doesn't say so.
  std::vector<std::string_view> also_writes;
  /// Whether a call makes its writes. Null if every call does.
  bool (*writes_if)(const Args&) = nullptr;
  /// Whether a call draws random numbers. Null if none does.
  bool (*is_random)(const Args&) = nullptr;
  /// It depends on where its first argument lies in its storage, and not only on that tensor's elements.
  bool uses_addresses = false;
  /// It gives the handle that is its first argument another layout, as `t_` does, and writes no element.
  bool reshapes_handle = false;
  /// It refuses unless its first argument, a condition on sizes, holds. Later nodes may count on that.
  bool asserts_sizes = false;
  /// For an unknown op, the schema that its facts come from, with its tags. Without one, passes assume the worst.
  std::string schema;
  /// A second operand of one element keeps float32's precision beside a half-precision tensor.
  bool widens_numbers = false;

  std::optional<Comparison> comparison;
  /// The prim that gives the same results for bools, if another does.
  std::string_view on_bools;
  /// Each element of its result is a sum or a difference of the operands' elements, so it treats the two parts of a
  /// complex number separately.
  bool is_additive = false;
  /// It works along the one dim that its `dim` argument names, and treats all positions of the other dims alike.
  bool works_along_dim = false;
  /// It takes an index for each element, as `gather` does, and not for each slice.
  bool indexes_elements = false;
  /// It reads its operand's bytes as another dtype, as a view or as the copy of one.
  bool reinterprets = false;
  /// It may give a view that is conjugated or negated as it is read.
  bool gives_lazy_view = false;
  /// Some result depends on the operands' strides, because PyTorch picks a kernel by them.
  bool depends_on_strides = false;
  /// Computing it in a wider float and then rounding gives other values, as for `nextafter`.
  bool depends_on_precision = false;
  /// For `mm.dtype`, which names the dtype of its result, `mm`.
  const Op* plain_product = nullptr;

  const std::string& name() const { return signature.name; }
  bool is_known() const { return form != Form::unknown; }
  /// Whether it is an in-place or an `out=` op. `effects_of` tells every write of a node.
  bool mutates() const { return signature.written.has_value(); }
  bool is_assert() const { return is_known() && signature.returns == "()" && signature.writes.empty(); }
  /// The functional twin of a mutating prim is a prim too.
  bool is_prim() const { return is_known() && (!rule || (form == Form::functional && twin->is_prim())); }
  bool is_loop() const { return !regions.empty() && regions.front().is_predicate; }
  /// `slice` for `slice_copy`. Any op that is not the copy of a view gives itself.
  const Op& uncopied() const { return copies_view != nullptr ? *copies_view : *this; }
  /// Whether it takes a list of indices, as `index` and `index_put` do.
  bool takes_index_list() const;
  /// The name under which a prim is counted and a target lists an op: "index_put" for every form of it.
  std::string_view family() const;

  /// The hand-written op that this form was made from, or itself.
  const Op& definition() const;
  bool is_form_of(const Op& other) const { return &definition() == &other.definition(); }
  /// Whether an argument holds indices, masks or the offsets of bags.
  bool holds_indices(size_t position) const;
  /// Whether an argument is data, and not an index, a condition, a dim or a size.
  bool holds_values(size_t position) const;
  /// For a copy, the position of the argument that it copies.
  size_t copied_argument() const;
};

/// An op that a file uses and primref lacks, with the parameters that the file's call gives. Its facts come from
/// `schema`, or else from PyTorch's own schema of that name if there is one.
std::shared_ptr<const Op> unknown_op(std::string_view name, std::vector<Parameter> parameters, bool returns_list,
                                     std::string_view schema = "");

}  // namespace primref
