#include "aliases.h"

#include <primref/meta/overlap.h>

namespace primref {

class AliasTree::Tracer : public Builder {
 public:
  explicit Tracer(AliasTree& tree) : Builder(tree.ops_), tree_(tree) {}

  Results call(const Op& op, Args args) override {
    Call call(*this, op, std::move(args));
    if (op.rule) {
      op.rule(call);
    } else if (Alias* parent = op.kind == OpKind::view ? tree_.find(call.self()) : nullptr) {
      const Tensor& result = tree_.steps_.emplace_back(call.result());
      tree_.add_view(*parent, result, op.inverse != nullptr ? &op : nullptr, call.args);
    }
    return std::move(call.results);
  }

 private:
  AliasTree& tree_;
};

Alias& AliasTree::add_base(const Tensor& old, Tensor value) {
  Alias& base = aliases_.emplace_back(Alias{.old = old, .value = std::move(value), .version = 0});
  base.base = by_id_[old.id()] = &base;
  return base;
}

Alias& AliasTree::add_window(Alias& base, const Tensor& old) { return add_view(base, old, nullptr, {}); }

Alias& AliasTree::add_view(Alias& parent, const Tensor& old, const Op* view, const Args& args) {
  // A view that undoes earlier views, as a second `t` does, is the same alias as its ancestor.
  Alias* ancestor = &parent;
  for (int steps = 0; ancestor != nullptr && steps <= kLongestViewChain; ancestor = ancestor->parent, ++steps) {
    if (same_window(ancestor->old, old)) return *(by_id_[old.id()] = ancestor);
  }
  const bool by_address = view == nullptr || (parent.depth >= kLongestViewChain && dense_order(parent.base->old));
  Alias& from = by_address ? *parent.base : parent;
  Alias& added = aliases_.emplace_back(Alias{old, &from, from.base, by_address ? nullptr : view, args, from.depth + 1});
  return *(by_id_[old.id()] = &added);
}

void AliasTree::add_views(const Node& node) {
  const Results steps = Tracer(*this).call(*node.op, node.args);
  for (size_t i = 0; i < steps.size(); ++i) {
    Alias* alias = steps[i].get_if<Tensor>() != nullptr ? find(steps[i].tensor()) : nullptr;
    if (alias != nullptr) by_id_[node.results[i].tensor().id()] = alias;
  }
}

}  // namespace primref
