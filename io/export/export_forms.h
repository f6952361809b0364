// The forms of the export schema that only unknown ops have: dictionaries, and a list among other results.
#pragma once

#include <primref/graph/op.h>

namespace primref {

/// A graph has no dictionaries, so one is a list within a list, which the schema could not hold otherwise: a marker,
/// and then each key and its value.
Value as_dictionary(const Kwargs& entries);
std::optional<Kwargs> dictionary_in(const Value::List& list);

/// How many results come before a list, and how many after it.
struct ListPlace {
  int64_t before = 0;
  int64_t after = 0;
};

/// For an unknown op whose schema returns a tuple with one list in it, such as `(Tensor, Tensor[])`.
std::optional<ListPlace> list_among_results(const Op& op);

}  // namespace primref
