// A workload is one small call. There is one for each operation and kind of plan, for tests of what
// holds for them all.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tilefold/tilefold.hpp"

namespace tilefold {

struct Argument {
  enum Role { image, parameter };

  Dims shape;
  Type type = Type::f32;
  Role role = image;
  bool written = false;
};

struct Workload {
  using Tensors = std::span<const Tensor>;
  using Run = std::function<void(Tensors, Call)>;

  std::string name;
  std::vector<Argument> arguments;
  std::function<Run(Tensors)> make_layer;
  float tolerance = 0;      // Between plans and layouts. The data are integers, so most are exact.
  bool is_network = false;  // Its results then depend on whole images.
};

// Each image has 16 channels, and a layer's window reaches one row up and one down.
std::vector<Workload> workloads(int64_t batch = 2, int64_t height = 4, int64_t width = 5);

// How a tensor lies in memory.
struct Placement {
  Layout layout = Layout::channels_last;
  int misalignment = 0;   // In bytes.
  bool reversed = false;  // Every stride is negative.
  int axis = -1;          // One that has another stride: this many elements beyond all the others.
  int64_t gap = 0;
  bool same_rows = false;    // An input's values do not depend on its axis 2,
  bool shares_rows = false;  // and its stride there is 0.
};

// Mapped pages, which take memory only once they are written.
class Pages {
 public:
  explicit Pages(int64_t bytes);
  ~Pages();
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;

  std::byte* data() const { return data_; }
  void make_read_only() const;

 private:
  std::byte* data_;
  int64_t bytes_;
};

int64_t element_bytes(Type type);
float value_at(const void* element, Type type);

// A workload's tensors. Its inputs are read-only, and hold the same values in any placement.
class Trial {
 public:
  static constexpr float kUnwritten = 77;

  explicit Trial(Workload workload, const Placement& placement = {});

  Workload::Run make_layer() const { return workload_.make_layer(tensors_); }
  std::span<const Tensor> tensors() const { return tensors_; }

  // Gives all the results in logical order, and resets them to kUnwritten.
  std::vector<float> take_results() const;
  std::vector<float> run(const Workload::Run& layer, const Call& call = {}) const;
  std::vector<float> run() const { return run(make_layer()); }

  bool agree(std::span<const float> a, std::span<const float> b) const;

 private:
  Workload workload_;
  std::vector<std::unique_ptr<Pages>> pages_;
  std::vector<Tensor> tensors_;
};

// TILEFOLD_TEST_EFFORT, or 1.
double host_test_effort();

}  // namespace tilefold
