// The codec as Python sees it. `_codec.pyi` documents each name.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <deque>

#include "encode.hpp"
#include "index.hpp"
#include "json_module.hpp"
#include "sums.hpp"

namespace nb = nanobind;
using namespace nb::literals;
using namespace brewery;

namespace {

// Polars may drop a column on a thread that cannot take the GIL, so no Python object may own a column's bytes.
struct Bytes {
  std::shared_ptr<Buffer> buffer;
};

int lend_bytes(PyObject* self, Py_buffer* view, int flags) {
  const Buffer& buffer = *nb::inst_ptr<Bytes>(self)->buffer;
  return PyBuffer_FillInfo(view, self, buffer.data(), buffer.size(), 0, flags);
}

PyType_Slot BYTES_SLOTS[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(lend_bytes)}, {0, nullptr}};

// Keeps Polars columns lent for the length of one call.
class Loans {
 public:
  const Lent& borrow(nb::handle series) {
    const nb::object capsule = series.attr("__arrow_c_stream__")();
    auto* stream = static_cast<ArrowArrayStream*>(PyCapsule_GetPointer(capsule.ptr(), "arrow_array_stream"));
    if (!stream) throw nb::python_error();
    return lent_.emplace_back(*stream);
  }

  // Without cells there is nothing to pick from, and `height` counts the rows.
  Rows rows(const Cells* cells, nb::handle picked, size_t height = 0) {
    return cells ? Rows(cells->height(), picked.is_none() ? nullptr : &borrow(picked)) : Rows(height, nullptr);
  }

  std::vector<Field> fields(const nb::list& columns) {
    std::vector<Field> fields;
    for (const nb::handle column : columns) {
      if (nb::isinstance<nb::int_>(column)) fields.push_back({nullptr, std::nullopt, nb::cast<uint32_t>(column)});
      else fields.push_back({&borrow(column[0]), nb::cast<std::optional<int>>(column[1]), 0});
    }
    return fields;
  }

 private:
  std::deque<Lent> lent_;
};

template <typename T>
nb::capsule capsule_of(T* exported, const char* name) {
  return nb::capsule(exported, name, [](void* pointer) noexcept {
    auto* owned = static_cast<T*>(pointer);
    if (owned->release) owned->release(owned);
    delete owned;
  });
}

nb::tuple export_column(const Column& column, nb::handle) {
  auto* schema = new ArrowSchema;
  auto* array = new ArrowArray;
  column.export_to(*schema, *array);
  return nb::make_tuple(capsule_of(schema, "arrow_schema"), capsule_of(array, "arrow_array"));
}

size_t checked_row(const Cells& cells, size_t row) {
  if (row >= cells.height()) throw nb::index_error("no such row");
  return row;
}

void bind_settings(nb::module_& module) {
  nb::enum_<Kind>(module, "Kind")
      .value("int", Kind::Int).value("float", Kind::Float).value("str", Kind::Str)
      .value("bool", Kind::Bool).value("date", Kind::Date).value("datetime", Kind::Datetime)
      .value("decimal", Kind::Decimal);

  using Char = std::optional<char>;
  using Texts = std::vector<std::string>;
  nb::class_<Dialect>(module, "Dialect")
      .def(nb::init<uint32_t, char, Char, Char, bool, bool, bool, Texts, bool, std::string, Texts>(), "width"_a,
           "delimiter"_a, "quote"_a.none(), "escape"_a.none(), "skip_spaces"_a, "trailing_delimiter"_a,
           "pad_short_rows"_a, "null_values"_a, "spaces_after_quotes"_a, "comment"_a, "headers"_a);
  nb::class_<Style>(module, "Style")
      .def(nb::init<char, char, Char, std::string, char, bool, bool>(), "delimiter"_a, "quote"_a, "escape"_a.none(),
           "line_end"_a, "decimal"_a, "quote_text"_a, "mark_empty_rows"_a);
  nb::class_<Notation>(module, "Notation")
      .def(nb::init<Kind, char, std::string, std::string, bool, std::optional<int>, bool, int, int, std::string,
                    bool>(),
           "kind"_a, "decimal"_a, "thousands"_a, "layout"_a, "any_time"_a, "offset_min"_a.none(), "one_offset"_a,
           "precision"_a, "scale"_a, "currency"_a, "nanoseconds"_a);
}

void bind_reading(nb::module_& module) {
  nb::enum_<Damage>(module, "Damage")
      .value("cell_count", Damage::CellCount).value("text_after_quote", Damage::TextAfterQuote)
      .value("encoding", Damage::Encoding).value("unclosed_quote", Damage::UnclosedQuote)
      .value("too_long", Damage::TooLong);

  nb::class_<BadRecord>(module, "BadRecord")
      .def_ro("damage", &BadRecord::damage).def_ro("begin", &BadRecord::begin).def_ro("end", &BadRecord::end)
      .def_ro("at", &BadRecord::at).def_ro("cells", &BadRecord::cells).def_ro("line", &BadRecord::line)
      .def_ro("fault_line", &BadRecord::fault_line);

  nb::class_<Cells>(module, "Cells")
      .def("__init__",
           [](Cells* self, const Bytes& bytes, const Dialect& dialect, size_t begin, size_t stop, size_t limit,
              bool final) {
             const nb::gil_scoped_release unlocked;
             new (self) Cells(bytes.buffer, dialect, begin, stop, limit, final);
           })
      .def_prop_ro("height", &Cells::height)
      .def_ro("end", &Cells::end)
      .def_ro("complete", &Cells::complete)
      .def_ro("line_breaks", &Cells::line_breaks)
      .def_ro("skipped", &Cells::skipped)
      .def_ro("comments", &Cells::comments)
      .def_ro("repeated_headers", &Cells::repeated_headers)
      .def("has_byte", &Cells::has_byte)
      .def("longest_record", &Cells::longest_record)
      .def("first_merged_row", &Cells::first_merged_row)
      .def("rows_with_words",
           [](const Cells& cells, uint32_t column, const std::vector<std::string>& words) {
             if (column >= cells.dialect.width) throw nb::index_error("no such column");
             return cells.rows_with_words(column, words);
           })
      .def_ro("bad_records", &Cells::bad_records)
      .def("record", [](const Cells& cells, size_t row) { return cells.record(checked_row(cells, row)); })
      .def("records", read_records)
      .def("strings",
           [](const Cells& cells, uint32_t column) {
             if (column >= cells.dialect.width) throw nb::index_error("no such column");
             Buffer scratch;
             nb::list values;
             for (size_t row = 0; row < cells.height(); ++row) {
               values.append(cells.value(cells.grid().cell(row, column), scratch));
             }
             return values;
           })
      .def("lines",
           [](const Cells& cells) {
             Column lines(format::INT, cells.height(), cells.height() * sizeof(int64_t));
             cells.find_lines(lines.values<int64_t>());
             return lines;
           })
      .def(
          "read",
          [](const Cells& cells, uint32_t column, nb::handle rows, const Notation& notation) {
            Loans loans;
            return read_column(cells, column, loans.rows(&cells, rows), notation);
          },
          "column"_a, "rows"_a.none(), "notation"_a)
      .def(
          "unplain",
          [](const Cells& cells, uint32_t column, nb::handle rows, const Notation& notation, nb::handle values) {
            Loans loans;
            const Rows picked = loans.rows(&cells, rows);
            return flag_unplain(cells, column, picked, notation, loans.borrow(values));
          },
          "column"_a, "rows"_a.none(), "notation"_a, "values"_a)
      .def(
          "stacked",
          [](const Cells& cells, const std::vector<uint32_t>& columns, nb::handle rows, bool by_row) {
            Loans loans;
            return read_stacked(cells, columns, loans.rows(&cells, rows), by_row);
          },
          "columns"_a, "rows"_a.none(), "by_row"_a);
}

void bind_columns(nb::module_& module) {
  nb::class_<Column>(module, "Column")
      .def("__arrow_c_array__", export_column, "requested_schema"_a = nb::none())
      .def_ro("null_count", &Column::null_count);
  nb::class_<Cast>(module, "Cast")
      .def_ro("values", &Cast::values).def_ro("bad", &Cast::bad).def_ro("canonical", &Cast::canonical)
      .def_ro("values_canonical", &Cast::values_canonical);

  module.def("parse_column", [](nb::handle texts, const Notation& notation) {
    return parse_column(Loans().borrow(texts), notation);
  });
  module.def("parse_strings", parse_strings);
  module.def(
      "print_column",
      [](nb::handle values, std::optional<int> offset_min) { return print_column(Loans().borrow(values), offset_min); },
      "values"_a, "offset_min"_a.none());
  module.def("split_levels", [](nb::handle values) { return split_levels(Loans().borrow(values)); }, "values"_a);
  module.def("sum_groups", [](nb::handle addends, nb::handle groups, uint32_t count) {
    Loans loans;
    return sum_groups(loans.borrow(addends), loans.borrow(groups), count);
  });
  module.def("sum_levels", [](nb::handle values, nb::handle groups, uint32_t count) {
    Loans loans;
    return sum_levels(loans.borrow(values), loans.borrow(groups), count);
  });
  module.def("round_sums",
             [](const nb::list& columns) {
               Loans loans;
               std::vector<const Lent*> lent;
               for (const nb::handle column : columns) lent.push_back(&loans.borrow(column));
               return round_sums(lent);
             },
             "columns"_a);
}

void bind_dictionary(nb::module_& module) {
  nb::class_<Dictionary>(module, "Dictionary")
      .def(nb::init<>())
      .def("__len__", &Dictionary::size)
      .def("ints", &Dictionary::ints)
      .def(
          "read",
          [](Dictionary& dictionary, const Cells& cells, uint32_t column, nb::handle rows, size_t most) {
            Loans loans;
            return read_codes(dictionary, cells, column, loans.rows(&cells, rows), most);
          },
          "cells"_a, "column"_a, "rows"_a.none(), "most"_a)
      .def("encode", [](Dictionary& dictionary, nb::handle texts, size_t most) {
        return encode_texts(dictionary, Loans().borrow(texts), most);
      })
      .def("decode", [](const Dictionary& dictionary, nb::handle codes) {
        return decode_texts(dictionary, Loans().borrow(codes));
      });
}

void bind_writing(nb::module_& module) {
  module.def("encode",
             [](const Cells* cells, nb::handle rows, size_t height, const nb::list& columns, const Style& style) {
               Loans loans;
               Bytes out{std::make_shared<Buffer>()};
               encode(cells, loans.rows(cells, rows, height), loans.fields(columns), style, *out.buffer);
               return out;
             },
             "cells"_a.none(), "rows"_a.none(), "height"_a, "columns"_a, "style"_a);
  module.def("encode_records",
             [](const Cells* cells, nb::handle rows, size_t height, const nb::list& columns, const Style& style) {
               Loans loans;
               return encode_records(cells, loans.rows(cells, rows, height), loans.fields(columns), style);
             },
             "cells"_a.none(), "rows"_a.none(), "height"_a, "columns"_a, "style"_a);
  module.def("encode_groups",
             [](const Cells* cells, nb::handle rows, size_t height, const nb::list& columns, const Style& style,
                nb::handle groups, uint32_t count) {
               Loans loans;
               Bytes out{std::make_shared<Buffer>()};
               const auto offsets = encode_groups(cells, loans.rows(cells, rows, height), loans.fields(columns), style,
                                                  loans.borrow(groups), count, *out.buffer);
               return nb::make_tuple(out, offsets);
             },
             "cells"_a.none(), "rows"_a.none(), "height"_a, "columns"_a, "style"_a, "groups"_a, "count"_a);
}

}  // namespace

NB_MODULE(_codec, module) {
  nb::set_leak_warnings(false);  // Brewers exit without freeing their objects.
  nb::class_<Bytes>(module, "Bytes", nb::type_slots(BYTES_SLOTS))
      .def("__init__", [](Bytes* self, size_t size) { new (self) Bytes{std::make_shared<Buffer>(size)}; })
      .def("__len__", [](const Bytes& bytes) { return bytes.buffer->size(); });
  bind_settings(module);
  bind_columns(module);
  bind_reading(module);
  bind_dictionary(module);
  bind_writing(module);
  json::bind<Bytes>(module);
  module.def("instruction_sets", instruction_sets);
  module.def("use_instruction_set", use_instruction_set);
  module.attr("MAX_RECORD_BYTES") = MAX_RECORD_BYTES;
}
