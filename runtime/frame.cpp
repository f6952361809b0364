#include "frame.h"

#include <llvm/ADT/MapVector.h>
#include <primref/core/elements.h>
#include <primref/core/large_unsigned.h>
#include <primref/core/size_solver.h>
#include <primref/prims/prims.h>

#include "input_views.h"

namespace primref {
namespace {

/// An integer may also come as a tensor of one element, since that is all that a tensor file can hold.
Value as_number(const Value& given, Backend& backend) {
  const auto* tensor = given.get_if<Tensor>();
  if (tensor == nullptr || !same(tensor->numel(), 1)) return given;
  return only_number(backend.to_host(*tensor));
}

/// The ids of the tensors whose bytes reach into the range of another's. Only those can overlap.
llvm::DenseSet<const void*> with_neighbours(llvm::ArrayRef<Value> arguments) {
  Tensors sorted;
  for (const Value& argument : arguments) {
    argument.for_each_tensor([&](const Tensor& tensor) {
      if (!same(tensor.numel(), 0)) sorted.push_back(tensor);
    });
  }
  const auto start = [](const Tensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.data()); };
  std::ranges::sort(sorted, {}, start);
  llvm::DenseSet<const void*> found;
  uintptr_t reach = 0;
  for (size_t i = 0; i < sorted.size(); ++i) {
    if (start(sorted[i]) < reach) {
      found.insert(sorted[i - 1].id());
      found.insert(sorted[i].id());
    }
    reach = std::max<uintptr_t>(reach, start(sorted[i]) + sorted[i].span().value() * size_of(sorted[i].dtype()));
  }
  return found;
}

}  // namespace

Tensor first_of_repeats(const Tensor& tensor, const Tensor& layout) {
  return tensor.view(unrepeated_shape(layout), tensor.strides(), tensor.offset());
}

Frame::Frame(const Graph& graph, llvm::ArrayRef<Value> arguments, const Schedule& schedule, EagerBuilder& builder,
             const Frame* outer)
    : schedule_(schedule), builder_(builder) {
  if (outer != nullptr) symbols_ = outer->symbols_;
  bind_sizes(graph, arguments);
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (graph.inputs[i].value.get_if<Tensor>() != nullptr) inputs_.push_back({&graph.inputs[i], arguments[i].tensor()});
  }
  llvm::SmallMapVector<const Storage*, llvm::SmallVector<Binding*, 1>, 8> groups;
  // To compare each written input with every other is quicker than sorting, as long as they are few.
  constexpr size_t kFewWritten = 32;
  const auto is_written = [&](const Binding& binding) {
    return schedule.written.contains(binding.input->value.tensor().storage().get());
  };
  const bool sorts =
      schedule.written.size() > kFewWritten && llvm::count_if(inputs_, is_written) > int64_t{kFewWritten};
  const auto crowded = with_neighbours(sorts ? arguments : llvm::ArrayRef<Value>());
  for (Binding& binding : inputs_) {
    const Storage* storage = binding.input->value.tensor().storage().get();
    const bool is_safe = sorts && !crowded.contains(binding.given.id()) && !binding.given.storage()->read_only;
    if (!is_safe && is_written(binding)) refuse_overlap(binding);
    groups[storage].push_back(&binding);
  }
  for (const auto& group : groups) place(group.second);
}

void Frame::refuse_overlap(const Binding& target) const {
  if (target.given.storage()->read_only)
    fail(ErrorKind::value, "the graph writes to '{}', which is read-only", target.input->name);
  for (const Binding& other : inputs_) {
    const bool is_declared = other.input->value.tensor().shares_storage(target.input->value.tensor());
    if (is_declared || !may_overlap(target.given, other.given)) continue;
    fail("the graph writes to '{}', which shares memory with '{}'; declare their storage, or pass a clone",
         target.input->name, other.input->name);
  }
}

void Frame::bind_sizes(const Graph& graph, llvm::ArrayRef<Value> arguments) {
  llvm::SmallVector<SizeEquation, 8> equations;
  // The input of each equation that must hold. Those come first, and the equations of strides and offsets follow.
  llvm::SmallVector<size_t, 8> owners;
  const auto refuse = [&](size_t i, std::string_view more = "") {
    fail(ErrorKind::value, "the input '{}' must be {}{}, but is {}", graph.inputs[i].name, graph.inputs[i].value, more,
         arguments[i]);
  };
  const auto equate = [&](size_t i, const Size& declared, const Size& actual) {
    if (same(declared, actual)) return;
    equations.push_back({graph.inputs[i].name, declared, actual.value()});
    owners.push_back(i);
  };
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Value& input = graph.inputs[i].value;
    if (const auto* declared = input.get_if<Tensor>()) {
      const auto* given = arguments[i].get_if<Tensor>();
      if (given == nullptr || given->dtype() != declared->dtype() || given->rank() != declared->rank()) refuse(i);
      for (int64_t dim = 0; dim < given->rank(); ++dim) equate(i, declared->shape()[dim], given->shape()[dim]);
    } else if (const Value given = as_number(arguments[i], builder_.backend()); input.size_if() && given.size_if()) {
      equate(i, *input.size_if(), *given.size_if());
    } else if (describe(given) != describe(input)) {
      refuse(i);
    }
  }
  // A symbol that occurs only in a stride or an offset takes its value from the argument. Strides are bound first,
  // because an export may give one symbol to a stride and an offset that happen to be equal, and an offset of 0 would
  // be an invalid stride.
  for (const bool is_for_offsets : {false, true}) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      const auto* declared = graph.inputs[i].value.get_if<Tensor>();
      if (declared == nullptr) continue;
      const Tensor& given = arguments[i].tensor();
      for (const auto& [size, actual] : is_for_offsets
                                            ? llvm::zip(Sizes(declared->offset()), Sizes(given.offset()))
                                            : llvm::zip(Sizes(declared->strides()), Sizes(given.strides()))) {
        if (size.is_symbol()) equations.push_back({graph.inputs[i].name, size, actual.value()});
      }
    }
  }
  solve_sizes(equations, symbols_);
  for (size_t i = 0; i < owners.size(); ++i) {
    const Size& declared = equations[i].declared;
    if (evaluate(declared) == equations[i].actual) continue;
    refuse(owners[i], declared.is_concrete() ? "" : fmt::format(" where {} is {}", declared, evaluate(declared)));
  }
}

Tensor Frame::evaluated_layout(const Tensor& declared, std::shared_ptr<Storage> storage) const {
  return {declared.dtype(), unpack<Shape>(resolve(declared.shape())), unpack<Shape>(resolve(declared.strides())),
          evaluate(declared.offset()), std::move(storage)};
}

void Frame::refuse_other_layout(const Binding& binding) const {
  const auto& [input, given, working] = binding;
  if (input->layout_need == LayoutNeed::any || same(given.numel(), 0)) return;
  const Tensor declared = evaluated_layout(input->value.tensor(), given.storage());
  if (!has_strides(given, declared.strides()))
    fail("the values depend on the layout, so the input '{}' must have the strides {}, not {}", input->name,
         declared.strides(), given.strides());
  if (input->layout_need >= LayoutNeed::offset && !same(given.offset(), declared.offset()))
    fail("the values depend on the layout, so the input '{}' must start at element {} of its storage, not at {}",
         input->name, declared.offset(), given.offset());
}

void Frame::require_declared_strides(const Tensor& declared) const {
  const Tensor actual = tensors_.lookup(declared.id());
  const Shape strides = unpack<Shape>(resolve(declared.strides()));
  if (!same(actual.numel(), 0) && !has_strides(actual, strides))
    fail(ErrorKind::unsupported, "at these sizes {} has the strides {}, and the graph counts on {}", actual,
         actual.strides(), strides);
}

void Frame::place(llvm::ArrayRef<Binding*> on_one_storage) {
  for (const Binding* binding : on_one_storage) {
    if (binding->given.has_data() && binding->given.storage()->device == builder_.backend().device()) continue;
    fail(ErrorKind::value, "the input '{}' is not on the device of the {} backend", binding->input->name,
         builder_.backend().name());
  }
  for (const Binding* binding : on_one_storage) refuse_other_layout(*binding);
  if (Binding& only = *on_one_storage.front(); on_one_storage.size() == 1) {
    const Tensor& declared = only.input->value.tensor();
    if (same(declared.strides(), only.given.strides()) && same(declared.offset(), only.given.offset())) {
      tensors_[declared.id()] = only.working = only.given;
      return;
    }
  }
  const auto storage = std::make_shared<Storage>();
  // Where the declared storage would start, if each argument lies in it as declared.
  std::optional<intptr_t> start;
  bool lies_as_declared = true;
  int64_t bytes = 0;
  for (Binding* binding : on_one_storage) {
    const Tensor& given = binding->given;
    const Tensor& working = binding->working = evaluated_layout(binding->input->value.tensor(), storage);
    tensors_[binding->input->value.tensor().id()] = working;
    bytes = std::max(bytes, working.bytes_needed());
    if (same(given.numel(), 0)) continue;
    const intptr_t own = reinterpret_cast<intptr_t>(given.data()) - working.offset().value() * size_of(given.dtype());
    lies_as_declared = lies_as_declared && has_strides(given, working.strides()) && own == start.value_or(own);
    start = own;
  }
  const Storage& first = *on_one_storage.front()->given.storage();
  const intptr_t skipped = start.value_or(0) - reinterpret_cast<intptr_t>(first.data.get());
  if (start && lies_as_declared && skipped >= 0 && skipped + bytes <= first.bytes) {
    *storage = {{first.data, first.data.get() + skipped}, first.bytes - skipped, first.device, first.read_only};
    return;
  }
  *storage = builder_.backend().allocate(bytes);
  for (const Binding* binding : on_one_storage) {
    const auto& [input, given, working] = *binding;
    if (input->layout_need == LayoutNeed::memory && !same(given.numel(), 0))
      fail("the graph reaches memory around the input '{}', so it must lie in its storage as declared", input->name);
    copy_(builder_, first_of_repeats(working, working), first_of_repeats(given, working));
    if (!is_expanded(working)) continue;
    require(builder_, logical_or(builder_, eq(builder_, working, given), ne(builder_, given, given)),
            fmt::format("the input '{}' is declared with strides {}, but its values do not repeat", input->name,
                        working.strides()));
  }
}

Value Frame::resolve(const Value& value) const {
  const auto size = [&](const Size& expression) {
    Size result = symbols_(expression);
    result.for_each_symbol(
        [](const Size& symbol) { fail(ErrorKind::value, "nothing gives the symbol {} a value", symbol); });
    return result;
  };
  return value.map_expressions([&](const Tensor& tensor) { return tensors_.lookup(tensor.id()); }, size);
}

void Frame::bind(const Value& declared, const Value& actual) {
  if (const Size* expression = declared.expression_if())
    solve_size(*expression, actual.get<Scalar>().encoded().value(), symbols_);
  const auto* planned = declared.get_if<Tensor>();
  if (planned == nullptr) return;
  const Tensor& tensor = tensors_[planned->id()] = actual.tensor();
  for (int64_t dim = 0; dim < planned->rank(); ++dim) {
    const Size& size = planned->shape()[dim];
    if (!size.is_concrete()) solve_size(size, tensor.size(dim).value(), symbols_);
    if (evaluate(size) != tensor.size(dim).value())
      fail("the result is {}, where the graph has {} with {} = {}", tensor, *planned, size, evaluate(size));
  }
}

const Tensor& Frame::memory_of(const Tensor& input) const {
  const auto is_it = [&](const Binding& binding) { return binding.input->value.tensor().id() == input.id(); };
  return llvm::find_if(inputs_, is_it)->working;
}

void Frame::write_back() {
  for (const auto& [input, given, working] : inputs_) {
    if (!schedule_.written.contains(input->value.tensor().storage().get()) || same(given.numel(), 0) ||
        given.data() == working.data())
      continue;
    copy_(builder_, first_of_repeats(given, given), first_of_repeats(working, given));
  }
}

Value Frame::as_argument(const Value& result) const {
  const auto* tensor = result.get_if<Tensor>();
  if (tensor == nullptr) return result;
  for (const Binding& binding : inputs_) {
    if (same_window(*tensor, binding.working)) return binding.given;
  }
  for (const auto& [input, given, working] : inputs_) {
    if (!tensor->shares_storage(working) || given.data() == working.data()) continue;
    if (Tensor view = same_view_of(given, working, *tensor)) return view;
  }
  return result;
}

}  // namespace primref
