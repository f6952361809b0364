#pragma once

#include <primref/graph/value.h>

namespace primref {

struct Parameter {
  enum class Type : uint8_t {
    any,
    tensor,
    integer,
    real,
    boolean,
    scalar,
    text,
    dtype,
    layout,
    device,
    memory_format,
    graph,
  };

  std::string name;
  std::string spelling;  ///< As in the schema: "Tensor?[]".
  Type type = Type::any;
  bool is_list = false;
  bool is_optional = false;
  bool has_optional_items = false;
  bool is_keyword_only = false;
  bool is_written = false;
  /// The N of `int[N]`: a single integer stands for N equal ones.
  int64_t repeats = 0;
  std::optional<Value> default_value;
  /// The "a" of `Tensor(a)` or `Tensor(a!)`. Results with the same letter alias this argument.
  std::string alias_set;

  /// Makes a list of the single integer that stands for one.
  void spell_out(Value& arg) const {
    if (repeats > 0 && arg.size_if() != nullptr) arg = Value::List(repeats, arg);
  }
};

/// An overload's name and parameters, read from its schema.
struct Signature {
  Signature() = default;
  /// "index_add_(Tensor(a!) self, int dim, Tensor index, Tensor source, *, Scalar alpha=1) -> Tensor(a!)".
  /// An op outside ATen starts with its namespace: "mylib::swirl(Tensor x) -> Tensor".
  Signature(std::string_view schema);                                            // NOLINT(google-explicit-constructor)
  Signature(const char* schema) : Signature(std::string_view(schema)) {}         // NOLINT(google-explicit-constructor)
  Signature(const std::string& schema) : Signature(std::string_view(schema)) {}  // NOLINT(google-explicit-constructor)

  std::string name;      ///< "aten.index_add_.default"
  std::string base;      ///< "index_add_"
  std::string overload;  ///< Empty for the default one.
  std::vector<Parameter> parameters;
  std::string returns;
  /// For an in-place or `out=` op, the position of the one tensor that it writes and returns.
  std::optional<size_t> written;
  /// The positions of all arguments that it writes.
  std::vector<size_t> writes;
  std::string name_space = "aten";
  /// For each entry of `returns`, its alias set, or nothing.
  std::vector<std::string> result_alias_sets;

  bool returns_list() const { return returns.ends_with("[]"); }
  bool returns_view() const { return returns.starts_with("Tensor(a)"); }
  bool has_out() const { return written && parameters[*written].is_keyword_only; }
  std::optional<size_t> position_of(std::string_view parameter) const;
  /// The argument for a parameter, or None if this overload has no such parameter.
  const Value& argument(const Args& args, std::string_view parameter) const;
  /// The position of the parameter that names a dtype, if any.
  std::optional<size_t> dtype_position() const;
  /// The position of the dim or the dims that the op works along, if any.
  std::optional<size_t> dim_position() const { return position_of("dim"); }
  /// The position of the argument that a result aliases, if any.
  std::optional<size_t> aliased_by(size_t result) const;

  /// Lines up a call as Python makes it: keyword-only parameters by keyword only.
  Args bind(Args positional, Kwargs keywords) const;
  /// Adds the trailing defaults, and checks each argument's type.
  void complete(Args& args, bool numbers_as_tensors) const;
};

/// The schema.
std::string describe(const Signature& signature);

}  // namespace primref
