#include "speed/workload.hpp"

#include <algorithm>

#include "harness/images.hpp"
#include "harness/requests.hpp"
#include "tenon/sdk/error.hpp"

namespace tenon::conformance {
namespace {

/// Transfers go in pieces of about this size, which spares the host a copy of each operand.
constexpr uint64_t kPieceBytes = 4 << 20;

Bytes repeated(std::span<const uint8_t> tile, uint64_t bytes) {
  Bytes all;
  all.reserve(bytes);
  while (all.size() < bytes) {
    const auto part = tile.first(std::min(tile.size(), bytes - all.size()));
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

/// Checks a large result against its tile's. Each is seen as rows, by its first axis.
class TileCheck {
 public:
  TileCheck(TenonType type, const reference::Array& tile)
      : type_(type), size_(sdk::type_bytes(type)), tile_(tile), accepted_(tile.shape[0]) {}

  void check_row(int64_t row, std::span<const uint8_t> bytes) {
    const size_t period = tile_.elements.size() / accepted_.size();
    const size_t tile_row = row % accepted_.size();
    for (size_t column = 0; column * size_ < bytes.size(); column += period) {
      const auto rest = bytes.subspan(column * size_);
      const auto run = rest.first(std::min(rest.size(), period * size_));
      // Most repeats have the same bits, which are quicker to compare than numbers.
      if (!std::ranges::equal(run, accepted_[tile_row])) {
        check_run(run, &tile_.elements[tile_row * period], row, column);
        accepted_[tile_row].assign(run.begin(), run.end());
      }
    }
  }

 private:
  void check_run(std::span<const uint8_t> run, const reference::Number* due, int64_t row,
                 size_t column) const {
    for (size_t i = 0; i * size_ < run.size(); ++i) {
      const reference::Number got = reference::load(type_, &run[i * size_]);
      if (!reference::acceptable(type_, due[i], got)) {
        throw Failure(sdk::text("element ", column + i, " of row ", row, " of the result is ",
                                got.value, ", and should be ", due[i].value));
      }
    }
  }

  TenonType type_;
  size_t size_;
  const reference::Array& tile_;
  std::vector<Bytes> accepted_;  // the last run that was right, for each row of the tile
};

}  // namespace

Workload::Workload(const Session& session, const StandardKernel& kernel, int64_t size)
    : session_(session), request_(kernel.problem({size, false}).request) {
  Problem tile = kernel.problem({size, true});
  request_.precision = tile.request.precision = session.precision_for(TENON_PRECISION_HALF);
  if (!kernel.is_transfer) {
    session.propose(request_);  // spares the reference's time if the plugin declines
  }
  std::vector<Images> images = Expectation(tile, 0, session.target.seed).before();
  std::vector<reference::Memory> memory;
  for (Images& each : images) {
    memory.push_back({&each[0].bytes[each[0].origin]});
  }
  expected_ =
      reference::evaluate(*sdk::AbiRequest(tile.request).get(), memory, {}, false, {}).back();

  for (int32_t i = 0; i + 1 < std::ssize(memory); ++i) {
    buffers_.push_back(place_input(i, {memory[i].data, dense_bytes(tile.request.values[i])}));
  }
  buffers_.push_back(session.allocate(dense_bytes(request_.values.back())));
  if (!kernel.is_transfer) {
    std::vector<TenonRegion> operands;
    for (const Owned<TenonBuffer>& buffer : buffers_) {
      operands.push_back({buffer.get(), 0});
    }
    Prepared prepared(session, request_);
    bound_.emplace(prepared, operands);
  }
}

Owned<TenonBuffer> Workload::place_input(int32_t operand, std::span<const uint8_t> tile) {
  sdk::Value& value = request_.values[operand];
  TenonQueue* queue = session_.queue.get();
  const uint64_t bytes = dense_bytes(value);
  const auto* packing = session_.find_extension<TenonPackingExtension>(TENON_PACKING_EXTENSION,
                                                                       TENON_PACKING_VERSION);
  uint64_t packed_bytes = 0;
  if (packing != nullptr && value.role == TENON_ROLE_CONSTANT) {
    const Lent request(request_);
    const TenonUse use{sizeof use, static_cast<uint32_t>(operand), request.get()};
    check(packing->choose(session_.device.get(), &use, 1, sizeof use, &value.layout, &packed_bytes),
          "choose");
  }
  Owned<TenonBuffer> buffer = session_.allocate(value.layout != 0 ? packed_bytes : bytes);
  if (packing != nullptr && value.layout != 0) {
    check(packing->pack(queue, &Lent(request_).get()->values[operand], repeated(tile, bytes).data(),
                        nullptr, nullptr, {buffer.get(), 0}),
          "pack");
    return buffer;
  }
  const Bytes piece = repeated(tile, (kPieceBytes / tile.size() + 1) * tile.size());
  for (uint64_t offset = 0; offset < bytes; offset += piece.size()) {
    check(session_.api.write(queue, {buffer.get(), offset}, piece.data(),
                             std::min(piece.size(), bytes - offset)),
          "write");
  }
  return buffer;
}

void Workload::submit() const {
  if (bound_) {
    session_.launch(session_.queue.get(), bound_->at());
    return;
  }
  check(session_.api.copy(session_.queue.get(), result(), {buffers_[0].get(), 0},
                          dense_bytes(request_.values[0])),
        "copy");
}

void Workload::poison_result() const {
  check(session_.api.fill(session_.queue.get(), result(), kPoison,
                          dense_bytes(request_.values.back())),
        "fill");
}

void Workload::verify_result() const {
  const sdk::Value& value = request_.values.back();
  const uint64_t rows = value.size(0).factor;
  const uint64_t row_bytes = dense_bytes(value) / rows;
  const uint64_t piece_rows = kPieceBytes / row_bytes + 1;
  TileCheck tile(value.type, expected_);
  for (uint64_t first = 0; first < rows; first += piece_rows) {
    const uint64_t count = std::min(piece_rows, rows - first);
    const Bytes piece = session_.download(result().buffer, count * row_bytes, first * row_bytes);
    for (uint64_t i = 0; i < count; ++i) {
      tile.check_row(static_cast<int64_t>(first + i),
                     std::span(piece).subspan(i * row_bytes, row_bytes));
    }
  }
}

}  // namespace tenon::conformance
