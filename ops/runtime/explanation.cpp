#include "ops/runtime/explanation.h"

#include <algorithm>
#include <memory>
#include <sstream>

#include "csrc/cpu/kernels.h"
#include "csrc/cuda/kernels.h"

namespace blit::ops {
namespace {

thread_local std::unique_ptr<Explanation> explanation;

std::string device_name(int device) {
  return device == kHost ? "cpu" : "cuda:" + std::to_string(device);
}

std::string queue_name(Queue queue) {
  constexpr const char* kRoles[] = {"", " (in)", " (out)"};
  return device_name(queue.device) + kRoles[static_cast<int>(queue.role)];
}

std::string event_name(Event event) {
  return "event " + std::to_string(event.id) + " of " + device_name(event.device);
}

void add_once(std::vector<std::string>& names, const std::string& name) {
  if (std::find(names.begin(), names.end(), name) == names.end()) names.push_back(name);
}

// No text here has a character that JSON must escape.
template <class T>
std::string json_list(const std::vector<T>& items) {
  const char* quote = std::is_same_v<T, std::string> ? "\"" : "";
  std::ostringstream out;
  out.imbue(std::locale::classic());
  for (const T& item : items) out << (&item == items.data() ? "" : ", ") << quote << item << quote;
  return "[" + out.str() + "]";
}

}  // namespace

void Explanation::begin() { explanation = std::make_unique<Explanation>(); }

std::string Explanation::end() {
  const std::unique_ptr<Explanation> finished = std::move(explanation);
  return finished ? finished->to_json() : "{}";
}

Explanation* Explanation::active() { return explanation.get(); }

void Explanation::note(Queue queue, const std::string& text) {
  steps_.push_back(queue_name(queue) + ": " + text);
}

void Explanation::note_kernel(Queue queue, const std::string& name, int64_t launches) {
  add_once(kernels_, name);
  if (!queue.on_host()) launches_ += launches;
}

void Explanation::run(Queue queue, const Plan& plan, bool streaming) {
  if (shape_.empty()) {
    for (const JointAxis& axis : plan.axes) shape_.insert(shape_.begin(), axis.size);
  }
  const cpu::Stores stores = streaming ? cpu::Stores::Streaming : cpu::Stores::ByWorkSize;
  note_kernel(queue, queue.on_host() ? cpu::kernel_name(plan, stores) : name_of(plan.walk), 1);
  note(queue, to_string(plan));
}

void Explanation::run(Queue queue, const Job& job) {
  note_kernel(queue, job.name, job.launches);
  note(queue, job.name);
}

void Explanation::transfer(Queue queue, const Dma& dma) {
  ++transfers_;
  const std::string rows = dma.rows > 1 ? std::to_string(dma.rows) + " rows of " : "";
  note(queue, "dma of " + rows + std::to_string(dma.row_bytes) + " bytes, " +
                  device_name(dma.src_device) + " > " + device_name(dma.dst_device));
}

void Explanation::write(Queue queue, Address /*dst*/, Address /*src*/, int64_t bytes) {
  run(queue, Job{"write bytes", ceil_div(bytes, cuda::kBytesPerWrite), {}, {}});
}

void Explanation::record(Queue queue, int event_id) {
  note(queue, "record " + event_name({queue.device, event_id}));
}

void Explanation::wait(Queue queue, Event event) {
  waits_ |= queue.on_host();
  note(queue, "wait for " + event_name(event));
}

void Explanation::synchronize(Queue queue) {
  waits_ = true;
  note({}, "wait for " + queue_name(queue));
}

// Aligned like real scratch, and where no tensor can be.
Address Explanation::allocate(Site site, int64_t bytes) {
  constexpr Address kNowhere = Address{1} << 60;
  constexpr int64_t kSpacing = int64_t{1} << 40;
  Usage& usage = !site.on_host() ? gpu_ : site.memory == Memory::Pinned ? pinned_ : pageable_;
  usage.peak = std::max(usage.peak, usage.now += bytes);
  const Address address = kNowhere + std::ssize(scratch_) * kSpacing;
  scratch_[address] = {&usage, bytes};
  return address;
}

void Explanation::release(Address scratch) {
  const auto [usage, bytes] = scratch_.at(scratch);
  usage->now -= bytes;
}

PeerAccess Explanation::peer_access(int device, int other) {
  return machine_->peer_access(device, other);
}

bool Explanation::reaches(int device, Address address) {
  return scratch_.contains(address) || machine_->reaches(device, address);
}

bool Explanation::can_spare_a_kernel(int /*device*/) { return true; }  // As on an idle GPU.

bool Explanation::capturing(int device) { return machine_->capturing(device); }

bool Explanation::reads_pageable_memory(int device) {
  return machine_->reads_pageable_memory(device);
}

void Explanation::announce(const char* route) { add_once(routes_, route); }

std::string Explanation::to_json() const {
  const auto field = [](const char* name, const std::string& value) {
    return std::string("\"") + name + "\": " + value + ", ";
  };
  return "{" + field("routes", json_list(routes_)) + field("kernels", json_list(kernels_)) +
         field("shape", json_list(shape_)) + field("launches", std::to_string(launches_)) +
         field("transfers", std::to_string(transfers_)) +
         field("gpu_scratch_bytes", std::to_string(gpu_.peak)) +
         field("pinned_scratch_bytes", std::to_string(pinned_.peak)) +
         field("pageable_scratch_bytes", std::to_string(pageable_.peak)) +
         field("waits", waits_ ? "true" : "false") + "\"steps\": " + json_list(steps_) + "}";
}

}  // namespace blit::ops
