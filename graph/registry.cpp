#include <primref/graph/registry.h>

namespace primref {
namespace {

std::string_view without_namespace(std::string_view name) { return name.substr(is_in_aten(name) ? 5 : 0); }

}  // namespace

Op& Registry::add(Op op) {
  if (find(op.name()) != nullptr) fail(ErrorKind::defect, "{} is defined twice", op.name());
  if (std::max({op.meta.arity(), op.loop.arity(), op.rule.arity()}) > op.signature.parameters.size()) {
    fail(ErrorKind::defect, "a function of {} takes more arguments than its signature has", op.name());
  }
  std::vector<std::string_view> mentioned = op.also_writes;
  if (!op.condition.empty()) mentioned.push_back(op.condition);
  for (const Region& region : op.regions) {
    mentioned.push_back(region.parameter);
    for (const Region::Operands& operands : region.inputs) mentioned.push_back(operands.parameter);
  }
  for (const std::string_view name : mentioned) {
    if (!op.signature.position_of(name)) fail(ErrorKind::defect, "{} has no parameter '{}'", op.name(), name);
  }
  if (op.reshapes_handle) {
    // Its schema marks the handle as written, but no element is.
    op.signature.written.reset();
    op.signature.writes.clear();
  }
  if (op.kind == OpKind::other && (op.signature.returns_view() || op.reshapes_handle)) op.kind = OpKind::view;
  Op& added = ops_.emplace_back(std::move(op));
  const auto enter = [&](std::string_view name) {
    by_name_[name] = &added;
    by_name_[without_namespace(name)] = &added;
  };
  enter(added.name());
  if (added.signature.overload.empty()) enter(added.signature.name_space + "." + added.signature.base);
  return added;
}

const Op* Registry::find(std::string_view name) const {
  const Op* own = by_name_.lookup(name);
  return own != nullptr || base_ == nullptr ? own : base_->find(name);
}

void Registry::for_each(llvm::function_ref<void(const Op&)> visit) const {
  if (base_ != nullptr) base_->for_each(visit);
  for (const Op& op : ops_) visit(op);
}

const Op& Registry::at(std::string_view name) const {
  const Op* op = find(name);
  if (op == nullptr) fail(ErrorKind::value, "there is no op '{}'{}", name, suggest(name));
  return *op;
}

std::vector<const Op*> Registry::matching(std::string_view name) const {
  const size_t dot = name.find('.');
  const std::string_view name_space = dot == std::string_view::npos ? "aten" : name.substr(0, dot);
  const std::string_view wanted = name.substr(dot + 1);
  std::vector<const Op*> found;
  for_each([&](const Op& op) {
    if (op.signature.name_space == name_space && (op.family() == wanted || op.signature.base == wanted))
      found.push_back(&op);
  });
  return found.empty() ? std::vector{&at(name)} : found;
}

std::string Registry::suggest(std::string_view name) const {
  std::vector<std::string_view> names;
  for_each([&](const Op& op) {
    const std::string_view full = op.name();
    const std::string_view packet = full.substr(0, full.rfind('.'));
    names.insert(names.end(), {full, packet, without_namespace(full), without_namespace(packet)});
  });
  std::erase(names, name);
  return suggestion(name, names);
}

}  // namespace primref
