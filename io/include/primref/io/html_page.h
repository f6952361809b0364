#pragma once

#include <string>
#include <string_view>

namespace primref {

/// The parts of a page that is one file. Only the title and the data may hold a user's text.
struct HtmlPage {
  std::string_view title;
  std::string_view style;
  std::string_view body;
  /// JSON, which the script finds in the constant `data`.
  std::string_view data;
  std::string_view script;
};

/// The page forbids itself the network.
std::string to_html(const HtmlPage& page);

}  // namespace primref
