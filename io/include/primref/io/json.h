// Reading JSON with errors that say where, and writing it in a fixed order. Only json.cpp sees the JSON library.
#pragma once

#include <primref/core/error.h>
#include <primref/core/scalar.h>

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <vector>

namespace primref {

/// A place in a JsonDocument, which must outlive it. An accessor refuses a value of another type.
class Json {
 public:
  bool is_null() const;
  bool is_boolean() const;
  bool is_number() const;
  bool is_string() const;
  bool is_list() const;
  bool is_object() const;

  bool boolean() const;
  int64_t integer() const;
  /// An integer stays one. One beyond int64 keeps its low 64 bits.
  Scalar number() const;
  const std::string& string() const;
  std::vector<Json> items() const;
  std::vector<std::pair<std::string_view, Json>> members() const;

  Json operator[](std::string_view key) const;
  /// Nothing if the key is missing or null.
  std::optional<Json> find(std::string_view key) const;
  std::string string_or(std::string_view key, std::string_view fallback = "") const;
  bool boolean_or(std::string_view key, bool fallback) const;
  std::vector<Json> items_or_none(std::string_view key) const;

  /// As compact JSON.
  std::string text() const;

  /// Refuses a file of another format, or of a version after `latest`.
  void require_format(std::string_view format, int64_t latest) const;

  /// An error that starts with this place: "nodes[3].args[0]: ...".
  template <class... Parts>
  [[noreturn]] void refuse(fmt::format_string<const Parts&...> message, const Parts&... parts) const {
    throw located(Error(ErrorKind::value, fmt::format(message, parts...)));
  }
  /// Runs `work`, and prefixes any error with this place.
  template <class Work>
  decltype(auto) here(Work&& work) const {
    try {
      return work();
    } catch (const Error& error) {
      throw located(error);
    }
  }

 private:
  friend class JsonDocument;
  Json(const nlohmann::json* root, const nlohmann::json* value) : root_(root), value_(value) {}
  Error located(const Error& error) const;
  void require(bool is_right, std::string_view type) const;

  const nlohmann::json* root_;
  const nlohmann::json* value_;
};

class JsonDocument {
 public:
  explicit JsonDocument(std::string_view text);
  Json root() const { return {root_.get(), root_.get()}; }

 private:
  std::shared_ptr<const nlohmann::json> root_;
};

std::string json_string(std::string_view text);
inline std::string json_boolean(bool value) { return value ? "true" : "false"; }

template <class Range, class Write>
std::string json_list(const Range& items, Write write) {
  return "[" + joined(items, ",", write) + "]";
}

/// The same with one item a line.
template <class Range, class Write>
std::string json_lines(const Range& items, Write write) {
  return std::empty(items) ? "[]" : "[\n  " + joined(items, ",\n  ", write) + "\n ]";
}

/// Writes an object's members in the order in which they are added.
class JsonObject {
 public:
  explicit JsonObject(std::string_view separator = ",") : separator_(separator) {}

  /// `json` is JSON already.
  JsonObject& raw(std::string_view key, std::string_view json);
  JsonObject& string(std::string_view key, std::string_view text) { return raw(key, json_string(text)); }
  /// Leaves an empty text out.
  JsonObject& unless_empty(std::string_view key, std::string_view text) {
    return text.empty() ? *this : string(key, text);
  }
  JsonObject& integer(std::string_view key, int64_t value) { return raw(key, std::to_string(value)); }
  JsonObject& boolean(std::string_view key, bool value) { return raw(key, json_boolean(value)); }

  JsonObject& append(const JsonObject& other);

  bool empty() const { return members_.empty(); }
  std::string text() const { return "{" + members_ + "}"; }

 private:
  std::string_view separator_;
  std::string members_;
};

/// `{"key": json}`.
inline std::string json_tagged(std::string_view key, std::string_view json) {
  return JsonObject().raw(key, json).text();
}

}  // namespace primref
