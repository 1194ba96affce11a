// The scan of JSON Lines as Python sees it. `_codec.pyi` documents each name.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "json_text.hpp"

namespace brewery::json {

// `Bytes` is the module's type for a buffer.
template <typename Bytes>
void bind(nanobind::module_& module) {
  namespace nb = nanobind;
  nb::enum_<Holds>(module, "Holds", nb::is_flag(), nb::is_arithmetic())
      .value("nothing", NOTHING).value("flag", FLAG).value("short_int", SHORT_INT).value("long_int", LONG_INT)
      .value("fraction", FRACTION).value("huge_number", HUGE_NUMBER).value("text", TEXT).value("whole", WHOLE)
      .value("empty_object", EMPTY_OBJECT).value("opened", OPENED).value("array", ARRAY);
  nb::enum_<Flaw>(module, "Flaw")
      .value("syntax", Flaw::Syntax).value("cut_short", Flaw::CutShort).value("not_object", Flaw::NotObject)
      .value("text_after", Flaw::TextAfter).value("key_twice", Flaw::KeyTwice).value("encoding", Flaw::Encoding)
      .value("escape", Flaw::Escape).value("control", Flaw::Control).value("too_deep", Flaw::TooDeep)
      .value("too_long", Flaw::TooLong).value("no_records", Flaw::NoRecords);
  nb::class_<BadLine>(module, "BadLine")
      .def_ro("flaw", &BadLine::flaw).def_ro("line", &BadLine::line).def_ro("begin", &BadLine::begin)
      .def_ro("end", &BadLine::end).def_ro("at", &BadLine::at);

  nb::class_<Values>(module, "JsonValues")
      .def_static("parse",
                  [](nb::handle texts) {
                    const nb::object capsule = texts.attr("__arrow_c_stream__")();
                    void* const stream = PyCapsule_GetPointer(capsule.ptr(), "arrow_array_stream");
                    if (!stream) throw nb::python_error();
                    const Lent lent(*static_cast<ArrowArrayStream*>(stream));
                    if (lent.format != format::STR) throw nb::type_error("the column is not text");
                    std::vector<uint32_t> bad_rows;
                    Values values = parse_values(lent, bad_rows);
                    return std::pair(std::move(values), std::move(bad_rows));
                  })
      .def_ro("height", &Values::height)
      .def("kinds", &kinds_of)
      .def("items", &items_of)
      .def("members",
           [](const Values& values) {
             std::vector<uint32_t> bad_rows;
             auto members = members_of(values, bad_rows);
             return std::pair(std::move(members), std::move(bad_rows));
           })
      .def("read", &Values::read)
      .def("read_text", &Values::read_text)
      .def("strings", [](const Values& values, uint32_t kinds) {
        Buffer text;
        nb::list strings;
        for (const Value& value : values.found) {
          if (!(value.kind & kinds)) continue;
          const char* const from = values.buffer->data() + value.begin;
          text.resize(0);
          (value.kind == TEXT ? append_unescaped : append_compact)(from, from + value.size, text);
          strings.append(std::string_view(text.data(), text.size()));
        }
        return strings;
      });

  nb::class_<Lines>(module, "JsonLines")
      .def("__init__",
           [](Lines* self, const Bytes& bytes, bool keeps_values) { new (self) Lines(bytes.buffer, keeps_values); },
           nb::arg("data"), nb::arg("keeps_values"))
      .def_prop_ro("height", &Lines::height)
      .def_ro("line_count", &Lines::line_count)
      .def_ro("skipped", &Lines::skipped)
      .def_ro("bad_lines", &Lines::bad_lines)
      .def("keys",
           [](const Lines& lines) {
             nb::list keys;
             for (const Key* key : lines.keys) {
               const nb::tuple path =
                   key->parent ? nb::make_tuple(key->parent->name, key->name) : nb::make_tuple(key->name);
               keys.append(nb::make_tuple(path, key->kinds, key->kinds == NOTHING ? 0 : key->first_at));
             }
             return keys;
           })
      .def("lines",
           [](const Lines& lines) {
             Column column(format::INT, lines.height(), lines.height() * sizeof(int64_t));
             std::copy_n(lines.lines.data(), lines.height(), column.values<int64_t>());
             return column;
           })
      .def("values", [](const Lines& lines, size_t key) { return &lines.keys.at(key)->values; },
           nb::rv_policy::reference_internal);

  nb::class_<Document>(module, "JsonDocument")
      .def(nb::init<std::optional<std::string>>(), nb::arg("path").none())
      .def_ro("roots", &Document::roots)
      .def_ro("fault", &Document::fault)
      .def("members",
           [](const Document& document) {
             nb::list members;
             for (const auto& each : document.members) members.append(nb::make_tuple(each.path, each.kind, each.item_kinds));
             return members;
           })
      .def("feed", [](Document& document, const Bytes& text, bool is_last) {
        Bytes out{std::make_shared<Buffer>()};
        const size_t used = document.feed(*text.buffer, is_last, *out.buffer);
        return nb::make_tuple(out, used);
      });
  module.attr("MAX_JSON_DEPTH") = MAX_DEPTH;
}

}  // namespace brewery::json
