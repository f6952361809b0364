#include "frame.h"

#include <llvm/ADT/MapVector.h>
#include <primref/core/elements.h>
#include <primref/prims/prims.h>

namespace primref {
namespace {

/// An integer may also come as a tensor of one element, since that is all that a tensor file can hold.
Value as_number(const Value& given, Backend& backend) {
  const auto* tensor = given.get_if<Tensor>();
  if (tensor == nullptr || !same(tensor->numel(), 1)) return given;
  return Elements(backend.to_host(*tensor)).scalar(Ints(tensor->rank(), 0));
}

}  // namespace

Tensor first_of_repeats(const Tensor& tensor, const Tensor& layout) {
  Shape shape = tensor.shape();
  for (int64_t dim = 0; dim < tensor.rank(); ++dim)
    shape[dim] = same(layout.stride(dim), 0) ? min(shape[dim], 1) : shape[dim];
  return tensor.view(shape, tensor.strides(), tensor.offset());
}

Frame::Frame(const Graph& graph, const Arguments& arguments, const Schedule& schedule, EagerBuilder& builder)
    : schedule_(schedule), builder_(builder) {
  bind_sizes(graph, arguments);
  llvm::MapVector<const Storage*, std::vector<Binding*>> groups;
  std::vector<Binding*> all;
  for (const Input& input : graph.inputs) {
    input.value.for_each_tensor([&](const Tensor& declared) {
      all.push_back(&(inputs_[declared.id()] = {&input, arguments.at(input.name).tensor()}));
      groups[declared.storage().get()].push_back(all.back());
    });
  }
  for (const Binding* target : all) {
    const Tensor& declared = target->input->value.tensor();
    if (!schedule.written.contains(declared.storage().get())) continue;
    if (target->given.storage()->read_only)
      fail(ErrorKind::value, "the graph writes to '{}', which is read-only", target->input->name);
    for (const Binding* other : all) {
      if (other->input->value.tensor().shares_storage(declared) || !may_overlap(target->given, other->given)) continue;
      fail("the graph writes to '{}', which shares memory with '{}'; declare their storage, or pass a clone",
           target->input->name, other->input->name);
    }
  }
  for (const auto& group : groups) place(group.second);
}

void Frame::bind_sizes(const Graph& graph, const Arguments& arguments) {
  struct Equation {
    const Input* input;
    Size declared;
    int64_t actual;
    bool must_hold;
  };
  std::vector<Equation> equations;
  const auto refuse = [&](const Input& input, std::string_view more = "") {
    fail(ErrorKind::value, "the input '{}' must be {}{}, but is {}", input.name, input.value, more,
         arguments.at(input.name));
  };
  for (const Input& input : graph.inputs) {
    const auto found = arguments.find(input.name);
    if (found == arguments.end()) continue;
    if (const auto* declared = input.value.get_if<Tensor>()) {
      const auto* given = found->second.get_if<Tensor>();
      if (given == nullptr || given->dtype() != declared->dtype() || given->rank() != declared->rank()) refuse(input);
      for (int64_t dim = 0; dim < given->rank(); ++dim)
        equations.push_back({&input, declared->size(dim), given->size(dim).value(), true});
    } else if (const Value given = as_number(found->second, builder_.backend());
               input.value.size_if() && given.size_if()) {
      equations.push_back({&input, *input.value.size_if(), given.size_if()->value(), true});
    } else if (describe(given) != describe(input.value)) {
      refuse(input);
    }
  }
  // A symbol that only a stride or an offset has takes its value from the argument's.
  for (const Input& input : graph.inputs) {
    input.value.for_each_tensor([&](const Tensor& declared) {
      const Tensor& given = arguments.at(input.name).tensor();
      for (int64_t dim = 0; dim < given.rank(); ++dim) {
        if (declared.stride(dim).is_symbol())
          equations.push_back({&input, declared.stride(dim), given.stride(dim).value(), false});
      }
      if (declared.offset().is_symbol())
        equations.push_back({&input, declared.offset(), given.offset().value(), false});
    });
  }
  for (size_t known = SIZE_MAX; std::exchange(known, symbols_.size()) != symbols_.size();) {
    for (const Equation& equation : equations) {
      within(fmt::format("the input '{}'", equation.input->name), [&] { solve(equation.declared, equation.actual); });
    }
    if (symbols_.empty()) break;
  }
  for (const auto& [input, declared, actual, must_hold] : equations) {
    if (!must_hold || evaluate(declared) == actual) continue;
    refuse(*input, declared.is_concrete() ? "" : fmt::format(" where {} is {}", declared, evaluate(declared)));
  }
}

bool Frame::solve(const Size& declared, int64_t actual) {
  std::vector<Size> open;
  declared.for_each_symbol([&](const Size& symbol) {
    if (symbols_.count(describe(symbol)) == 0) open.push_back(symbol);
  });
  if (open.size() != 1) return open.empty();
  const Size& unknown = open.front();
  const auto at = [&](int64_t value) {
    return declared.substitute([&](const Size& symbol) { return same(symbol, unknown) ? value : evaluate(symbol); })
        .value();
  };
  const int64_t slope = (Size(at(2)) - at(1)).value();
  if (slope == 0) return false;
  const int64_t value = declared.is_symbol() ? actual : (floor_div(Size(actual) - at(1), slope) + 1).value();
  const auto [low, high] = unknown.range();
  if (value < low) fail(ErrorKind::value, "{} is {}, but must be at least {}", unknown, value, low);
  if (value > high) fail(ErrorKind::value, "{} is {}, but must be at most {}", unknown, value, high);
  symbols_[describe(unknown)] = value;
  return true;
}

Tensor Frame::evaluated_layout(const Tensor& declared, std::shared_ptr<Storage> storage) const {
  return {declared.dtype(), unpack<Shape>(resolve(declared.shape())), unpack<Shape>(resolve(declared.strides())),
          evaluate(declared.offset()), std::move(storage)};
}

void Frame::place(llvm::ArrayRef<Binding*> on_one_storage) {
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
    if (!given.has_data() || given.storage()->device != builder_.backend().device()) {
      fail(ErrorKind::value, "the input '{}' is not on the device of the {} backend", binding->input->name,
           builder_.backend().name());
    }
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
    copy_(builder_, first_of_repeats(working, working), first_of_repeats(given, working));
    if (!is_expanded(working)) continue;
    require(builder_, logical_or(builder_, eq(builder_, working, given), ne(builder_, given, given)),
            fmt::format("the input '{}' is declared with strides {}, but its values do not repeat", input->name,
                        working.strides()));
  }
}

Value Frame::resolve(const Value& value) const {
  const auto size = [&](const Size& symbol) {
    const auto found = symbols_.find(describe(symbol));
    if (found == symbols_.end()) fail(ErrorKind::value, "nothing gives the symbol {} a value", symbol);
    return Size(found->second);
  };
  return value.map([&](const Tensor& tensor) { return tensors_.lookup(tensor.id()); }, size);
}

void Frame::bind(const Value& declared, const Value& actual) {
  if (declared.size_if() != nullptr) solve(*declared.size_if(), unpack<int64_t>(actual));
  const auto* planned = declared.get_if<Tensor>();
  if (planned == nullptr) return;
  const Tensor& tensor = tensors_[planned->id()] = actual.tensor();
  for (int64_t dim = 0; dim < planned->rank(); ++dim) {
    const Size& size = planned->shape()[dim];
    if (!size.is_concrete()) solve(size, tensor.size(dim).value());
    if (evaluate(size) != tensor.size(dim).value())
      fail("the result is {}, where the graph has {} with {} = {}", tensor, *planned, size, evaluate(size));
  }
}

void Frame::write_back() {
  for (const auto& [id, binding] : inputs_) {
    const auto& [input, given, working] = binding;
    if (!schedule_.written.contains(input->value.tensor().storage().get()) || same(given.numel(), 0) ||
        given.data() == working.data())
      continue;
    copy_(builder_, first_of_repeats(given, given), first_of_repeats(working, given));
  }
}

Value Frame::as_argument(const Value& result) const {
  for (const auto& [id, binding] : inputs_) {
    if (result.get_if<Tensor>() != nullptr && same_window(result.tensor(), binding.working)) return binding.given;
  }
  return result;
}

}  // namespace primref
