// JSON Lines, sound and damaged: every line is accounted for, and reads the same alone, in company and as a document.
#include <map>

#include "fuzz.hpp"
#include "json.hpp"

namespace brewery::fuzz {
namespace {

using Row = std::map<std::pair<std::optional<std::string>, std::string>, std::string>;

std::string make_spaces(Random& random) { return random.pick({"", "", "", " ", "\t \r"}); }

std::string make_string(Random& random) {
  std::string text;
  for (size_t i = random.size(4); i--;) {
    text += random.pick({"a", "plain text", " ", "{", ",", "é", "🍺", "\\\"",
                         "\\\\", "\\n", "\\u00e9", "\\ud83c\\udf7a"});
  }
  return '"' + text + '"';
}

std::string make_container(Random& random, int depth, bool is_object) {
  std::string text = (is_object ? "{" : "[") + make_spaces(random);
  for (size_t i = 0, count = random.below(5); i < count; ++i) {
    if (i) text += "," + make_spaces(random);
    if (is_object) {
      text += random.pick({"\"k", "\"\\u006b", "\"a rather long key "}) + std::to_string(i) + "\":";
      text += make_spaces(random);
    }
    switch (random.below(depth < 4 ? 5 : 3)) {
      case 0: text += make_string(random); break;
      case 1: text += std::to_string(static_cast<int64_t>(random.size(63)) * random.pick({1, -1})); break;
      case 2:
        text += random.pick({"null", "true", "false", "-0", "2.50", "1e3", "-1.5E-7", "1e999", "NaN", "-Infinity",
                             "123456789012345678901234567890"});
        break;
      default: text += make_container(random, depth + 1, random.one_in(2));
    }
    text += make_spaces(random);
  }
  return text + (is_object ? "}" : "]");
}

// What lies past the end must not matter, so it is made to look like more JSON.
std::shared_ptr<Buffer> buffer_of(std::string_view text, Random& random) {
  const auto buffer = std::make_shared<Buffer>();
  buffer->append(text.data(), text.size());
  std::memset(buffer->data() + text.size(), random.pick({'"', '}', '1', '\\', ' ', '\x80'}), PADDING);
  return buffer;
}

std::vector<Row> rows_of(const json::Lines& lines) {
  std::vector<Row> rows(lines.height());
  for (const json::Key* key : lines.keys) {
    for (const Kind kind : {Kind::Int, Kind::Float, Kind::Bool}) {
      CHECK(key->values.read(kind, ~0U).length == lines.height());
    }
    const auto texts = lend(key->values.read_text(~0U, false));
    const auto parent = key->parent ? std::optional(key->parent->name) : std::nullopt;
    for (size_t row = 0; row < rows.size(); ++row) {
      if (!texts->is_null(row)) rows[row][{parent, key->name}] = texts->text(row);
    }
  }
  return rows;
}

}  // namespace

void scan_json(Random& random) {
  std::string all;
  std::vector<Row> expected;
  const size_t count = random.below(8);
  for (size_t i = 0; i < count; ++i) {
    std::string line = make_container(random, 0, true);
    const bool is_damaged = random.one_in(3);
    if (is_damaged && random.one_in(2)) line.resize(random.below(line.size()));
    else if (is_damaged) line[random.below(line.size())] = random.pick({'"', '\\', '{', ']', '0', 'e', '\0', '\xC3'});

    const json::Lines alone(buffer_of(line, random), true);
    CHECK(is_damaged || alone.height() == 1);
    Buffer compact;
    json::Document document("");
    document.feed(*buffer_of(line, random), true, compact);
    if (alone.height()) {
      expected.push_back(rows_of(alone)[0]);
      CHECK(!document.fault);
      CHECK(rows_of(json::Lines(buffer_of({compact.data(), compact.size()}, random), true)) == rows_of(alone));
    }
    all += line + random.pick({"\n", "\r\n"});
  }
  const json::Lines lines(buffer_of(all, random), true);
  CHECK(lines.line_count == count && lines.height() + lines.skipped + lines.bad_lines.size() == count);
  CHECK(rows_of(lines) == expected);
  for (const json::BadLine& bad : lines.bad_lines) CHECK(bad.begin <= bad.at && bad.at <= bad.end);
}

}  // namespace brewery::fuzz
