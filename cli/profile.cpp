#include "profile.h"

#include <llvm/ADT/MapVector.h>

namespace primref::cli {
namespace {

void print_line(const Cost& cost, std::string_view subject) {
  const auto mebibytes = [](int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); };
  fmt::print("{:9.3f} {:11.1f} {:12.1f} {:11.1f}  {}\n", cost.seconds * 1e3, mebibytes(cost.result_bytes),
             mebibytes(cost.scratch_bytes), mebibytes(cost.spared_bytes), subject);
}

void add(Cost& total, const Cost& cost) {
  llvm::append_range(total.nodes, cost.nodes);
  total.seconds += cost.seconds;
  total.result_bytes += cost.result_bytes;
  total.scratch_bytes += cost.scratch_bytes;
  total.spared_bytes += cost.spared_bytes;
}

}  // namespace

void print_profile(llvm::ArrayRef<Cost> costs) {
  std::vector<std::pair<Cost, std::string>> lines;
  llvm::MapVector<const Op*, Cost> by_op;
  Cost total;
  for (const Cost& cost : costs) {
    add(total, cost);
    if (cost.nodes.size() != 1) {
      lines.emplace_back(cost, describe(cost));
    } else {
      add(by_op[cost.nodes.front()->op.get()], cost);
    }
  }
  for (const auto& [op, cost] : by_op)
    lines.emplace_back(cost, fmt::format("{}, {}", op->name(), counted(cost.nodes.size(), "node")));
  llvm::stable_sort(lines, [](const auto& a, const auto& b) { return a.first.seconds > b.first.seconds; });

  fmt::print("{:>9} {:>11} {:>12} {:>11}\n", "ms", "result MiB", "scratch MiB", "spared MiB");
  for (const auto& [cost, subject] : lines) print_line(cost, subject);
  print_line(total, "in all\n");
}

}  // namespace primref::cli
