// The one report of a graph that does not fit.
#include <set>

#include "needs.h"

namespace primref {
namespace {

using OpNames = std::set<std::string>;
/// For each op that the target lacks, the model's ops that lead to it.
using Causes = std::map<std::string, OpNames>;

/// The target has to gain either a prim or all of the model's ops that lead to it. So the fewest additions are a
/// minimum vertex cover of a bipartite graph, which a maximum matching gives by Konig's theorem. Ties go to the prims.
class Cover {
 public:
  explicit Cover(const Causes& causes) : causes_(causes) {}

  OpNames smallest() {
    OpNames unmatched;
    for (const auto& [prim, sources] : causes_) {
      reached_.clear();
      if (!augment(prim)) unmatched.insert(prim);
    }
    reached_.clear();
    for (const std::string& prim : unmatched) augment(prim);
    OpNames cover = reached_;
    for (const auto& [source, prim] : matches_) {
      if (!reached_.contains(source)) cover.insert(prim);
    }
    return cover;
  }

 private:
  bool augment(const std::string& prim) {
    for (const std::string& source : causes_.at(prim)) {
      if (!reached_.insert(source).second) continue;
      const auto match = matches_.find(source);
      if (match != matches_.end() && !augment(std::string(match->second))) continue;
      matches_[source] = prim;
      return true;
    }
    return false;
  }

  const Causes& causes_;
  std::map<std::string, std::string> matches_;
  OpNames reached_;
};

bool lacks_op(const Need& need) { return !need.op.empty(); }

/// Each answer is tried, since clean-up merges the nodes of several ops, and listing an op need not make it stay.
/// Nothing if no additions were found to help.
std::vector<std::string> fewest_additions(std::vector<Need> needs, Trial trial) {
  constexpr int kMostRounds = 16;
  Causes causes;
  OpNames forced;
  std::vector<std::string> additions;
  for (int round = 0; llvm::any_of(needs, lacks_op); ++round) {
    if (round == kMostRounds) return {};
    for (const Need& need : llvm::make_filter_range(needs, lacks_op)) {
      if (llvm::is_contained(additions, need.op)) return {};
      const bool has_other_remedy = !need.source.empty() && !llvm::is_contained(additions, need.source);
      has_other_remedy ? causes[need.op].insert(need.source) : forced.insert(need.op);
    }
    for (const std::string& op : forced) causes.erase(op);
    OpNames cover = Cover(causes).smallest();
    cover.insert(forced.begin(), forced.end());
    additions.assign(cover.begin(), cover.end());
    needs = trial(additions);
  }
  // Drop each addition that the others make unnecessary, since some prims can be restated by other prims.
  for (size_t i = additions.size(); i-- > 0 && additions.size() > 1;) {
    std::vector<std::string> fewer = additions;
    fewer.erase(fewer.begin() + static_cast<int64_t>(i));
    const std::vector<Need> left = trial(fewer);
    if (left.size() <= needs.size() && llvm::none_of(left, lacks_op)) additions = std::move(fewer);
  }
  return additions;
}

std::string advice_on_ops(const std::vector<Need>& needs, Trial trial) {
  std::vector<std::string> additions;
  try {
    additions = fewest_additions(needs, trial);
  } catch (const Error&) {
    // The report lists the needs even if no advice can be worked out.
  }
  if (additions.empty()) return "add these ops to the target, or give them rules";
  const auto quoted = [](const std::string& op) { return '"' + op + '"'; };
  return fmt::format(R"(the fewest additions to the target's "ops" are [{}])", joined(additions, ", ", quoted));
}

std::string summary_of(const Graph& graph, llvm::ArrayRef<const Need*> alike) {
  const Need& first = *alike.front();
  OpNames sources;
  for (const Need* need : alike) {
    if (!need->source.empty()) sources.insert(need->source);
  }
  return fmt::format("\n  {}{}: {}{}{}", graph.nodes[first.node],
                     alike.size() > 1 ? fmt::format(" and {} more", alike.size() - 1) : "", first.reason,
                     sources.empty() ? "" : ", lowered from " + joined(sources),
                     lacks_op(first) ? "" : "\n    fix: " + first.remedy);
}

}  // namespace

void refuse_unmet_needs(const Graph& graph, const Target& target, Trial trial) {
  const std::vector<Need> needs = unmet_needs(graph, target);
  if (needs.empty()) return;
  // The missing ops come last, so that one fix for all of them can follow.
  std::map<std::pair<bool, std::string>, std::vector<const Need*>> by_subject;
  for (const Need& need : needs) by_subject[{lacks_op(need), need.subject}].push_back(&need);
  std::string report;
  for (const auto& [subject, alike] : by_subject) report += summary_of(graph, alike);
  if (llvm::any_of(needs, lacks_op)) report += "\n    fix: " + advice_on_ops(needs, trial);
  fail(ErrorKind::unsupported, "the graph cannot be made to fit the target '{}':{}", target.name, report);
}

void leave_misfits_to_host(Graph& graph, const Target& target) {
  for (const Misfit& misfit : check(graph, target)) graph.nodes[misfit.node].on_host = true;
  for (Node& node : graph.nodes) node.on_host = node.on_host || (target.static_shapes && !is_static(node));
}

}  // namespace primref
