// libFuzzer's entry points. PRIMREF_FUZZ names the target.
#include <primref/refs/refs.h>

#include <cstring>
#include <nlohmann/json.hpp>
#include <random>

#include "targets.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

namespace primref::fuzz {
namespace {

using nlohmann::json;

const FuzzTarget& chosen() {
  static const FuzzTarget* target = llvm::find_if(targets(), [](const FuzzTarget& known) {
    const char* name = std::getenv("PRIMREF_FUZZ");
    return name != nullptr && known.name == name;
  });
  if (target == targets().end())
    fail("set PRIMREF_FUZZ to one of {}",
         joined(llvm::map_range(targets(), [](const FuzzTarget& known) { return known.name; })));
  return *target;
}

void collect(json& value, std::vector<json*>& places) {
  places.push_back(&value);
  if (!value.is_structured()) return;
  for (json& item : value) collect(item, places);
}

/// Changes one value of the tree.
void mutate(json& root, std::minstd_rand& random) {
  static const json odd =
      json::parse(R"([0, 1, -1, 2, 3, -2, 64, 65, 2147483647, 2147483648, -2147483649, 4611686018427387904,
    9223372036854775807, -9223372036854775808, 0.5, 1e300, null, true, false, "", "n", "n*n", "n//0", "n-9", "nan", [], {}, [[]]])");
  std::vector<json*> places;
  collect(root, places);
  json& place = *places[random() % places.size()];
  json other = *places[random() % places.size()];
  for (int tries = 0; tries < 20 && other.type() != place.type(); ++tries) other = *places[random() % places.size()];
  const auto choice = random() % 8;
  if (choice < 2 || (choice < 6 && place.is_number())) {
    place = odd[random() % (choice < 2 ? odd.size() : 14)];
  } else if (choice < 4 && place.is_structured() && !place.empty()) {
    place.erase(std::next(place.begin(), static_cast<ptrdiff_t>(random() % place.size())));
  } else if (choice < 6 && place.is_array()) {
    place.push_back(place.empty() ? other : json(place[random() % place.size()]));
  } else if (choice < 6 && place.is_object() && other.is_object() && !other.empty()) {
    const auto member = std::next(other.begin(), static_cast<ptrdiff_t>(random() % other.size()));
    place[member.key()] = member.value();
  } else if (choice < 6 && place.is_string()) {
    const std::string& text = place.get_ref<const std::string&>();
    const auto& ops = builtin_ops().all();
    const size_t start = text.find("aten.");
    place = start != std::string::npos ? text.substr(0, start) + ops[random() % ops.size()].name()
                                       : std::string(describe(all_dtypes()[random() % all_dtypes().size()]));
  } else {
    place = other;
  }
}

}  // namespace
}  // namespace primref::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  primref::fuzz::chosen().run({reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  std::minstd_rand random(seed);
  if (!primref::fuzz::chosen().takes_json || random() % 8 == 0) return LLVMFuzzerMutate(data, size, room);
  auto root = nlohmann::json::parse(data, data + size, nullptr, false);
  if (root.is_discarded()) return LLVMFuzzerMutate(data, size, room);
  primref::fuzz::mutate(root, random);
  const std::string text = root.dump();
  if (text.size() > room) return size;
  std::copy(text.begin(), text.end(), data);
  return text.size();
}
