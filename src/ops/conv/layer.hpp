// A convolution's weights and options, and the drivers that it has made for the shapes it has seen.
#pragma once

#include <list>
#include <memory>
#include <span>

#include "base/fork_safe_locks.hpp"
#include "ops/conv/driver.hpp"
#include "ops/conv/panels.hpp"
#include "ops/conv/planner.hpp"
#include "ops/conv/settings.hpp"

namespace tilefold::impl::conv {

struct Call {
  Tensor input;
  Tensor output;
  std::span<const Tensor> operands{};
  Executor executor{};
  std::optional<std::span<std::byte>> scratch{};
};

class Layer {
 public:
  Layer(const Tensor& weights, const std::optional<Tensor>& bias, const Settings& settings,
        const Cpu& cpu);

  Shape output_shape(const Shape& input) const;
  int64_t scratch_bytes(const Call& call) const;
  void prepare(const Call& call) const;
  void run(const Call& call) const;

  // For explaining plans, and for trying each of them.
  Problem problem_of(const Call& call) const;
  void run_with(const Driver& driver, const float* transformed_weights, const Call& call) const;
  std::optional<std::string> reason_to_stay_direct() const;
  const Menu& menu() const { return menu_; }
  const Cpu& cpu() const { return cpu_; }
  const Panels& panels() const { return panels_; }
  const float* weights() const { return weights_.floats(); }

 private:
  // One of the epilogue's tensors after the output.
  struct Operand {
    std::string name;
    std::optional<Tensor> constant;  // Absent if it comes with each call.
    Buffer storage;
  };

  // All that belongs to one set of shapes, strides and workers.
  struct Entry {
    std::vector<Tensor> layouts;  // Input, output and operands.
    int workers = 0;
    Plan plan;
    std::unique_ptr<Driver> driver;  // None for an empty batch.
    int64_t scratch_bytes = 0;

    bool serves(const Call& call) const;
  };

  struct Ready {
    std::shared_ptr<const Entry> entry;
    const float* transformed_weights = nullptr;

    bool lacks_weights() const {
      return entry->plan.winograd() != nullptr && transformed_weights == nullptr;
    }
  };

  enum class Use { measure, run, prepare };

  void add_bias(const std::optional<Tensor>& bias);
  void add_post_op(const PostOpSetting& setting, const std::string& name);
  Menu choose_menu() const;
  std::shared_ptr<const Entry> make_entry(const Call& call) const;
  Buffer& transformed(Tile tile) const;
  Ready look_up(const Call& call, Use use) const;
  Ready find(const Call& call, Use use) const;

  Cpu cpu_;
  Settings settings_;
  Shape weight_shape_;
  Problem base_;  // The part of a problem that is the same for every call.
  Panels panels_;
  Buffer weights_;
  std::vector<Operand> operands_;
  Menu menu_;

  // What follows is read and changed under the quick lock, and made under the slow one.
  ForkSafeLocks& locks_ = ForkSafeLocks::next();
  mutable std::list<std::shared_ptr<const Entry>> prepared_;  // Kept for good.
  mutable std::list<std::shared_ptr<const Entry>> recent_;    // The latest first.
  mutable std::array<Buffer, 2> transformed_;                 // For the menu's tiles, once used.
};

}  // namespace tilefold::impl::conv
