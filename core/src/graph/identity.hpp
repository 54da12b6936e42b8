// Identities tell that two constants hold the same bytes, without reading those bytes.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace tenon::core {

struct Graph;

/// A UUID. Memory with equal identities has equal bytes. An address is never part of one: the
/// memory there may be rewritten, or freed and used again.
using Identity = std::array<uint8_t, 16>;

/// A constant of up to so many bytes is cheap to identify by hashing them.
constexpr uint64_t kMostHashedBytes = 65536;

/// Equal to no other.
Identity unique_identity();
/// Of the bytes that an application's key names.
Identity identity_of_key(std::string_view key);
/// Of the bytes that `step` makes from those of `source`.
Identity derived_identity(const Identity& source, std::string_view step);

/// Hashes each small constant that has no identity. It is called on compiling, since an application
/// may rewrite a constant between two compilations.
void identify_small_constants(Graph& graph);
/// Of a constant, or of all parts of a quantized one together with its scheme.
std::optional<Identity> identity_of(const Graph& graph, int32_t storage);
/// Identifies what the nodes write, in a graph that reads only constants and has no symbols.
void identify_results(Graph& graph);

}  // namespace tenon::core
