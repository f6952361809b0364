#include "export_forms.h"

namespace primref {
namespace {

constexpr std::string_view kDictionary = "<dict>";

}  // namespace

Value as_dictionary(const Kwargs& entries) {
  Value::List list{kDictionary};
  for (const auto& [key, value] : entries) list.insert(list.end(), {key, value});
  return Value::List(1, list);
}

std::optional<Kwargs> dictionary_in(const Value::List& list) {
  const auto* inner = list.size() == 1 ? list.front().get_if<Value::List>() : nullptr;
  const auto* marker = inner != nullptr && inner->size() % 2 == 1 ? inner->front().get_if<std::string>() : nullptr;
  if (marker == nullptr || *marker != kDictionary) return std::nullopt;
  Kwargs entries;
  for (size_t i = 1; i < inner->size(); i += 2) entries.emplace_back((*inner)[i].get<std::string>(), (*inner)[i + 1]);
  return entries;
}

std::optional<ListPlace> list_among_results(const Op& op) {
  llvm::StringRef returns = llvm::StringRef(op.schema).rsplit(" # ").first.rsplit(") -> ").second;
  if (op.is_known() || !returns.consume_front("(") || returns.count("[]") != 1) return std::nullopt;
  const auto [before, after] = returns.split("[]");
  return ListPlace{static_cast<int64_t>(before.count(',')), static_cast<int64_t>(after.count(','))};
}

}  // namespace primref
