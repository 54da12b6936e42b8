// generate MODEL TEXT: continues a text by 16 tokens, on the best device.
#include <iostream>

#include "tenon/models.hpp"

int main(int argc, char** argv) try {
  using namespace tenon;
  if (argc != 3) {
    std::cerr << "usage: generate MODEL TEXT\n";
    return 2;
  }
  const Tokenizer tokenizer(argv[1]);
  const Session session{Context(), Model(argv[1])};
  const TextStream stream(tokenizer);
  session.feed(tokenizer.encode(argv[2]));
  for (int count = 0; count < 16; ++count) {
    const int32_t token = session.likeliest();
    if (tokenizer.is_end(token)) {
      break;
    }
    std::cout << stream.push(token) << std::flush;
    session.feed(token);
  }
  std::cout << stream.flush() << '\n';
} catch (const tenon::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
