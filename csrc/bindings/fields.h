// The one way into a kernel: its arguments arrive by name, and each must be read exactly once.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <type_traits>

#include "common/mosaic_args.h"

namespace rgbw {

namespace py = pybind11;

class Fields {
 public:
  Fields(py::dict values) : values_(std::move(values)) {}

  // Arrays arrive as addresses, which rgbw_isp.native has checked. An absent array is 0.
  template <class T>
  T get(const char* name) {
    const py::object value = values_[name];
    ++count_read_;
    if constexpr (std::is_pointer_v<T>) {
      return reinterpret_cast<T>(value.cast<uintptr_t>());
    } else if constexpr (std::is_enum_v<T>) {
      return T(value.cast<int>());
    } else if constexpr (std::is_same_v<T, Batched>) {
      const auto [address, stride] = value.cast<std::pair<uintptr_t, int64_t>>();
      return {reinterpret_cast<void*>(address), stride};
    } else {
      return value.cast<T>();
    }
  }

  void check_all_read() const {
    if (count_read_ != values_.size()) throw py::type_error("a kernel got an unknown field");
  }

 private:
  py::dict values_;
  size_t count_read_ = 0;
};

// Fills a member of `args` from the field of the same name.
#define RGBW_READ(member) args.member = fields.get<decltype(args.member)>(#member)

// Where a kernel runs: on CPU threads if `device` is negative, or else on a CUDA stream.
struct Queue {
  int device;
  uintptr_t threads_or_stream;
};

// `prepare` reads the fields, and returns the function of a queue that then runs without the GIL.
template <class Prepare>
void define_kernel(py::module_& module, const char* name, Prepare prepare) {
  module.def(name, [prepare](std::pair<int, uintptr_t> queue, const py::kwargs& values) {
    Fields fields(values);
    const auto run = prepare(fields);
    fields.check_all_read();
    const py::gil_scoped_release without_gil;
    run(Queue{queue.first, queue.second});
  });
}

}  // namespace rgbw
