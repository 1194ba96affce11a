// Runs every target on one seed after another: `fuzz SECONDS [SEED]`. `fuzz digests` prints what builds must agree on.
#include <chrono>
#include <cinttypes>
#include <csignal>

#include "fuzz.hpp"
#include "simd.hpp"

using namespace brewery::fuzz;

namespace {

volatile uint64_t seed;

void report_seed(int) {
  std::fprintf(stderr, "Replay with: make -C fuzz run SEED=%" PRIu64 "\n", seed);
  std::_Exit(1);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 1 && argv[1] == std::string("digests")) return print_digests(), 0;
  const std::vector<std::string> sets = brewery::instruction_sets();
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::seconds(argc > 1 ? std::stoi(argv[1]) : 10);
  const uint64_t first = argc > 2 ? std::stoull(argv[2]) : uint64_t{std::random_device()()} << 24;
  std::signal(SIGABRT, report_seed);
  seed = first;
  do {
    for (const auto target : {scan_and_encode, parse_and_print, split_and_round, scan_json}) {
      Random random(seed);
      brewery::use_instruction_set(sets[seed % sets.size()]);
      target(random);
    }
    seed = seed + 1;
  } while (Clock::now() < deadline);
  std::printf("%" PRIu64 " seeds from %" PRIu64 " passed\n", seed - first, first);
}
