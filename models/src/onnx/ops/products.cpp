// MatMul, Gemm and Einsum.
#include <algorithm>

#include "onnx/call.hpp"

namespace tenon::models::onnx {
namespace {

Term scaled(const Term& x, float factor) {
  return factor == 1        ? x
         : is_float(x.type) ? x * factor
                            : cast(cast(x, TENON_TYPE_F32) * factor, x.type);
}

Term product_of(const Call& c) {
  const auto turned = [&](const Term& x, const char* flag) {
    return c.flag(flag) && x.rank() > 1 ? moved(x, -1, -2) : x;
  };
  if (!multiply_as_integers(c[0], c[1], c.flag("transB") ? 0 : -1)) {
    return matmul(turned(c[0], "transA"), turned(c[1], "transB"));
  }
  const Terms& a = *c[0].coded;
  const Terms& b = *c[1].coded;
  const auto in_row = [](const Term& x) { return x.rank() > 1 ? reshape(x, {x.count()}) : x; };
  const Term sums = c.as("MatMulInteger",
                         {turned(a[0], "transA"), turned(b[0], "transB"), a[2], in_row(b[2])})[0];
  return cast(sums, TENON_TYPE_F32) * (a[1] * in_row(b[1]));
}

Term gemm_op(const Call& c) {
  const Term product = scaled(product_of(c), c.real("alpha", 1));
  return c.optional(2) && c.real("beta", 1) != 0 ? product + scaled(c[2], c.real("beta", 1))
                                                 : product;
}

/// An operand of Einsum, with a character for each axis. Those of an ellipsis are digits, from its
/// end.
struct Labelled {
  Term term;
  std::string labels;

  bool has(char label) const { return labels.find(label) != std::string::npos; }
  Dims sizes(const std::string& some) const {
    Dims all;
    std::ranges::transform(some, std::back_inserter(all),
                           [&](char label) { return term.shape[labels.find(label)]; });
    return all;
  }
  Term arranged(const std::string& order) const {
    require(std::ranges::is_permutation(order, labels), "its equation does not suit its inputs");
    Axes axes;
    std::ranges::transform(order, std::back_inserter(axes),
                           [&](char label) { return static_cast<int>(labels.find(label)); });
    return permute(term, axes);
  }

  void take_diagonals() {
    for (size_t first = 0; first < labels.size(); ++first) {
      if (const size_t second = labels.rfind(labels[first]); second != first) {
        const int64_t size = fixed(term.shape[first]);
        require(term.shape[second] == size, "the axes of a diagonal differ in size");
        const Term square =
            moved(moved(term, static_cast<int>(second), -1), static_cast<int>(first), -1);
        const Term flat =
            reshape(square, joined(square.sizes(0, square.rank() - 2), {size * size}));
        term = moved(slice(flat, -1, 0, size, size + 1), -1, static_cast<int>(first));
        labels.erase(second, 1);
        --first;
      }
    }
  }

  void sum_all_but(const std::string& needed) {
    for (int axis = term.rank(); axis-- > 0;) {
      if (needed.find(labels[axis]) == std::string::npos) {
        term = cast(squeezed(reduce("sum", term, axis), axis), term.type);
        labels.erase(axis, 1);
      }
    }
  }
};

Labelled contracted(Labelled a, Labelled b, const std::string& needed) {
  a.sum_all_but(needed + b.labels);
  b.sum_all_but(needed + a.labels);
  std::string batch;
  std::string summed;
  std::string rows;
  std::string columns;
  for (const char label : a.labels) {
    (!b.has(label) ? rows : needed.find(label) != std::string::npos ? batch : summed) += label;
  }
  std::ranges::copy_if(b.labels, std::back_inserter(columns),
                       [&](char label) { return !a.has(label); });
  Sizes& sizes = a.term.builder->sizes;
  const Dims terms = sizes.broadcast(a.sizes(summed), b.sizes(summed));
  const auto matrices = [&](const Labelled& side, const std::string& own) {
    const Term spread =
        broadcast(side.arranged(batch + own + summed), joined(side.sizes(batch + own), terms));
    return reshape(
        spread, joined(side.sizes(batch), {sizes.product(side.sizes(own)), sizes.product(terms)}));
  };
  const Term product = matmul(matrices(a, rows), moved(matrices(b, columns), -1, -2));
  return {reshape(product, joined(joined(product.sizes(0, product.rank() - 2), a.sizes(rows)),
                                  b.sizes(columns))),
          batch + rows + columns};
}

std::string with_ellipsis(std::string labels, int64_t axes) {
  if (const size_t dots = labels.find("..."); dots != std::string::npos) {
    require(axes >= 0 && axes <= TENON_MAX_RANK, "its equation does not suit its inputs");
    labels.replace(dots, 3, std::string("76543210").substr(TENON_MAX_RANK - axes));
  }
  return labels;
}

Term einsum_op(const Call& c) {
  std::string equation = c.attribute("equation").words;
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::istringstream left(equation.substr(0, arrow) + ",");
  std::vector<Labelled> operands;
  std::string all;
  for (std::string labels; std::getline(left, labels, ',');) {
    const Term& term = c[operands.size()];
    operands.push_back({term, with_ellipsis(labels, term.rank() + 3 - std::ssize(labels))});
    require(std::ssize(operands.back().labels) == term.rank(),
            "its equation does not suit its inputs");
    all += operands.back().labels;
    operands.back().take_diagonals();
  }
  require(operands.size() == c.inputs.size(), "its equation does not suit its inputs");
  std::ranges::sort(all);
  int64_t spread = 0;
  std::string implied = "...";
  for (const char label : all) {
    if (label >= '0' && label <= '7') {
      spread = label - '0' + 1;
    } else if (std::ranges::count(all, label) == 1) {
      implied += label;
    }
  }
  const std::string result =
      with_ellipsis(arrow == std::string::npos ? implied : equation.substr(arrow + 2), spread);
  Labelled total = operands[0];
  for (size_t next = 1; next < operands.size(); ++next) {
    std::string needed = result;
    for (const Labelled& later : std::span(operands).subspan(next + 1)) {
      needed += later.labels;
    }
    total = contracted(total, operands[next], needed);
  }
  total.sum_all_but(result);
  return total.arranged(result);
}

}  // namespace

void add_product_ops(OpTable& ops) {
  ops["MatMul"] = {"", product_of};
  ops["Gemm"] = {"alpha beta transA transB", gemm_op};
  ops["Einsum"] = {"equation", einsum_op};
}

}  // namespace tenon::models::onnx
