#include "engine/pool.hpp"

namespace tenon::models {

Pool::Pool(int64_t size) : places_(size) {
  for (int32_t place = 0; place < size; ++place) {
    places_[place].entry = empty_.insert(empty_.end(), place);
  }
}

int32_t Pool::take() {
  std::list<int32_t>& list = empty_.empty() ? idle_ : empty_;
  used_.splice(used_.end(), list, list.begin());
  places_[used_.back()].users = 1;
  return used_.back();
}

void Pool::hold(int32_t place) {
  if (places_[place].users++ == 0) {
    used_.splice(used_.end(), idle_, places_[place].entry);
  }
}

void Pool::release(int32_t place, Contents contents) {
  if (--places_[place].users == 0) {
    std::list<int32_t>& list = contents == Contents::None ? empty_ : idle_;
    list.splice(contents == Contents::Valuable ? list.end() : list.begin(), used_,
                places_[place].entry);
  }
}

}  // namespace tenon::models
