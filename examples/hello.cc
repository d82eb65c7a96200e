// A complete server and client. Run "hello server :7000", and then "hello client localhost:7000".
#include <sluice/sluice.hpp>

#include <iostream>

using namespace std::chrono_literals;

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: hello server|client HOST:PORT");
  const sluice::Context context = sluice::Context::create().value();
  sluice::Worker worker = context.create_worker().value();
  char text[64];
  constexpr sluice::Tag kQuestion = 1, kAnswer = 2;

  if (argv[1] == std::string("server")) {
    sluice::Listener listener = worker.listen(argv[2]).value();
    std::cout << listener.address() << std::endl;
    sluice::Endpoint client = listener.accept().value();
    const size_t size = worker.receive(text, kQuestion).wait(5s)->size;
    client.send("Hello, " + std::string(text, size), kAnswer).wait(5s).check();
  } else {
    sluice::Endpoint server = worker.connect(argv[2]).value();
    server.send("world", kQuestion).wait(5s).check();
    const size_t size = worker.receive(text, kAnswer).wait(5s)->size;
    std::cout << std::string_view(text, size) << std::endl;
  }
} catch (const std::exception& error) {
  std::cerr << "hello: " << error.what() << '\n';
  return 1;
}
