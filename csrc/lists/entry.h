#pragma once

#include <forward_list>

#include "csrc/core/batch.h"
#include "csrc/exec/pair_chunks.h"

namespace blit {

// One entry of a list. Most are dense, and then their spans and elements say everything.
struct Entry {
  Span dst;
  Span src;  // Empty for a fill.
  Site dst_site;
  Site src_site;
  Conversion conversion;
  int64_t count;
  const Pair* strided = nullptr;

  Span span(End end) const { return end == End::Dst ? dst : src; }
  Site site(End end) const { return end == End::Dst ? dst_site : src_site; }
  Element element(End end) const { return end == End::Dst ? conversion.dst : conversion.src; }
  bool crosses_host_link() const { return dst_site.on_host() != src_site.on_host(); }
  bool is_flat() const { return strided == nullptr && conversion.moves_bits(); }
  End host_end() const { return dst_site.on_host() ? End::Dst : End::Src; }
  int gpu() const { return dst_site.on_host() ? src_site.device : dst_site.device; }

  DenseRun run() const { return {dst.begin, src.begin, count}; }
  Pair pair() const {
    if (strided != nullptr) return *strided;
    return {Layout::contiguous(dst.begin, conversion.dst, count),
            Layout::contiguous(src.begin, conversion.src, count), count};
  }
};

// Makes entries, and keeps the layouts of those that need them.
class Entries {
 public:
  void reserve(size_t count) { entries_.reserve(count); }
  void add(const Layout& dst, const Layout& src, int64_t count, Site dst_site, Site src_site);
  void add_dense(const Entry& entry) { entries_.push_back(entry); }
  void add_fill(const Layout& dst, Site site);
  std::vector<Entry>& all() { return entries_; }
  const std::vector<Entry>& all() const { return entries_; }

 private:
  std::vector<Entry> entries_;
  std::forward_list<Pair> layouts_;
};

}  // namespace blit
