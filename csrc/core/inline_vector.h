#pragma once

#include <algorithm>
#include <initializer_list>
#include <stdexcept>

namespace blit {

// A vector of trivial values that never allocates. Creating and copying one touch only the
// entries in use, so a capacity that fits any rank costs a small call nothing.
template <class T, int Capacity>
class InlineVector {
 public:
  InlineVector() {}  // NOLINT(modernize-use-equals-default): `= default` would allow zeroing.
  InlineVector(std::initializer_list<T> values) {
    for (const T& value : values) push_back(value);
  }
  InlineVector(const InlineVector& other) : size_(other.size_) {
    std::copy_n(other.items_, size_, items_);
  }
  InlineVector& operator=(const InlineVector& other) {
    if (this != &other) {
      size_ = other.size_;
      std::copy_n(other.items_, size_, items_);
    }
    return *this;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T& operator[](int index) { return items_[index]; }
  const T& operator[](int index) const { return items_[index]; }
  T& back() { return items_[size_ - 1]; }
  const T& back() const { return items_[size_ - 1]; }
  T* begin() { return items_; }
  T* end() { return items_ + size_; }
  const T* begin() const { return items_; }
  const T* end() const { return items_ + size_; }

  void push_back(const T& value) {
    if (size_ == Capacity) throw std::length_error("blit: too many axes");
    items_[size_++] = value;
  }
  void insert(int index, T value) {
    push_back(value);
    std::rotate(begin() + index, end() - 1, end());
  }
  T take(int index) {
    T value = items_[index];
    std::copy(begin() + index + 1, end(), begin() + index);
    --size_;
    return value;
  }
  void truncate(int size) { size_ = size; }

 private:
  int size_ = 0;
  T items_[Capacity];
};

}  // namespace blit
