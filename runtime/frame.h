// The values of one run of a graph, and how the caller's arguments become them.
#pragma once

#include <primref/runtime/eager_builder.h>
#include <primref/runtime/executor.h>

#include "schedule.h"

namespace primref {

/// The tensor with only the first position of each dim that `layout` repeats.
Tensor first_of_repeats(const Tensor& tensor, const Tensor& layout);

class Frame {
 public:
  /// Checks each argument against its input, and copies an argument whose layout differs from the declared layout. A
  /// region starts with the symbols of the `outer` frame.
  Frame(const Graph& graph, llvm::ArrayRef<Value> arguments, const Schedule& schedule, EagerBuilder& builder,
        const Frame* outer);

  Value resolve(const Value& value) const;
  int64_t evaluate(const Size& size) const { return (size.is_concrete() ? size : *resolve(size).size_if()).value(); }
  /// Makes `actual` the value of `declared`, which gives new symbols their values.
  void bind(const Value& declared, const Value& actual);
  const Tensor& at(const Tensor& declared) const { return tensors_.find(declared.id())->second; }
  bool has(const Tensor& declared) const { return tensors_.count(declared.id()) != 0; }
  const SizeMap& symbols() const { return symbols_; }
  void free(const void* id) { tensors_.erase(id); }

  /// At a size of 1, an op may choose another layout for its result than it does at large sizes.
  void require_declared_strides(const Tensor& declared) const;

  /// The memory that the graph knows as an input, even once the input has been freed.
  const Tensor& memory_of(const Tensor& input) const;
  /// Copies written inputs back into arguments that had another layout.
  void write_back();
  /// Maps a result back to the caller's memory: the argument itself if `result` is a whole input, and a view of the
  /// argument if `result` is part of an input.
  Value as_argument(const Value& result) const;

 private:
  struct Binding {
    const Input* input;
    Tensor given;
    Tensor working;
  };

  void bind_sizes(const Graph& graph, llvm::ArrayRef<Value> arguments);
  void refuse_overlap(const Binding& target) const;
  void refuse_other_layout(const Binding& binding) const;
  void place(llvm::ArrayRef<Binding*> on_one_storage);
  Tensor evaluated_layout(const Tensor& declared, std::shared_ptr<Storage> storage) const;

  const Schedule& schedule_;
  EagerBuilder& builder_;
  llvm::SmallDenseMap<const void*, Tensor, 16> tensors_;
  SizeMap symbols_;
  llvm::SmallVector<Binding, 8> inputs_;
};

}  // namespace primref
