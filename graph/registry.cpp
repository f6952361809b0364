#include <primref/graph/registry.h>

namespace primref {
namespace {

std::string_view without_namespace(std::string_view name) { return name.substr(name.starts_with("aten.") ? 5 : 0); }

}  // namespace

Op& Registry::add(Op op) {
  if (find(op.name()) != nullptr) fail(ErrorKind::defect, "{} is defined twice", op.name());
  if (std::max({op.meta.arity(), op.loop.arity(), op.rule.arity()}) > op.signature.parameters.size()) {
    fail(ErrorKind::defect, "a function of {} takes more arguments than its signature has", op.name());
  }
  Op& added = ops_.emplace_back(std::move(op));
  const auto enter = [&](std::string_view name) {
    by_name_[name] = &added;
    by_name_[without_namespace(name)] = &added;
  };
  enter(added.name());
  if (added.signature.overload.empty()) enter("aten." + added.signature.base);
  return added;
}

const Op& Registry::at(std::string_view name) const {
  const Op* op = find(name);
  if (op == nullptr) fail(ErrorKind::value, "there is no op '{}'{}", name, suggest(name));
  return *op;
}

std::vector<const Op*> Registry::matching(std::string_view name) const {
  const std::string_view wanted = without_namespace(name);
  std::vector<const Op*> found;
  for (const Op& op : ops_) {
    if (op.family() == wanted || op.signature.base == wanted) found.push_back(&op);
  }
  return found.empty() ? std::vector{&at(name)} : found;
}

std::string Registry::suggest(std::string_view name) const {
  std::vector<std::string_view> names;
  for (const Op& op : ops_) {
    const std::string_view full = op.name();
    const std::string_view packet = full.substr(0, full.rfind('.'));
    names.insert(names.end(), {full, packet, without_namespace(full), without_namespace(packet)});
  }
  std::erase(names, name);
  return suggestion(name, names);
}

}  // namespace primref
