// Reading a format's fields in the kernel IR: what its decoder and its fast readers share.
#pragma once

#include <functional>

#include "tenon/sdk/expression.hpp"
#include "tenon/sdk/formats/format.hpp"

namespace tenon::sdk {

/// `function(index)`, for an index below `count`, a power of two. Each bit of the index must add
/// the same amount whatever the others are, as it does to the place of a field's entry.
Term affine(Term index, int64_t count, const std::function<int64_t(int64_t)>& function);

/// `width` bits of an I32, from bit `shift` up.
Term bits_of(Term word, Term shift, int width);

/// A field's stored bits, given those of each slice.
Term joined(const Field& field, const std::function<Term(const Slice&)>& read);

/// What a field's stored bits stand for.
Term number_of(const Field& field, Term stored);

/// The eight sign bits of a codebook format that stores eight, or seven.
Term eight_signs(const Field& signs, Term stored);

}  // namespace tenon::sdk
