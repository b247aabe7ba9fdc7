#include "ops/runtime/settings.h"

#include <stdexcept>
#include <string>
#include <utility>

#include "csrc/cpu/tuning.h"
#include "ops/runtime/failing_runtime.h"

namespace blit::ops {

Settings& settings() {
  static Settings instance;
  return instance;
}

int64_t exchange_setting(std::string_view name, int64_t value) {
  if (name.starts_with("cpu_")) return cpu::exchange_tuning(std::string(name.substr(4)), value);
#define BLIT_SETTING(path) \
  { #path, &settings().path }
  const std::pair<std::string_view, int64_t*> table[] = {
      BLIT_SETTING(limits.plan.max_count),
      BLIT_SETTING(limits.walk.min_ragged_row_vectors),
      BLIT_SETTING(limits.walk.min_tile_count),
      BLIT_SETTING(limits.slots),
      BLIT_SETTING(limits.pinned_chunk_bytes),
      BLIT_SETTING(limits.ring_slots),
      BLIT_SETTING(limits.download_ring_slots),
      BLIT_SETTING(limits.ring_chunk_bytes),
      BLIT_SETTING(limits.min_touch_bytes),
      BLIT_SETTING(limits.touch_ahead_chunks),
      BLIT_SETTING(limits.min_chunk_bytes),
      BLIT_SETTING(limits.min_chunks),
      BLIT_SETTING(limits.mapped_kernel_bytes),
      BLIT_SETTING(limits.mapped_scatter_count),
      BLIT_SETTING(limits.driver_pageable_bytes),
      BLIT_SETTING(limits.host_packing_bytes),
      BLIT_SETTING(limits.max_written_bytes),
      BLIT_SETTING(limits.streaming_bytes),
      BLIT_SETTING(limits.upload_streaming_threads),
      BLIT_SETTING(limits.download_streaming_threads),
      BLIT_SETTING(limits.short_share_bytes),
      BLIT_SETTING(limits.short_share_threads),
      BLIT_SETTING(limits.crowded_transfers),
      BLIT_SETTING(limits.min_engine_entry_bytes),
      BLIT_SETTING(limits.min_kernel_entries),
      BLIT_SETTING(limits.min_list_dma_bytes),
      BLIT_SETTING(limits.min_list_chunk_bytes),
      BLIT_SETTING(limits.max_box_count),
      BLIT_SETTING(limits.max_host_block_bytes),
      BLIT_SETTING(limits.part_round_bytes),
      BLIT_SETTING(limits.own_launch_factor),
      BLIT_SETTING(limits.own_broadcast_bytes),
      BLIT_SETTING(limits.own_broadcast_run_bytes),
      BLIT_SETTING(limits.four_bit_scratch_bytes),
      BLIT_SETTING(limits.thin_row_blocks),
      BLIT_SETTING(limits.thin_row_threads),
      BLIT_SETTING(limits.min_dma_row_bytes),
      BLIT_SETTING(limits.min_dma_bytes),
      BLIT_SETTING(limits.max_dma_pitch),
      BLIT_SETTING(cuda.row_threads),
      BLIT_SETTING(cuda.widening_row_threads),
      BLIT_SETTING(cuda.line_bytes),
      BLIT_SETTING(cuda.long_row_bytes),
      BLIT_SETTING(cuda.row_group_bytes),
      BLIT_SETTING(cuda.max_tile_bytes),
      BLIT_SETTING(cuda.max_tile_threads),
      BLIT_SETTING(cuda.early_launch),
      BLIT_SETTING(cuda.search_elements),
      BLIT_SETTING(cuda.strided_threads),
      BLIT_SETTING(cuda.few_strided_threads),
      BLIT_SETTING(cuda.batch_threads),
      BLIT_SETTING(cuda.elements_for_each_turn),
      BLIT_SETTING(cuda.part_round_blocks),
      BLIT_SETTING(cuda.link_blocks),
      BLIT_SETTING(peer_access),
      BLIT_SETTING(serve_without_gain),
      BLIT_SETTING(rival_release),
      {"steps_until_failure", &FailingRuntime::countdown.steps},
      {"allocations_until_failure", &FailingRuntime::countdown.allocations},
  };
#undef BLIT_SETTING
  for (const auto& [path, field] : table) {
    if (path.substr(path.rfind('.') + 1) == name) return std::exchange(*field, value);
  }
  throw std::runtime_error("blit: there is no setting " + std::string(name));
}

}  // namespace blit::ops
