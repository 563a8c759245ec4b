// Binds the group norm for training. Only tilefold.torch calls it, and brings all the results.
#include "bindings.hpp"
#include "host_threads.hpp"
#include "huge_pages.hpp"

namespace tilefold::python {
namespace {

void group_norm_forward(const GroupNorm& norm, nb::handle x, nb::handle scale, nb::handle shift,
                        nb::handle out, nb::handle statistics, int threads) {
  Views views("group_norm");
  const ConstTensor input = views.input(x, "x");
  const std::optional<ConstTensor> scale_view = views.optional_input(scale, "scale");
  const std::optional<ConstTensor> shift_view = views.optional_input(shift, "shift");
  const Tensor output = views.output(out, "out");
  const Tensor statistics_view = views.output(statistics, "statistics");
  const nb::gil_scoped_release unlocked;
  norm.forward(input, scale_view, shift_view, output, statistics_view, HostThreads(threads).call());
}

void group_norm_backward(const GroupNorm& norm, nb::handle grad_out, nb::handle x, nb::handle scale,
                         nb::handle statistics, nb::handle out, nb::handle scale_out,
                         nb::handle shift_out, int threads) {
  Views views("group_norm");
  const ConstTensor grad_output = views.input(grad_out, "grad_out");
  const ConstTensor input = views.input(x, "x");
  const std::optional<ConstTensor> scale_view = views.optional_input(scale, "scale");
  const ConstTensor statistics_view = views.input(statistics, "statistics");
  const Tensor grad_input = views.output(out, "out");
  const Tensor grad_scale = views.output(scale_out, "scale_out");
  const Tensor grad_shift = views.output(shift_out, "shift_out");
  const nb::gil_scoped_release unlocked;
  norm.backward(grad_output, input, scale_view, statistics_view, grad_input, grad_scale, grad_shift,
                HostThreads(threads).call());
}

}  // namespace

void bind_group_norm(nb::module_& module) {
  module.def("prefer_huge_pages", &prefer_huge_pages, "address"_a, "bytes"_a);
  nb::class_<GroupNorm>(module, "GroupNorm")
      .def(nb::init<int64_t, float>(), "groups"_a, "epsilon"_a)
      .def("forward", &group_norm_forward, "x"_a, "scale"_a.none(), "shift"_a.none(), "out"_a,
           "statistics"_a, "threads"_a)
      .def("backward", &group_norm_backward, "grad_out"_a, "x"_a, "scale"_a.none(), "statistics"_a,
           "out"_a, "scale_out"_a, "shift_out"_a, "threads"_a);
}

}  // namespace tilefold::python
