#include <primref/core/dtype.h>
#include <primref/core/error.h>

#include <array>
#include <cfloat>
#include <vector>

namespace primref {
namespace {

struct Traits {
  std::string_view name;
  int64_t size;
  Category category;
  Interval integers = {};
  double largest = 0;
};

constexpr auto kTraits = std::to_array<Traits>({
    {"bool", 1, Category::boolean, {0, 1}},
    {"uint8", 1, Category::integer, {0, UINT8_MAX}},
    {"int8", 1, Category::integer, {INT8_MIN, INT8_MAX}},
    {"int16", 2, Category::integer, {INT16_MIN, INT16_MAX}},
    {"int32", 4, Category::integer, {INT32_MIN, INT32_MAX}},
    {"int64", 8, Category::integer, {INT64_MIN, INT64_MAX}},
    {"float16", 2, Category::floating, {}, 65504},
    {"bfloat16", 2, Category::floating, {}, 0x1.fep127},
    {"float32", 4, Category::floating, {}, FLT_MAX},
    {"float64", 8, Category::floating, {}, DBL_MAX},
    {"complex64", 8, Category::complex, {}, FLT_MAX},
    {"complex128", 16, Category::complex, {}, DBL_MAX},
    {"uint16", 2, Category::integer, {0, UINT16_MAX}},
    {"uint32", 4, Category::integer, {0, UINT32_MAX}},
    {"uint64", 8, Category::integer, {0, INT64_MAX}},
    {"float8_e4m3fn", 1, Category::floating, {}, 448},
    {"float8_e5m2", 1, Category::floating, {}, 57344},
    {"float8_e4m3fnuz", 1, Category::floating, {}, 240},
    {"float8_e5m2fnuz", 1, Category::floating, {}, 57344},
    {"float8_e8m0fnu", 1, Category::floating, {}, 0x1p127},
    {"complex32", 4, Category::complex, {}, 65504},
});

constexpr auto kAll = [] {
  std::array<DType, kTraits.size()> all{};
  for (size_t i = 0; i < all.size(); ++i) all[i] = static_cast<DType>(i);
  return all;
}();

const Traits& traits(DType dtype) { return kTraits[static_cast<size_t>(dtype)]; }

}  // namespace

std::span<const DType> all_dtypes() { return kAll; }
std::string_view describe(DType dtype) { return traits(dtype).name; }
int64_t size_of(DType dtype) { return traits(dtype).size; }
Category category(DType dtype) { return traits(dtype).category; }
Interval integer_range(DType dtype) { return traits(dtype).integers; }
double largest_finite(DType dtype) { return traits(dtype).largest; }

DType real_dtype(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  if (dtype == DType::complex32) return DType::float16;
  return dtype == DType::complex64 ? DType::float32 : DType::float64;
}

DType parse_dtype(std::string_view name) {
  for (const DType dtype : kAll) {
    if (describe(dtype) == name) return dtype;
  }
  std::vector<std::string_view> names;
  names.reserve(kTraits.size());
  for (const Traits& known : kTraits) names.push_back(known.name);
  fail(ErrorKind::value, "'{}' is not a dtype{}", name, suggestion(name, names));
}

std::string describe(DTypeSet dtypes) {
  std::vector<DType> members;
  for (const DType dtype : kAll) {
    if (dtypes.contains(dtype)) members.push_back(dtype);
  }
  if (members.size() < 2) return members.empty() ? "nothing" : joined(members);
  return fmt::format("{} or {}", joined(llvm::ArrayRef<DType>(members).drop_back()), members.back());
}

}  // namespace primref
