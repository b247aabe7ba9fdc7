// Reads a sweep, says how well today's weights choose on it, and prints those that choose best.
#include <cmath>
#include <iostream>
#include <numeric>
#include <utility>

#include "csrc/cuda/tile/weights.h"
#include "tools/fit_tiles/sample.h"

namespace blit::fit {
namespace {

using cuda::TileWeights;

#define BLIT_WEIGHT(name) \
  std::pair { #name, &TileWeights::name }
constexpr std::array kWeights{BLIT_WEIGHT(partial_sector), BLIT_WEIGHT(read_run),
                              BLIT_WEIGHT(page_start),     BLIT_WEIGHT(set_up),
                              BLIT_WEIGHT(axis),           BLIT_WEIGHT(halo),
                              BLIT_WEIGHT(pass),           BLIT_WEIGHT(lane),
                              BLIT_WEIGHT(edge_lane),      BLIT_WEIGHT(cycles_per_instruction),
                              BLIT_WEIGHT(latency),        BLIT_WEIGHT(last_blocks)};
#undef BLIT_WEIGHT
static_assert(kWeights.size() * sizeof(float) == sizeof(TileWeights));

struct Candidate {
  cuda::TileCost cost;
  int threads;
  float share;  // Of the quickest one's speed.
};

struct Choice {
  std::vector<Candidate> candidates;
  float strided_share;
};

struct Sweep {
  cuda::DeviceFacts device{};
  std::vector<Choice> choices;

  explicit Sweep(std::istream& in) {
    read(in, device);
    for (Sample sample; read(in, sample);) {
      const Plan plan = Copy(sample.layout).plan;
      if (plan.walk != Walk::Tile) continue;
      float least = INFINITY;
      for (const auto& [_, time] : sample.tiles) least = std::min(least, time);
      Choice choice{{}, least / sample.strided};
      for (const cuda::TileShape& shape : candidates_of(plan, device)) {
        const auto timed = sample.tiles.find(name_of(shape));
        if (timed == sample.tiles.end()) continue;
        choice.candidates.push_back({{cuda::PlanSide::dst(plan), cuda::PlanSide::src(plan), shape},
                                     shape.threads,
                                     least / timed->second});
      }
      if (!choice.candidates.empty()) choices.push_back(std::move(choice));
    }
    if (choices.empty()) throw std::runtime_error("the sweep has no timings for today's tiles");
  }

  // The share that a choice gets on average, if each prediction may be off by about `doubt`.
  float expected_share(const Choice& choice, const TileWeights& weights, float doubt) const {
    std::vector<float> times;
    times.reserve(choice.candidates.size());
    for (const Candidate& each : choice.candidates)
      times.push_back(each.cost.microseconds(each.threads, device, weights));
    const float least = std::ranges::min(times);
    float odds = 0;
    float share = 0;
    for (size_t i = 0; i < times.size(); ++i) {
      const float its_odds = std::exp((1 - times[i] / least) / doubt);
      odds += its_odds;
      share += its_odds * choice.candidates[i].share;
    }
    return share / odds;
  }

  // Doubt makes it smooth enough to search. One bad choice counts for more than many near misses.
  float loss(const TileWeights& weights) const {
    constexpr float kDoubt = 0.01F;
    constexpr float kBadMiss = 0.2F;
    float sum = 0;
    for (const Choice& choice : choices) {
      const float miss = 1 - expected_share(choice, weights, kDoubt);
      sum += miss + miss * miss / kBadMiss;
    }
    return sum / static_cast<float>(choices.size());
  }

  void report(const char* which, const TileWeights& weights) const {
    constexpr float kNoDoubt = 1e-7F;
    std::vector<float> shares;
    int behind = 0;
    for (const Choice& choice : choices) {
      shares.push_back(expected_share(choice, weights, kNoDoubt));
      behind += shares.back() < 0.9F * choice.strided_share ? 1 : 0;
    }
    std::ranges::sort(shares);
    std::cerr << which << " weights, as a share of the quickest tile over " << shares.size()
              << " layouts: mean "
              << std::reduce(shares.begin(), shares.end()) / static_cast<float>(shares.size())
              << ", tenth " << shares[shares.size() / 10] << ", worst " << shares[0] << ". "
              << behind << " are behind the Strided walk by over a tenth.\n";
  }
};

// One weight at a time, by ever finer factors. A weight moves only for a gain above the noise.
TileWeights fitted(const Sweep& sweep, TileWeights weights) {
  constexpr float kLeastGain = 2e-5F;
  float loss = sweep.loss(weights);
  for (const float factor : {2.0F, 1.4F, 1.15F}) {
    for (bool has_moved = true; std::exchange(has_moved, false);) {
      for (const auto& [_, weight] : kWeights) {
        for (const float step : {factor, 1 / factor}) {
          TileWeights tried = weights;
          tried.*weight *= step;
          if (const float its_loss = sweep.loss(tried); its_loss < loss - kLeastGain)
            std::tie(weights, loss, has_moved) = std::tuple(tried, its_loss, true);
        }
      }
    }
  }
  return weights;
}

void print_header(const Sweep& sweep, const TileWeights& weights) {
  std::cout << "// Written by `make fit-tiles`.\n#pragma once\n\n#include \"csrc/cuda/tile/cost.h\""
               "\n\nnamespace blit::cuda {\n\nconstexpr TileWeights kFittedWeights{\n";
  std::cout.precision(3);
  for (const auto& [name, weight] : kWeights) {
    std::cout << "    ." << name << " = " << std::fixed << weights.*weight << "F,\n";
    TileWeights without = weights;
    without.*weight = 0;
    std::cerr << "  without " << name << ", the loss is "
              << sweep.loss(without) / sweep.loss(weights) << " times as large\n";
  }
  std::cout << "};\n\n}  // namespace blit::cuda\n";
}

}  // namespace
}  // namespace blit::fit

int main() try {
  using namespace blit;
  std::cerr.precision(3);
  const fit::Sweep sweep(std::cin);
  sweep.report("Today's", cuda::kFittedWeights);
  const cuda::TileWeights weights = fit::fitted(sweep, cuda::kFittedWeights);
  sweep.report("Fitted", weights);
  fit::print_header(sweep, weights);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
