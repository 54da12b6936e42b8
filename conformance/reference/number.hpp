// Numbers of the reference: a float64 value, and how far a correct device may stray from it.
//
// Nothing in this folder uses the SDK's code: it is written from the ABI's headers alone.
#pragma once

#include <cstdint>

#include "tenon/plugin.h"

namespace tenon::reference {

constexpr double kF32Rounding = 0x1p-24;
constexpr double kLeastF32 = 0x1p-149;

struct Number {
  double value = 0;
  double error = 0;
  int64_t integer = 0;  // holds the value of integers and booleans exactly

  static Number whole(int64_t integer) { return {static_cast<double>(integer), 0, integer}; }
  /// A result that has been rounded to f32 at least once.
  static Number rounded(double value, double error);
};

bool is_real(TenonType type);
int bits_of(TenonType type);

double decode_real(TenonType type, uint32_t code);
uint32_t encode_real(TenonType type, double value);
double largest_real(TenonType type);
/// `value` as a store to `type` and a load would leave it.
Number narrow(TenonType type, const Number& value);

Number load(TenonType type, const uint8_t* place);
void store(TenonType type, uint8_t* place, const Number& value);

/// Whether a correct device may have stored `got` where `expected` is due.
bool acceptable(TenonType type, const Number& expected, const Number& got);

/// A sum accumulated in f32 in any order, of terms that may each have been rounded beforehand.
class Sum {
 public:
  /// With `correlated` terms, such as equal ones, their roundings are not taken to cancel.
  explicit Sum(bool correlated) : correlated_(correlated) {}

  /// `error` comes with the term; `rounding` is the most that rounding its factors may move it.
  void add(double term, double error, double rounding = 0);
  Number result() const;

 private:
  bool correlated_;
  double count_ = 0;
  double value_ = 0;
  double magnitude_ = 0;
  double squares_ = 0;
  double largest_prefix_ = 0;
  bool whole_terms_ = true;
  double error_ = 0;
  double rounding_ = 0;
  double rounding_squares_ = 0;
};

}  // namespace tenon::reference
