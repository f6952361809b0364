#pragma once

#include <primref/graph/signature.h>
#include <primref/graph/stage.h>

namespace primref {

/// One overload of an ATen op: all that primref knows about it.
struct Op {
  enum class Form : uint8_t {
    defined,     ///< Written by hand.
    composite,   ///< Written as a rule alone, from which the meta rule follows.
    functional,  ///< This and the next two are made from another op.
    in_place,
    out,
    unknown,  ///< Read from a file. Nothing is known but its name and its arguments' names.
  };

  Signature signature;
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

  const std::string& name() const { return signature.name; }
  bool is_known() const { return form != Form::unknown; }
  bool mutates() const { return signature.written.has_value(); }
  bool is_assert() const { return is_known() && signature.returns == "()"; }
  /// The functional twin of a mutating prim is a prim too.
  bool is_prim() const { return is_known() && (!rule || (form == Form::functional && twin->is_prim())); }
  /// The name under which a prim is counted and a target lists an op: "index_put" for every form of it.
  std::string_view family() const;
};

/// An op that a file uses and primref lacks. Names tell whether it mutates: "relu_", or an argument "out".
std::shared_ptr<const Op> unknown_op(std::string_view name, std::vector<Parameter> parameters, bool returns_list);

}  // namespace primref
