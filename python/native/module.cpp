// Defines the module tilefold._native, and binds all of it but the operations.
#include <nanobind/stl/pair.h>

#include <algorithm>
#include <exception>
#include <new>

#include "bindings.hpp"
#include "host_threads.hpp"
#include "network.hpp"
#include "signals.hpp"
#include "torch_network.hpp"
#include "watch.hpp"

namespace tilefold::python {
namespace {

// Turns the library's errors into Python's exceptions.
void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    PyObject* type = PyExc_RuntimeError;
    if (error.status() == TILEFOLD_INVALID_ARGUMENT) type = PyExc_ValueError;
    if (error.status() == TILEFOLD_OUT_OF_MEMORY) type = PyExc_MemoryError;
    PyErr_SetString(type, error.what());
  } catch (const std::bad_alloc&) {
    PyErr_SetString(PyExc_MemoryError, "out of memory");
  }
}

void bind_constants(nb::module_& module) {
  module.attr("VERSION") = version();
  Names types;
  for (const auto& [type, name] : kTypes) types[name] = static_cast<int32_t>(type);
  module.attr("TYPES") = types;
  nb::dict post_ops;
  for (const auto& [kind, name, alpha, beta] : detail::kPostOpTable) {
    post_ops[nb::cast(name)] = nb::make_tuple(static_cast<int32_t>(kind), takes_operand(kind),
                                              std::tuple(alpha.name, alpha.by_default),
                                              std::tuple(beta.name, beta.by_default));
  }
  module.attr("POST_OPS") = post_ops;
}

void bind_library(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  module.def("isa", &isa);
  module.def("set_cache_limit", &set_cache_limit, "nbytes"_a, unlocked);
  module.def("set_num_threads", &set_num_threads, "n"_a, unlocked);
  module.def("get_num_threads", &get_num_threads);
}

// Whether a value is made of ints, strings, None and tuples, and so can be a cache's key. Others
// may change, or equal a value that is valid when they are not, as 1.0 equals 1.
bool is_plain(PyObject* value, int depth) {
  if (PyLong_CheckExact(value) || PyBool_Check(value) || PyUnicode_CheckExact(value)) return true;
  if (value == Py_None) return true;
  if (depth == 0 || !PyTuple_Check(value)) return false;
  const std::span entries(PySequence_Fast_ITEMS(value), PyTuple_GET_SIZE(value));
  return std::ranges::all_of(entries, [&](PyObject* entry) { return is_plain(entry, depth - 1); });
}

void bind_parsing(nb::module_& module) {
  constexpr int kDepth = 3;  // The options, padding's axes, and their sides.
  module.def(
      "is_plain", [](nb::handle values) { return is_plain(values.ptr(), kDepth); }, "values"_a);
}

void bind_blocked(nb::module_& module) {
  const auto construct = [](Blocked* self, nb::handle array, std::optional<int64_t> channels) {
    new (self) Blocked(Blocked::checked(array, channels));
  };
  const auto reduce = [](const Blocked& self) {
    return nb::make_tuple(nb::type<Blocked>(), nb::make_tuple(self.array, self.channels));
  };
  nb::class_<Blocked>(
      module, "Blocked", nb::is_final(),
      "Activations in oneDNN's nChw8c or nChw16c: an array of shape (N, blocks, *spatial,\n"
      "8 or 16). `channels` is how many of those are in use; by default, all.")
      .def("__init__", construct, "array"_a.none(), "channels"_a = nb::none())
      .def("__reduce__", reduce)
      .def_ro("array", &Blocked::array)
      .def_ro("channels", &Blocked::channels)
      .attr("__module__") = "tilefold";
}

void bind_torch(nb::module_& module) {
  module.def("attach_host_threads", &HostThreads::attach, "library"_a);
  module.def("dicts_hold", &dicts_hold, "dicts"_a, "contents"_a);
  module.def("dicts_version", &dicts_version, "dicts"_a);
  module.def("entries_hold", &entries_hold, "entries"_a);
  module.def("attributes_hold", &attributes_hold, "attributes"_a);
  module.def("classes_hold", &classes_hold, "objects"_a, "classes"_a);
  module.def("digest", &digest, "address"_a, "bytes"_a, nb::call_guard<nb::gil_scoped_release>());
  nb::class_<Snapshot>(module, "Snapshot")
      .def(nb::init<const nb::list&, std::vector<Snapshot::Piece>>(), "objects"_a, "pieces"_a)
      .def("holds", &Snapshot::holds, "objects"_a);
  nb::class_<TorchNetwork>(module, "TorchNetwork")
      .def(nb::init<SharedNetwork&, std::vector<TorchNetwork::Result>>(), "network"_a, "results"_a,
           nb::keep_alive<1, 2>())
      .def("run", &TorchNetwork::run, "inputs"_a, "threads"_a)
      .def("last_steps", &TorchNetwork::last_steps);
}

}  // namespace
}  // namespace tilefold::python

NB_MODULE(_native, module) {
  nanobind::set_leak_warnings(false);  // PyTorch keeps modules, and so our caches, alive at exit.
  nanobind::register_exception_translator(tilefold::python::translate);
  tilefold::python::handle_signals_during_calls();
  tilefold::python::bind_constants(module);
  tilefold::python::bind_library(module);
  tilefold::python::bind_parsing(module);
  tilefold::python::bind_group_norm(module);
  tilefold::python::bind_conv(module);
  tilefold::python::bind_functions(module);
  tilefold::python::bind_network(module);
  tilefold::python::bind_blocked(module);
  tilefold::python::bind_torch(module);
}
