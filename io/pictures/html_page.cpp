#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/raw_ostream.h>
#include <primref/io/html_page.h>

namespace primref {

std::string to_html(const HtmlPage& page) {
  std::string title;
  llvm::raw_string_ostream stream(title);
  llvm::printHTMLEscaped(page.title, stream);
  // JSON has '<' only within strings, where it could end the element or open a comment.
  std::string data;
  for (const char c : page.data) c == '<' ? data += "\\u003c" : data += c;
  return fmt::format(R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>{}</title>
<style>
{}</style>
</head>
<body>
{}<script type="application/json" id="data">{}</script>
<script type="module">
const data = JSON.parse(document.getElementById("data").textContent);
{}</script>
</body>
</html>
)",
                     stream.str(), page.style, page.body, data, page.script);
}

}  // namespace primref
