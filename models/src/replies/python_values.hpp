// The arguments of a call that is written as in Python.
#pragma once

#include "replies/cursor.hpp"

namespace tenon::models {

/// Reads `(a=1, b='text')` as an object. A value is a literal of Python or of JSON. Returns false
/// if the text is malformed or unfinished.
bool read_python_arguments(Cursor& cursor, OrderedJson& arguments);

}  // namespace tenon::models
