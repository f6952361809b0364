#include "code.h"

#include <bit>

namespace primref::cuda::compiler {
namespace {

constexpr int kManyArguments = 128;
constexpr int64_t kNearbyElements = 4096;
/// The 4 KiB that any driver lets a launch have.
constexpr int kMostArguments = 512;

/// Memory may hold any byte where a bool is meant, so a bool moves as a byte.
std::string_view stored_type(DType dtype) { return type_name(dtype == DType::boolean ? DType::uint8 : dtype); }

}  // namespace

std::string_view type_name(DType dtype) {
  switch (dtype) {  // clang-format off
    case DType::boolean: return "bool";
    case DType::uint8: return "uint8_t";
    case DType::int8: return "int8_t";
    case DType::int16: return "int16_t";
    case DType::int32: return "int32_t";
    case DType::int64: return "int64_t";
    case DType::float16: return "Float16";
    case DType::bfloat16: return "BFloat16";
    case DType::float32: return "float";
    case DType::float64: return "double";
    case DType::complex64: return "ComplexOf<float>";
    case DType::complex128: return "ComplexOf<double>";
    case DType::uint16: return "uint16_t";
    case DType::uint32: return "uint32_t";
    case DType::uint64: return "uint64_t";
    case DType::float8_e4m3fn: return "Float8E4M3FN";
    case DType::float8_e5m2: return "Float8E5M2";
    case DType::float8_e4m3fnuz: return "Float8E4M3FNUZ";
    case DType::float8_e5m2fnuz: return "Float8E5M2FNUZ";
    case DType::float8_e8m0fnu: return "Float8E8M0FNU";
    case DType::complex32: return "ComplexOf<Float16>";
  }  // clang-format on
  fail(ErrorKind::defect, "{} has no type in a kernel", dtype);
}

Code::Code(int64_t lanes, const SourceOptions& options) : lanes(lanes), options_(options) {
  lane = name_index({"k", kOfLane}, lanes);
}

std::string Code::for_lanes(const std::string& statement, Tags tags) const {
  return (tags & kOfLane) != 0 ? fmt::format("PRIMREF_EACH_LANE({}) {}", lanes, statement) : statement;
}

void Code::add(const std::string& statement, Tags tags) {
  std::string& body = (tags & kOfLoop) != 0 ? bodies_.back() : bodies_.front();
  fmt::format_to(std::back_inserter(body), "{}{}\n", (tags & kOfLoop) != 0 ? "    " : "  ", statement);
}

std::string Code::close_loop() {
  std::string body = std::move(bodies_.back());
  bodies_.pop_back();
  return body;
}

Code::Text Code::define(std::string_view type, const Text& value) {
  Text& variable = defined_[fmt::format("{} {}", type, value.text)];
  if (!variable.text.empty()) return variable;
  const std::string name = new_name();
  if ((value.tags & kOfLane) == 0) {
    add(fmt::format("const {} {} = {};", type, name, value.text), value.tags);
    return variable = {name, value.tags};
  }
  add(fmt::format("{} {}[{}]; {}", type, name, lanes, for_lanes(fmt::format("{}[k] = {};", name, value.text), kOfLane)),
      value.tags);
  return variable = {name + "[k]", value.tags};
}

Index Code::name_index(const Text& variable, int64_t extent) {
  const auto known = llvm::find_if(atoms_, [&](const auto& atom) { return atom.second.text == variable.text; });
  Index x;
  if (known != atoms_.end() && algebra.atom(known->first).largest == extent - 1) {
    x.terms.push_back({known->first, 1});
    return x;
  }
  x = algebra.variable(extent, variable.tags);
  if (!x.terms.empty()) atoms_[x.terms[0].atom] = variable;
  return x;
}

Index Code::define_index(const Text& value, int64_t extent) {
  return extent <= 1 ? 0 : name_index(define("Offset", value), extent);
}

std::string Code::new_argument(KernelSource::Argument argument, std::string_view type, std::string_view conversion) {
  std::string name = new_name();
  fmt::format_to(std::back_inserter(declarations_), "  {} {} = {};\n", type, name,
                 fmt::format(fmt::runtime(conversion), words_));
  words_ += std::holds_alternative<KernelSource::AlarmWords>(argument) ? 3 : 1;
  arguments_.push_back(argument);
  return name;
}

std::string Code::number(int64_t value) {
  largest_ = std::max(largest_, value);
  constexpr int64_t kSmall = 4;
  const auto follows_from = [&](int64_t fixed) { return fixed > 0 && fixed % value == 0 && fixed / value <= 8; };
  if (options_.fixed_sizes == nullptr || value <= kSmall || llvm::any_of(*options_.fixed_sizes, follows_from))
    return fmt::format("{}u", value);
  std::string& name = numbers_[value];
  if (name.empty()) name = new_argument(static_cast<uint64_t>(value), "const Offset", "arguments.values[{}]");
  return name;
}

Code::Text Code::constant(const Expr& x) {
  const std::string_view type = type_name(x.dtype);
  // Where sizes vary, so may a constant: the count of a mean, or the bound of an index.
  if (options_.fixed_sizes != nullptr && x.bits[0] != 0 && size_of(x.dtype) <= 8)
    return {new_argument(x.bits[0], fmt::format("const {}", type),
                         fmt::format("from_bits<{}>(arguments.values[{{}}])", type))};
  const std::string high = x.bits[1] != 0 ? fmt::format(", {:#x}u", x.bits[1]) : "";
  return define(type, {fmt::format("from_bits<{}>({:#x}u{})", type, x.bits[0], high)});
}

std::string Code::pointer(const Window& home, int64_t element, bool is_written) {
  std::map<int64_t, std::string>& known = pointers_[{home.buffer->resolved(), home.dtype, is_written}];
  // A pointer shortly before the element serves too, which keeps the arguments within what a launch takes.
  const int64_t reach = words_ < kManyArguments ? kNearbyElements : INT64_MAX;
  if (const auto after = known.upper_bound(element);
      after != known.begin() && element - std::prev(after)->first < reach) {
    const auto& [earlier, name] = *std::prev(after);
    return earlier == element ? name : fmt::format("({} + {})", name, number(element - earlier));
  }
  const std::string type = fmt::format("{}{}*", is_written ? "" : "const ", stored_type(home.dtype));
  const KernelSource::Address address{home.buffer->resolved(), element * size_of(home.dtype)};
  return known[element] = new_argument(address, type, fmt::format("static_cast<{}>(pointer(arguments, {{}}))", type));
}

std::pair<std::string, Code::Text> Code::address(const Window& home, Index offset, bool is_written) {
  std::string start = pointer(home, std::exchange(offset.offset, 0), is_written);
  return {std::move(start), print(offset)};
}

std::string Code::alarm() { return new_argument(KernelSource::AlarmWords(), "const Alarm", "alarm_at(arguments, {})"); }

Code::Text Code::print(const Index& x) {
  std::vector<std::string> parts;
  for (const auto& [atom, factor] : x.terms) {
    if (!atoms_.contains(atom)) {
      const IndexAlgebra::Atom& division = algebra.atom(atom);
      const char sign = division.kind == IndexAlgebra::Atom::Kind::quotient ? '/' : '%';
      const std::string dividend = print(division.dividend).text;
      atoms_[atom] =
          define("Offset", {fmt::format("({}) {} {}", dividend, sign, number(division.divisor)), division.tags});
    }
    const std::string& name = atoms_[atom].text;
    parts.push_back(factor == 1 ? name : fmt::format("Offset{{{}}} * {}", name, number(factor)));
  }
  if (x.offset > 0 || parts.empty()) parts.push_back(number(x.offset));
  largest_ = std::max(largest_, algebra.largest(x));
  return {fmt::format("{}", fmt::join(parts, " + ")), algebra.tags(x)};
}

Index Code::offset_in(const Window& home, const Position& at) {
  return algebra.offset_of(at, home.strides) + home.offset;
}

std::optional<std::pair<Index, int64_t>> Code::as_wide_access(const Window& home, const Index& offset) const {
  if (lanes == 1 || offset.factor_of(lane.terms[0].atom) != 1) return std::nullopt;
  Index first = offset;
  std::erase(first.terms, lane.terms[0]);
  int64_t multiples = lanes | first.offset;
  for (const Index::Term& term : first.terms) multiples |= term.factor;
  const int64_t element = size_of(home.dtype);
  const int64_t bytes =
      int64_t{1} << std::countr_zero(static_cast<uint64_t>(multiples * element | home.buffer->resolved()->alignment));
  if ((algebra.tags(first) & kOfLane) != 0 || bytes <= element) return std::nullopt;
  return std::pair(first, bytes);
}

Code::Text Code::load(const Window& home, const Position& at) {
  const Index offset = offset_in(home, at);
  const std::string_view type = stored_type(home.dtype);
  Text value;
  if (const auto wide = as_wide_access(home, offset)) {
    const auto [from, first] = address(home, wide->first, false);
    Text& known = defined_[fmt::format("{} + {}", from, first.text)];
    if (known.text.empty()) {
      const std::string name = new_name();
      add(fmt::format("{0} {1}[{2}]; load_lanes<{3}>({1}, {4} + ({5}));", type, name, lanes, wide->second, from,
                      first.text),
          first.tags);
      known = {name + "[k]", first.tags | kOfLane};
    }
    value = known;
  } else {
    const auto [from, each] = address(home, offset, false);
    value = define(type, {fmt::format("{}[{}]", from, each.text), each.tags});
  }
  return home.dtype == DType::boolean ? define("bool", {value.text + " != 0", value.tags}) : value;
}

std::string Code::store(const Window& home, const Position& at, const Text& value) {
  const Index offset = offset_in(home, at);
  if (const auto wide = as_wide_access(home, offset)) {
    const auto [to, first] = address(home, wide->first, true);
    const Text all = define(stored_type(home.dtype), {value.text, value.tags | kOfLane});
    return fmt::format("store_lanes<{}>({} + ({}), {});", wide->second, to, first.text,
                       all.text.substr(0, all.text.find('[')));
  }
  const auto [to, each] = address(home, offset, true);
  return for_lanes(fmt::format("{}[{}] = {};", to, each.text, value.text), each.tags);
}

KernelSource Code::finish(int64_t blocks, int64_t threads, int64_t largest) {
  if (blocks > INT32_MAX) fail(ErrorKind::unsupported, "a kernel cannot have {} blocks", blocks);
  if (words_ > kMostArguments) fail(ErrorKind::unsupported, "a kernel cannot have {} arguments", words_);
  const bool is_wide = std::max({largest, largest_, blocks * threads}) >= options_.wide_offset;
  return {fmt::format("#include \"device/generated.h\"\nPRIMREF_KERNEL({}, {}) {{\n  using Offset = {};\n{}{}}}\n",
                      threads, words_, is_wide ? "uint64_t" : "uint32_t", declarations_, bodies_.front()),
          std::move(arguments_), static_cast<uint32_t>(blocks), static_cast<uint32_t>(threads)};
}

}  // namespace primref::cuda::compiler
