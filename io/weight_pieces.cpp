#include <primref/io/weight_pieces.h>

#include <cstring>

namespace primref {
namespace {

struct PiecewiseLoader {
  Storage operator()() const {
    Storage storage = Storage::on_host(bytes);
    std::byte* next = storage.data.get();
    pieces([&](std::string_view piece) {
      std::memcpy(next, piece.data(), piece.size());
      next += piece.size();
    });
    return storage;
  }

  int64_t bytes;
  std::function<void(ByteSink)> pieces;
};

}  // namespace

Weights weights_in_pieces(int64_t bytes, std::function<void(ByteSink)> pieces) {
  return {bytes, PiecewiseLoader{bytes, std::move(pieces)}};
}

void for_each_piece(const Weights& weights, ByteSink sink) {
  if (const auto* loader = weights.load.target<PiecewiseLoader>()) return loader->pieces(sink);
  const Storage storage = weights.load();
  sink({reinterpret_cast<const char*>(storage.data.get()), static_cast<size_t>(storage.bytes)});
}

}  // namespace primref
