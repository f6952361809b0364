#pragma once

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/ConvertUTF.h>

namespace primref {

inline constexpr llvm::StringRef kReplacementCharacter = "\uFFFD";

/// Takes the first character off a text that is not empty. What is not UTF-8, or cannot stand in XML, is replaced.
inline llvm::StringRef take_xml_character(llvm::StringRef& text) {
  const llvm::StringRef letter = text.take_front(llvm::getNumBytesForUTF8(text.front()));
  const bool is_legal = llvm::isLegalUTF8Sequence(letter.bytes_begin(), letter.bytes_end()) != 0;
  text = text.drop_front(is_legal ? letter.size() : 1);
  const bool is_control = letter < " " && letter != "\n" && letter != "\t";
  return !is_legal || is_control || letter == "\uFFFE" || letter == "\uFFFF" ? kReplacementCharacter : letter;
}

}  // namespace primref
