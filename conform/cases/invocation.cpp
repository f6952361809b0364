#include <llvm/ADT/DenseMap.h>
#include <primref/conform/case.h>
#include <primref/graph/effects.h>
#include <primref/graph/regions.h>
#include <primref/refs/refs.h>

#include "programs/program.h"

namespace primref {

Tensor all_of_storage(const Tensor& tensor) {
  return tensor.view({tensor.storage()->bytes / size_of(tensor.dtype())}, {1}, 0);
}

Value as_value(const Subscript& item) {
  if (const auto* index = item.get_if<Tensor>()) return *index;
  if (const auto* position = item.get_if<Size>()) return *position;
  if (const auto* flag = item.get_if<bool>()) return *flag;
  if (const auto* slice = item.get_if<Slice>()) return Value::List{slice->start, slice->stop, slice->step};
  return item.get_if<EllipsisType>() != nullptr ? Value("...") : Value();
}

Subscript as_subscript(const Value& item) {
  if (const auto* index = item.get_if<Tensor>()) return *index;
  if (const Size* position = item.size_if()) return *position;
  if (const auto* flag = item.get_if<Scalar>()) return flag->as<bool>();
  if (item.get_if<Value::List>() == nullptr) return item.is_none() ? Subscript(None) : Ellipsis;
  const auto parts = unpack<std::vector<std::optional<Size>>>(item);
  return Slice(parts[0], parts[1], parts[2]);
}

Args Invocation::flattened() const {
  Args all = args;
  if (is_subscript()) {
    Value::List items;
    for (const Subscript& item : key) items.push_back(as_value(item));
    all.insert(all.begin() + 1, std::move(items));
  }
  for (const auto& keyword : kwargs) all.push_back(keyword.second);
  return all;
}

Invocation Invocation::with(Args flattened) const {
  Invocation call{.op = op, .kwargs = kwargs, .program = program, .seeds = seeds};
  for (auto& keyword : llvm::reverse(call.kwargs)) {
    keyword.second = std::move(flattened.back());
    flattened.pop_back();
  }
  if (is_subscript()) {
    for (const Value& item : flattened[1].get<Value::List>()) call.key.push_back(as_subscript(item));
    flattened.erase(flattened.begin() + 1);
  }
  call.args = std::move(flattened);
  return call;
}

Invocation Invocation::of(const Op& op, Args args) {
  Invocation call{.op = op.name()};
  for (size_t i = 0; i < args.size(); ++i) {
    const Parameter& parameter = op.signature.parameters[i];
    if (parameter.is_keyword_only) {
      call.kwargs.emplace_back(parameter.name, std::move(args[i]));
    } else {
      call.args.push_back(std::move(args[i]));
    }
  }
  return call;
}

Invocation Invocation::of(Graph program, llvm::ArrayRef<Tensors> runs) {
  return {.op = "program", .args = {runs.begin(), runs.end()}, .program = std::make_shared<Graph>(std::move(program))};
}

const Op* Invocation::definition() const { return builtin_ops().find(op); }

std::string Invocation::family() const { return definition() != nullptr ? std::string(definition()->family()) : op; }

bool Invocation::uses_addresses() const {
  if (program) return any_node(*program, [](const Node& node) { return node.op->uses_addresses; });
  return definition() != nullptr && definition()->uses_addresses;
}

DType Invocation::dtype() const {
  const Tensors all = tensors();
  // The dtype of a `where` is that of its values, so skip the condition.
  if (!all.empty())
    return all[all.size() > 1 && definition() != nullptr && !definition()->condition.empty() ? 1 : 0].dtype();
  for (const auto& [name, value] : kwargs) {
    if (const auto* asked = value.get_if<DType>()) return *asked;
  }
  return DType::float32;
}

Tensor Invocation::written() const {
  const Op* known = definition();
  if (op != "setitem" && (known == nullptr || !known->mutates())) return {};
  const size_t position = known != nullptr ? *known->signature.written : 0;
  const Value* value = position < args.size() ? &args[position] : nullptr;
  for (const auto& keyword : kwargs) {
    if (known != nullptr && keyword.first == known->signature.parameters[position].name) value = &keyword.second;
  }
  return value != nullptr && value->get_if<Tensor>() != nullptr ? value->tensor() : Tensor();
}

Tensors Invocation::all_written() const {
  Tensors all;
  if (program) {
    for (const Value& input : each_run(*this, [](const Tensors&) { return Results(); })) all.push_back(input.tensor());
  } else if (const Tensor target = written()) {
    all.push_back(target);
  } else if (const Op* known = definition(); known != nullptr && known->regions.empty()) {
    try {
      all = effects_of(*known, completed().flattened()).writes;
    } catch (const Error&) {
      return {};  // Arguments that don't suit the schema are refused before any write.
    }
  }
  return all;
}

Invocation Invocation::completed() const {
  const Op* known = definition();
  if (known == nullptr) return *this;
  Args all = known->signature.bind(args, kwargs);
  known->signature.complete(all, known->takes_numbers);
  Invocation whole = of(*known, std::move(all));
  whole.seeds = seeds;
  return whole;
}

Results Invocation::apply(Builder& builder) const {
  if (program)
    return each_run(*this, [&](const Tensors& run) { return builder.call_region(*program, {run.begin(), run.end()}); });
  if (op == "getitem") return {get_item(builder, args.at(0).tensor(), key)};
  if (op == "setitem") {
    set_item(builder, args.at(0).tensor(), key, args.at(1));
    return {args[0]};
  }
  const Op* known = builder.ops().find(op);
  if (known == nullptr)
    fail(ErrorKind::unsupported, "primref has no definition of {}{}", op, builder.ops().suggest(op));
  // A backward op returns None for each gradient that was not asked for. Drop those results.
  Results results = builder.call(*known, known->signature.bind(args, kwargs));
  llvm::erase_if(results, [](const Value& result) { return result.is_none(); });
  return results;
}

Invocation Invocation::map(llvm::function_ref<Tensor(const Tensor&)> replace) const {
  Invocation copy = *this;
  const auto unchanged = [](const Size& symbol) { return symbol; };
  for (Value& arg : copy.args) arg = arg.map(replace, unchanged);
  for (auto& keyword : copy.kwargs) keyword.second = keyword.second.map(replace, unchanged);
  for (Subscript& item : copy.key) {
    if (const auto* tensor = item.get_if<Tensor>()) item = replace(*tensor);
  }
  return copy;
}

Invocation Invocation::on_storages(llvm::function_ref<Storage(const Storage&)> replace) const {
  llvm::SmallDenseMap<const Storage*, std::shared_ptr<Storage>, 8> replacements;
  return map([&](const Tensor& tensor) {
    auto& storage = replacements[tensor.storage().get()];
    if (!storage) storage = std::make_shared<Storage>(replace(*tensor.storage()));
    return Tensor(tensor.dtype(), tensor.shape(), tensor.strides(), tensor.offset(), storage);
  });
}

Tensors Invocation::tensors() const {
  Tensors all;
  const auto note = [&](const Tensor& tensor) { all.push_back(tensor); };
  for (const Value& arg : args) arg.for_each_tensor(note);
  for (const auto& keyword : kwargs) keyword.second.for_each_tensor(note);
  for (const Subscript& item : key) {
    if (const auto* tensor = item.get_if<Tensor>()) note(*tensor);
  }
  return all;
}

bool is_index_parameter(const Op& op, size_t position) {
  const std::string& name = op.signature.parameters[position].name;
  return name == op.indices.name || name == "mask" || name == "condition" || name == "offsets";
}

llvm::SmallVector<bool, 8> Invocation::index_roles() const {
  llvm::SmallVector<bool, 8> roles;
  const Op* known = definition();
  for (size_t i = 0; i < args.size(); ++i) {
    const bool is_index = known != nullptr && i < known->signature.parameters.size() && is_index_parameter(*known, i);
    args[i].for_each_tensor([&](const Tensor&) { roles.push_back(is_index); });
  }
  for (const auto& keyword : kwargs) keyword.second.for_each_tensor([&](const Tensor&) { roles.push_back(false); });
  roles.resize(tensors().size(), true);
  return roles;
}

int64_t Invocation::element_count() const {
  int64_t count = 0;
  for (const Tensor& tensor : tensors()) count += tensor.numel().value();
  return count;
}

const Value& Invocation::argument(std::string_view place) const {
  if (size_t position = 0; !llvm::StringRef(place).getAsInteger(10, position) && position < args.size())
    return args[position];
  const auto found = llvm::find_if(kwargs, [&](const auto& keyword) { return keyword.first == place; });
  if (found == kwargs.end()) fail(ErrorKind::value, "the call has no argument {}", place);
  return found->second;
}

}  // namespace primref
