#include <llvm/Support/xxhash.h>
#include <primref/core/elements.h>
#include <primref/io/json.h>
#include <primref/io/safetensors.h>

#include <cstring>

namespace primref {
namespace {

static_assert(std::endian::native == std::endian::little, "files hold little-endian data, which is read as it is");

/// In the order of DType.
constexpr auto kCodes = std::to_array<std::string_view>(
    {"BOOL", "U8",  "I8",  "I16", "I32",     "I64",     "F16",         "BF16",        "F32",     "F64", "C64",
     "",     "U16", "U32", "U64", "F8_E4M3", "F8_E5M2", "F8_E4M3FNUZ", "F8_E5M2FNUZ", "F8_E8M0", ""});

std::string_view code_of(DType dtype) { return kCodes[static_cast<size_t>(dtype)]; }

StoredTensor read_entry(std::string_view name, const Json& entry, const std::shared_ptr<llvm::MemoryBuffer>& file,
                        std::string_view data) {
  const auto* code = llvm::find(kCodes, entry["dtype"].string());
  if (code == kCodes.end() || code->empty())
    entry["dtype"].refuse("primref has no dtype for {}", entry["dtype"].text());
  Shape shape;
  for (const Json& size : entry["shape"].items()) shape.push_back(size.integer());
  const Tensor layout = entry.here([&] { return Tensor::fresh(static_cast<DType>(code - kCodes.begin()), shape); });
  const std::vector<Json> ends = entry["data_offsets"].items();
  const int64_t start = ends.size() == 2 ? ends[0].integer() : -1;
  if (start < 0 || ends[1].integer() < start || ends[1].integer() - start != layout.bytes_needed()) {
    entry.refuse("data_offsets {} do not span the {} bytes of {}", entry["data_offsets"].text(), layout.bytes_needed(),
                 layout);
  }
  if (ends[1].integer() > std::ssize(data)) entry.refuse("the data ends after the file does; it may be cut short");
  const auto load = [file, bytes = data.substr(start, layout.bytes_needed())] {
    Storage storage = Storage::on_host(std::ssize(bytes));
    in_pieces(file, storage.bytes,
              [&](int64_t from, int64_t count) { std::memcpy(storage.data.get() + from, bytes.data() + from, count); });
    return storage;
  };
  return {std::string(name), layout, load};
}

}  // namespace

bool safetensors_has(DType dtype) { return !code_of(dtype).empty(); }

std::vector<StoredTensor> open_safetensors(const Path& path) {
  const auto file = read_file(path);
  return within(path.string(), [&] {
    const std::string_view bytes = file->getBuffer();
    uint64_t length = 0;
    if (bytes.size() > sizeof length) std::memcpy(&length, bytes.data(), sizeof length);
    if (length == 0 || length > bytes.size() - sizeof length || bytes[sizeof length] != '{') {
      fail(ErrorKind::value, "this is not a safetensors file{}",
           bytes.starts_with("PK") ? ", but a zip archive such as torch.save or numpy.savez writes"
                                   : ", or it is cut short");
    }
    const JsonDocument header(bytes.substr(sizeof length, length));
    std::vector<StoredTensor> tensors;
    for (const auto& [name, entry] : header.root().members()) {
      if (name != "__metadata__")
        tensors.push_back(read_entry(name, entry, file, bytes.substr(sizeof length + length)));
    }
    return tensors;
  });
}

uint64_t write_safetensors(OutputFile& file, llvm::ArrayRef<StoredTensor> tensors) {
  // The widest elements go first, which keeps every tensor aligned.
  std::vector<StoredTensor> ordered = tensors.vec();
  llvm::stable_sort(ordered,
                    [](const auto& a, const auto& b) { return size_of(a.layout.dtype()) > size_of(b.layout.dtype()); });
  JsonObject entries;
  int64_t end = 0;
  for (const auto& [name, layout, load] : ordered) {
    if (!safetensors_has(layout.dtype()))
      fail(ErrorKind::unsupported, "safetensors cannot hold '{}', which is {}", name, layout);
    const int64_t start = std::exchange(end, end + layout.bytes_needed());
    entries.raw(name, JsonObject()
                          .string("dtype", code_of(layout.dtype()))
                          .raw("shape", "[" + joined(layout.shape(), ",") + "]")
                          .raw("data_offsets", fmt::format("[{},{}]", start, end))
                          .text());
  }
  std::string header = entries.text();
  header.resize((header.size() + 7) / 8 * 8, ' ');
  const uint64_t length = header.size();
  file.write({reinterpret_cast<const char*>(&length), sizeof length});
  file.write(header);
  for (const auto& [name, layout, load] : ordered) {
    const Storage storage = load();
    const std::string_view bytes(reinterpret_cast<const char*>(storage.data.get()), layout.bytes_needed());
    file.write(bytes);
    header += std::to_string(llvm::xxHash64(llvm::StringRef(bytes)));
  }
  return llvm::xxHash64(llvm::StringRef(header));
}

std::vector<Path> save_beside_weights(const Path& path, llvm::ArrayRef<StoredTensor> weights,
                                      llvm::function_ref<void(OutputFile&, std::string_view)> write) {
  OutputFile main(path);
  std::vector<Path> written{path};
  if (weights.empty()) {
    write(main, "");
  } else {
    const Path folder = through_links(path).parent_path();
    OutputFile file(folder / "weights.safetensors.new");
    file.take_permissions_of(path);
    const std::string name = fmt::format("weights-{:016x}.safetensors", write_safetensors(file, weights));
    write(main, name);
    file.commit(name);
    written.push_back(folder / name);
  }
  main.commit();
  return written;
}

TensorMap load_tensors(const Path& path) {
  TensorMap tensors;
  for (const auto& [name, layout, load] : open_safetensors(path)) {
    *layout.storage() = load();
    tensors[name] = layout;
  }
  return tensors;
}

void save_tensors(const Path& path, const TensorMap& tensors) {
  std::vector<StoredTensor> entries;
  for (const auto& [name, tensor] : tensors) {
    const auto load = [&tensor = tensor] {
      if (is_contiguous(tensor) && same(tensor.offset(), 0)) return *tensor.storage();
      const Tensor packed = Tensor::on_host(tensor.dtype(), tensor.shape());
      copy_elements(packed, tensor);
      return *packed.storage();
    };
    entries.push_back({name, Tensor::fresh(tensor.dtype(), tensor.shape()), load});
  }
  OutputFile file(path);
  write_safetensors(file, entries);
  file.commit();
}

}  // namespace primref
