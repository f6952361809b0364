// The Core ATen op set.
#include <primref/decomp/target.h>
#include <primref/graph/schemas.h>
#include <primref/internal/named_ops.h>

namespace primref {

std::vector<std::string> core_aten_overloads() {
  static const std::vector<std::string> names = pytorch_ops_tagged("core");
  return names;
}

Target Target::core_aten() {
  static const Target core = [] {
    Target target{.name = "core-aten", .mutation = false, .takes_all_view_writes = false};
    for (const std::string& name : core_aten_overloads()) {
      const Op* op = builtin_ops().find(name);
      if (op == nullptr) {
        target.unknown_ops.insert(name);
      } else if (!op->mutates()) {
        target.add(name);
      }
    }
    // PyTorch's own decompositions leave control flow in place.
    for (const Op* op : {&aten().cond, &aten().while_loop}) target.ops.insert(op);
    return target;
  }();
  return core;
}

}  // namespace primref
