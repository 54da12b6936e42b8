#include "tenon/sdk/gpu/dispatch.hpp"

#include <cstring>

namespace tenon::sdk::gpu {

LaunchInteger launch_constant(int64_t value) {
  return [value](SymbolValues) { return value; };
}

LaunchInteger launch_dim(Dim dim) {
  return [dim](SymbolValues symbols) { return dim.at(symbols); };
}

LaunchInteger launch_count(std::span<const Dim> sizes) {
  LaunchInteger count = launch_constant(1);
  for (const Dim size : sizes) {
    count = times(std::move(count), launch_dim(size));
  }
  return count;
}

LaunchInteger plus(LaunchInteger first, LaunchInteger second) {
  return [left = std::move(first), right = std::move(second)](SymbolValues symbols) {
    return left(symbols) + right(symbols);
  };
}

LaunchInteger times(LaunchInteger first, LaunchInteger second) {
  return [left = std::move(first), right = std::move(second)](SymbolValues symbols) {
    return left(symbols) * right(symbols);
  };
}

LaunchInteger at_most(LaunchInteger count, int64_t most) {
  return
      [all = std::move(count), most](SymbolValues symbols) { return std::min(all(symbols), most); };
}

LaunchInteger divided_up(LaunchInteger count, int64_t step) {
  return [all = std::move(count), step](SymbolValues symbols) {
    return divide_up(all(symbols), step);
  };
}

Region Place::find(std::span<const Tensor> operands, const Region& scratch,
                   const Region& persistent) const {
  Region region = part == Part::Data          ? operands[operand].data
                  : part == Part::Scales      ? operands[operand].scales
                  : part == Part::TensorScale ? operands[operand].tensor_scale
                  : part == Part::Scratch     ? scratch
                                              : persistent;
  region.offset += offset;
  return region;
}

std::string Dispatch::constant_macros() const {
  std::string macros;
  for (const auto& [constant, value] : constants) {
    macros += text("#define ", constant, " ", value, "\n");
  }
  return macros;
}

std::string Dispatch::argument_members() const {
  std::string members;
  for (const Address& address : addresses) {
    members += text("tn_address ", address.name, ";\n");
  }
  for (const Number& number : numbers) {
    members += text(number.type_name(), " ", number.name, ";\n");
  }
  return members;
}

size_t Dispatch::number_bytes() const {
  size_t bytes = 0;
  for (const Number& number : numbers) {
    bytes += number.bytes();
  }
  return bytes;
}

void Dispatch::write_numbers(SymbolValues symbols, std::byte* target) const {
  static_assert(std::endian::native == std::endian::little);
  for (const Number& number : numbers) {
    const int64_t value = number.value(symbols);
    std::memcpy(target, &value, number.bytes());
    target += number.bytes();
  }
}

Estimate Work::estimate(SymbolValues symbols) const {
  Estimate found;
  for (const Dispatch& dispatch : dispatches) {
    const int64_t cubes = dispatch.cubes(symbols);
    if (found.cube_count == 0 || (cubes > 0 && dispatch.shared_bytes >= found.shared_bytes)) {
      found = {dispatch.units, cubes, dispatch.shared_bytes};
    }
  }
  return found;
}

}  // namespace tenon::sdk::gpu
