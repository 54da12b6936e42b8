#include "sampling/cube.hpp"

namespace tenon::models {

CubeProgram::CubeProgram(int64_t units)
    : units_(units), lanes_(shared(TENON_TYPE_I32, 2 * units)), found_(shared(TENON_TYPE_I32, 2)) {}

CubeProgram::Scanned CubeProgram::scan(Term own, TenonOpcode combine) {
  const auto as = [](Term value, TenonType type) {
    return value.type() == type ? value : bitcast(value, type);
  };
  int64_t row = 0;
  const auto exchange = [&](Term value, Term source) {
    row = units_ - row;
    lanes_.store(unit() + integer(row), as(value, TENON_TYPE_I32));
    sync(TENON_SCOPE_CUBE);
    return as(lanes_[source + integer(row)], own.type());
  };
  Term running = own;
  for (int64_t distance = 1; distance < units_; distance *= 2) {
    const Term source = unit() - integer(distance);
    const Term earlier = exchange(running, maximum(source, 0));
    running = select(source >= 0, sdk::apply(combine, earlier, running), running);
  }
  const Term total = exchange(running, integer(units_ - 1));
  sync(TENON_SCOPE_CUBE);
  return {running, total};
}

CubeProgram::Found CubeProgram::find(int64_t count, const Function& weight_at,
                                     const Function& target_of) {
  when(unit() < 2, [&] { found_.store(unit(), integer(0)); });  // in case all weights are 0
  const int64_t share = (count + units_ - 1) / units_;
  const Term first = unit() * integer(share);
  std::vector<Term> weights;
  Term own = integer(0);
  for (int64_t i = 0; i < share; ++i) {
    const Term index = first + integer(i);
    const Term weight = weight_at(minimum(index, integer(count - 1)));
    weights.push_back(select(index < integer(count), weight, integer(0)));
    own = own + weights.back();
  }

  const Scanned sums = scan(own, TENON_IR_ADD);
  Term rest = maximum(minimum(target_of(sums.total), sums.total), 1) - (sums.running - own);
  for (int64_t i = 0; i < share; ++i) {
    when((rest > 0) & (rest <= weights[i]), [&] {
      found_.store(0, first + integer(i));
      found_.store(1, rest);
    });
    rest = rest - weights[i];
  }
  sync(TENON_SCOPE_CUBE);
  const Found found{found_[0], found_[1]};
  sync(TENON_SCOPE_CUBE);
  return found;
}

}  // namespace tenon::models
