#include <llvm/ADT/DenseMap.h>
#include <primref/conform/case.h>

namespace primref {

Results Invocation::apply(Builder& builder) const {
  if (op == "getitem") return {get_item(builder, args.at(0).tensor(), key)};
  if (op == "setitem") {
    set_item(builder, args.at(0).tensor(), key, args.at(1));
    return {args[0]};
  }
  const Op* known = builder.ops().find(op);
  if (known == nullptr)
    fail(ErrorKind::unsupported, "primref has no definition of {}{}", op, builder.ops().suggest(op));
  return builder.call(*known, known->signature.bind(args, kwargs));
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
  llvm::DenseMap<const Storage*, std::shared_ptr<Storage>> replacements;
  return map([&](const Tensor& tensor) {
    auto& storage = replacements[tensor.storage().get()];
    if (!storage) storage = std::make_shared<Storage>(replace(*tensor.storage()));
    return Tensor(tensor.dtype(), tensor.shape(), tensor.strides(), tensor.offset(), storage);
  });
}

Tensors Invocation::tensors() const {
  Tensors all;
  map([&](const Tensor& tensor) { return all.emplace_back(tensor); });
  return all;
}

const Value& Invocation::argument(std::string_view place) const {
  if (size_t position = 0; !llvm::StringRef(place).getAsInteger(10, position) && position < args.size())
    return args[position];
  const auto found = llvm::find_if(kwargs, [&](const auto& keyword) { return keyword.first == place; });
  if (found == kwargs.end()) fail(ErrorKind::value, "the call has no argument {}", place);
  return found->second;
}

}  // namespace primref
