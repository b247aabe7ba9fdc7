#include "csrc/host/crowding.h"

namespace blit {

Crowding& Crowding::shared() {
  static Crowding crowding;
  return crowding;
}

void Crowding::judge(const TransferThreads::Effort& effort, int64_t bytes, int64_t patience) {
  constexpr double kLeastSpeedUp = 1.7;  // Alone, a ring can be this much slower than the driver.
  constexpr int64_t kAsidePerTry = 24;   // So that the tries cost a few percent.
  const auto alone =
      effort.on_own_parts * effort.all_parts / std::max<int64_t>(effort.own_parts, 1);
  if (effort.own_parts == 0 || alone > kLeastSpeedUp * effort.in_all) {
    failures_ = 0;
    aside_bytes_ = 0;
  } else if (++failures_ >= patience) {
    failures_ = 0;
    aside_bytes_ = kAsidePerTry * patience * bytes;
  }
}

bool Crowding::steps_aside(int64_t bytes) {
  return aside_bytes_ >= bytes && aside_bytes_.fetch_sub(bytes) >= bytes;
}

}  // namespace blit
