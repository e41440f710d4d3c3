// The module primcache._native: errors, contexts, manifests and the profiler.
// The package's Python files give these their public form.

#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nanobind/stl/optional.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/string_view.h"
#include "nanobind/stl/vector.h"
#include "primcache/manifest.h"
#include "primcache/profiler.h"
#include "primcache/warm_up.h"
#include "python/array.h"
#include "python/bindings.h"
#include "python/errors.h"
#include "python/gil.h"

namespace primcache::python {
namespace {

using Text = std::optional<std::string>;
// A call that may wait must not hold the GIL, which the awaited thread may need
// to let go of an array.
using NoGil = nb::call_guard<WithoutGil>;

void Translate(const std::exception_ptr& thrown, void* /*unused*/) try {
  std::rethrow_exception(thrown);
} catch (const absl::BadStatusOrAccess& error) {
  const absl::Status& status = error.status();
  const char* const type = absl::IsInvalidArgument(status)
                               ? "InvalidArgumentError"
                           : absl::IsNotFound(status) ? "NotFoundError"
                                                      : "Error";
  // A message may quote a damaged file.
  const nb::object message = nb::steal(PyUnicode_DecodeUTF8(
      status.message().data(), static_cast<Py_ssize_t>(status.message().size()),
      "replace"));
  const nb::object kind = nb::module_::import_("primcache._errors").attr(type);
  PyErr_SetObject(kind.ptr(), kind.attr("_of_library")(message).ptr());
}

template <typename T>
std::optional<T> Parsed(const Text& text,
                        absl::StatusOr<T> (*parse)(std::string_view)) {
  return text ? std::optional(parse(*text).value()) : std::nullopt;
}

// The package's oneDNN is private, so no other code needs its cache.
std::optional<bool> TakesOverOneDnnsCache() {
  const char* const text = std::getenv("PRIMCACHE_TAKE_OVER_ONEDNN_CACHE");
  return text != nullptr && *text != '\0' ? std::nullopt : std::optional(true);
}

void MakeContext(Context* context, const Text& budget,
                 const Text& weight_budget, std::optional<size_t> capacity,
                 const Text& shapes, const Text& manifest,
                 const Text& packed_file, const Text& math,
                 const Text& metrics_file, const Text& stats_file) {
  new (context)
      Context({.capacity = capacity,
               .budget_bytes = Parsed(budget, ParseByteSize),
               .weight_budget_bytes = Parsed(weight_budget, ParseByteSize),
               .take_over_onednn_cache = TakesOverOneDnnsCache(),
               .stats_file = stats_file,
               .metrics_file = metrics_file,
               .manifest = manifest,
               .shapes = Parsed(shapes, ParseShapes),
               .packed_file = packed_file,
               .math = Parsed(math, ParseMath)});
}

nb::dict Warm(Context& context, const Manifest& manifest,
              const std::vector<Weights>& weights) {
  const WarmProgress done = [&] {
    const WithoutGil others_may_run;
    return WarmUp(context, manifest, {.weights = weights}).Wait().value();
  }();
  nb::dict counts;
  counts["compiled"] = done.compiled;
  counts["already_cached"] = done.already_cached;
  counts["failed"] = done.failed;
  counts["no_room"] = done.no_room;
  return counts;
}

void BindContext(nb::module_& module) {
  const auto optional = nb::arg().none();
  nb::class_<Context>(module, "Context")
      .def("__init__", MakeContext, optional, optional, optional, optional,
           optional, optional, optional, optional, optional)
      .def("_check", [](const Context& self) { Must(self.status()); })
      .def("_snapshot", &Context::Snapshot, NoGil())
      .def("_warm_up", Warm)
      .def("metrics", &Context::Metrics, NoGil(),
           "The statistics in Prometheus's text format.")
      .def("drop_session", &Context::DropSession, nb::arg("session"), NoGil(),
           "Frees the session's entries, and what only they used.")
      .def(
          "clear", [](Context& self) { self.Clear(); }, NoGil(),
          "Frees every primitive, scratchpad and packed copy of weights.")
      .def(
          "_set_budget",
          [](Context& self, std::string_view size) {
            self.SetBudget(ParseByteSize(size).value());
          },
          NoGil())
      .def(
          "save_packed_weights",
          [](const Context& self) { Must(self.SavePackedWeights()); }, NoGil(),
          "Writes the packed weights to the context's packed_file.");
  module.def("swap_session", [](SessionId id, std::string_view shape,
                                size_t capacity) {
    const nb::tuple outer = nb::make_tuple(
        get_cur_session_id(), get_cur_input_shape(), get_cur_shape_capacity());
    set_cur_session_id(id);
    set_cur_input_shape(shape);
    set_cur_shape_capacity(capacity);
    return outer;
  });
}

void BindManifest(nb::module_& module) {
  nb::class_<Manifest>(module, "Manifest")
      .def(nb::init())
      .def_static("of", Manifest::Of, NoGil())
      .def_static(
          "load",
          [](const std::string& path) { return Manifest::Load(path).value(); })
      .def("merge", &Manifest::Merge)
      .def("add_range",
           [](Manifest& self, std::string_view pattern, int64_t first,
              int64_t last, int64_t step) {
             Must(self.AddRange(pattern, first, last, step));
           })
      .def("size", &Manifest::size)
      .def("text", &Manifest::Text)
      .def("save", [](const Manifest& self, const std::string& path) {
        Must(self.Save(path));
      });
}

void BindProfiler(nb::module_& module) {
  nb::class_<Trace>(module, "Trace")
      .def("table", &Trace::Table)
      .def(
          "save",
          [](const Trace& self, const std::string& path) {
            Must(self.Save(path));
          },
          NoGil());
  module.def(
      "start_profiler",
      [](bool collecting) {
        Must(Profiler::Instance().Start({.collecting = collecting}));
      },
      NoGil());
  module.def(
      "toggle_profiler",
      [](bool on) { Must(Profiler::Instance().toggleCollectionDynamic(on)); },
      NoGil());
  module.def(
      "stop_profiler", [] { return Profiler::Instance().Stop().value(); },
      NoGil());
}

}  // namespace
}  // namespace primcache::python

NB_MODULE(_native, module) {
  namespace python = primcache::python;
  // Python need not destroy a model, or the default context, before it exits.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(python::Translate);
  module.attr("version") =
      absl::StrCat(PRIMCACHE_VERSION_MAJOR, ".", PRIMCACHE_VERSION_MINOR, ".",
                   PRIMCACHE_VERSION_PATCH);
  python::BindOps(module);
  python::BindManifest(module);
  python::BindContext(module);
  python::BindProfiler(module);
}
