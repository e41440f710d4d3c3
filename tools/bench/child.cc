#include "bench/child.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <memory>
#include <vector>

#include "nlohmann/json.hpp"

namespace primcache::bench {

Figures FiguresInChild(const std::function<Figures()>& measure) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::tmpfile(),
                                                             std::fclose);
  const pid_t child = file == nullptr ? -1 : fork();
  if (child == 0) {
    // CBOR, unlike JSON's text, holds an infinite ratio.
    const std::vector<uint8_t> bytes = nlohmann::json::to_cbor(measure());
    std::fwrite(bytes.data(), 1, bytes.size(), file.get());
    _exit(std::fflush(file.get()));
  }
  if (int status = 0; child < 0 || waitpid(child, &status, 0) != child ||
                      status != 0 || std::fseek(file.get(), 0, SEEK_SET) != 0) {
    Fail(absl::InternalError("the process that measures failed"));
  }
  return nlohmann::json::from_cbor(file.get()).get<Figures>();
}

double InChild(const std::function<double()>& measure) {
  return FiguresInChild([&] { return Figures{{"only", measure()}}; })
      .at("only");
}

}  // namespace primcache::bench
