#include <llvm/ADT/StringExtras.h>
#include <primref/io/json.h>

#include <nlohmann/json.hpp>
#include <sstream>

namespace primref {
namespace {

constexpr int kDeepestNesting = 200;

/// The walks over a document recurse, so its depth is bounded first.
bool is_too_deep(const nlohmann::json& value, int depth) {
  if (!value.is_structured()) return false;
  return depth == kDeepestNesting ||
         std::any_of(value.begin(), value.end(), [&](const auto& item) { return is_too_deep(item, depth + 1); });
}

std::optional<std::string> path_to(const nlohmann::json& from, const nlohmann::json* place) {
  if (&from == place) return "";
  if (!from.is_structured()) return std::nullopt;
  for (const auto& item : from.items()) {
    if (const auto rest = path_to(item.value(), place))
      return (from.is_array() ? "[" + item.key() + "]" : "." + item.key()) + *rest;
  }
  return std::nullopt;
}

/// A container's own destructor allocates unless it is empty, which would end a program that is out of memory.
void empty_out(nlohmann::json& value, int depth) {
  if (!value.is_structured() || depth > kDeepestNesting) return;
  for (auto& item : value) empty_out(item, depth + 1);
  value.clear();
}

}  // namespace

JsonDocument::JsonDocument(std::string_view text) {
  const std::shared_ptr<nlohmann::json> root(new nlohmann::json, [](nlohmann::json* tree) {
    empty_out(*tree, 0);
    delete tree;
  });
  std::istringstream stream{std::string(text)};
  try {
    stream >> *root;
  } catch (const nlohmann::json::exception& error) {
    const llvm::StringRef cause = llvm::StringRef(error.what()).split("] ").second.split("; last read").first;
    fail(ErrorKind::value, "this is not valid JSON in UTF-8: {}", std::string_view(cause));
  }
  if (char next = 0; stream >> next) fail(ErrorKind::value, "this is not valid JSON: more text follows its end");
  if (is_too_deep(*root, 0)) fail(ErrorKind::value, "the JSON is nested more than {} deep", kDeepestNesting);
  root_ = root;
}

bool Json::is_null() const { return value_->is_null(); }
bool Json::is_boolean() const { return value_->is_boolean(); }
bool Json::is_number() const { return value_->is_number(); }
bool Json::is_string() const { return value_->is_string(); }
bool Json::is_list() const { return value_->is_array(); }
bool Json::is_object() const { return value_->is_object(); }

Error Json::located(const Error& error) const {
  const std::string path = path_to(*root_, value_).value_or("");
  return path.empty() ? error : error.within(llvm::StringRef(path).ltrim('.'));
}

void Json::require(bool is_right, std::string_view type) const {
  if (is_right) return;
  refuse("expected {}, found {}", type, is_list() ? "a list" : is_object() ? "an object" : text().substr(0, 60));
}

bool Json::boolean() const {
  require(is_boolean(), "true or false");
  return value_->get<bool>();
}

int64_t Json::integer() const {
  // Some writers give every number a fraction.
  const bool is_whole = value_->is_number_float() && std::fabs(value_->get<double>()) <= 0x1p53 &&
                        value_->get<double>() == std::trunc(value_->get<double>());
  const bool is_too_large = value_->is_number_unsigned() && value_->get<uint64_t>() > INT64_MAX;
  require(is_whole || (value_->is_number_integer() && !is_too_large), "a 64-bit integer");
  return value_->get<int64_t>();
}

Scalar Json::number() const {
  require(is_number(), "a number");
  return value_->is_number_float() ? Scalar(value_->get<double>()) : Scalar(value_->get<int64_t>());
}

const std::string& Json::string() const {
  require(is_string(), "a string");
  return value_->get_ref<const std::string&>();
}

std::vector<Json> Json::items() const {
  require(is_list(), "a list");
  std::vector<Json> items;
  items.reserve(value_->size());
  for (const auto& item : *value_) items.push_back({root_, &item});
  return items;
}

std::vector<std::pair<std::string_view, Json>> Json::members() const {
  require(is_object(), "an object");
  std::vector<std::pair<std::string_view, Json>> members;
  for (const auto& [key, value] : value_->get_ref<const nlohmann::json::object_t&>())
    members.emplace_back(key, Json(root_, &value));
  return members;
}

Json Json::operator[](std::string_view key) const {
  require(is_object(), "an object");
  const auto found = value_->find(key);
  if (found == value_->end()) refuse("the key \"{}\" is missing", key);
  return {root_, &*found};
}

std::optional<Json> Json::find(std::string_view key) const {
  require(is_object(), "an object");
  const auto found = value_->find(key);
  return found == value_->end() || found->is_null() ? std::nullopt : std::optional(Json(root_, &*found));
}

std::string Json::string_or(std::string_view key, std::string_view fallback) const {
  const auto found = find(key);
  return found ? found->string() : std::string(fallback);
}

bool Json::boolean_or(std::string_view key, bool fallback) const {
  const auto found = find(key);
  return found ? found->boolean() : fallback;
}

std::vector<Json> Json::items_or_none(std::string_view key) const {
  const auto found = find(key);
  return found ? found->items() : std::vector<Json>();
}

std::string Json::text() const { return value_->dump(); }

void Json::require_format(std::string_view format, int64_t latest) const {
  const std::string found = is_object() ? string_or("format") : "";
  if (found.empty()) refuse("this is not a {} file: it has no \"format\" key", format);
  if (found != format) refuse("this is a {} file, where a {} file is needed", found, format);
  const int64_t version = (*this)["version"].integer();
  if (version < 1) refuse("there is no version {} of {}", version, format);
  if (version > latest)
    refuse("this is version {} of {}, and this primref reads up to {}; upgrade primref", version, format, latest);
}

std::string json_string(std::string_view text) {
  if (llvm::all_of(text, [](char c) { return llvm::isPrint(c) && c != '"' && c != '\\'; }))
    return fmt::format("\"{}\"", text);
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

JsonObject& JsonObject::append(const JsonObject& other) {
  if (!empty() && !other.empty()) members_ += separator_;
  members_ += other.members_;
  return *this;
}

JsonObject& JsonObject::raw(std::string_view key, std::string_view json) {
  if (!empty()) members_ += separator_;
  members_ += json_string(key);
  members_ += ':';
  members_ += json;
  return *this;
}

}  // namespace primref
