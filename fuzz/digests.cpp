// Digests of the codec's results on fixed inputs, to compare instruction sets, processors and C++ libraries.
//
// Compilers evaluate operands in different orders, and so give the fuzz targets different inputs for one seed. Here no
// expression draws two random values unless the language orders them.
#include <cinttypes>

#include "encode.hpp"
#include "fuzz.hpp"
#include "json.hpp"
#include "sums.hpp"

namespace brewery::fuzz {
namespace {

constexpr uint64_t SEEDS = 600;
constexpr uint32_t SHAPES = 7;

// FNV-1a.
struct Digest {
  void add(std::string_view text) {
    for (const unsigned char byte : text) add(byte);
    add(text.size());
  }

  void add(uint64_t number) { value = (value ^ number) * 0x100000001B3; }

  void add(const Column& column) {
    const auto values = lend(column);
    const auto texts = kind_of(*values) == Kind::Str ? lend(column) : lend(print_column(*values, std::nullopt));
    for (size_t row = 0; row < texts->length(); ++row) add(texts->is_null(row) ? "null" : texts->text(row));
  }

  uint64_t value = 0xCBF29CE484222325;
};

// In a pattern, `#` stands for a digit, and `*` for up to 19 of them.
std::string fill(Random& random, std::string_view pattern) {
  std::string text;
  for (const char symbol : pattern) {
    if (symbol != '#' && symbol != '*') text += symbol;
    for (size_t count = symbol == '*' ? random.below(20) : symbol == '#'; count; --count) text += '0' + random.below(10);
  }
  return text;
}

std::string make_value(Random& random, uint32_t shape) {
  switch (shape) {
    case 0: return fill(random, random.pick({"#", "1##", "-2####", "*", ""}));
    case 1: return fill(random, random.pick({"#.##", "-1##.#", "9###.##"}));
    case 2: return fill(random, random.pick({"*.*", "-#.*e#", "#.*e-3##", "#.*E+30#", "0.000*", "#e-32#"}));
    case 3: return fill(random, random.pick({"20##-0#-1#", "1###-1#-2#", "20##-0#-2#T1#:3#:4#.*", "2###-01-3# 0#:0#"}));
    case 4: return random.pick({"true", "No", "0", "inf", "-Infinity", "nan", "0x1p3", "+1.5", "+-1", " 2 ", "1e", "."});
    case 5: return fill(random, random.pick({"\"1,###.##\"", "(#.#)", "\u2212*", "\u00a0#", "#-"}));
    default: return fill(random, random.pick({"word*", "é€😀", "\"a,\n*\"", "\"*\"\"\"", "5\" pipe", "\"\""}));
  }
}

std::shared_ptr<Buffer> damaged(Random& random, std::string text) {
  for (size_t edits = random.size(3); edits && !text.empty(); --edits) {
    const size_t at = random.below(text.size());
    text[at] = random.one_in(2) ? random.bits() : random.pick({'"', ',', '\r', '\\', '\0'});
  }
  const auto buffer = std::make_shared<Buffer>();
  buffer->append(text.data(), text.size());
  std::memset(buffer->data() + text.size(), 0, PADDING);
  return buffer;
}

void digest_csv(Random& random, Digest& digest) {
  std::string text;
  for (size_t rows = random.size(8); rows; --rows) {
    for (uint32_t shape = 0; shape < SHAPES; ++shape) text += make_value(random, shape) + ',';
    text.back() = '\n';
  }
  Dialect dialect;
  dialect.width = SHAPES;
  const Cells cells(damaged(random, text), dialect, 0, text.size(), text.size(), true);
  for (const BadRecord& bad : cells.bad_records) {
    for (const uint32_t fact : {static_cast<uint32_t>(bad.damage), bad.begin, bad.end, bad.at, bad.line}) digest.add(fact);
  }

  const Rows rows(cells.height(), nullptr);
  std::vector<std::unique_ptr<Lent>> owners;
  std::vector<Field> fields;
  for (uint32_t column = 0; column < SHAPES; ++column) {
    fields.push_back({nullptr, std::nullopt, column});
    for (const Kind kind : {Kind::Int, Kind::Float, Kind::Str, Kind::Bool, Kind::Date, Kind::Datetime, Kind::Decimal}) {
      Notation notation;
      notation.kind = kind;
      notation.scale = random.pick({2, 19});
      const Cast cast = read_column(cells, column, rows, notation);
      digest.add(cast.values);
      if (cast.bad) digest.add(*cast.bad);
      fields.push_back({owners.emplace_back(lend(cast.values)).get(), std::nullopt, 0});
    }
  }
  Buffer out;
  encode(&cells, rows, fields, Style(), out);
  digest.add({out.data(), out.size()});
}

void digest_floats(Random& random, Digest& digest) {
  const int least = random.pick({-1074, -70, -53, 800});
  std::vector<double> values(random.size(8));
  for (double& value : values) {
    const int64_t digits = random.size(53);
    value = std::ldexp(digits, least + static_cast<int>(random.below(60)));
    if (random.one_in(2)) value = -value;
  }
  const auto column = lend(format::FLOAT, values);
  digest.add(print_column(*column, std::nullopt));

  const auto groups = lend(format::ROWS, std::vector<uint32_t>(values.size()));
  std::vector<std::unique_ptr<Lent>> owners;
  std::vector<const Lent*> totals;
  for (const Column& level : split_levels(*column)) {
    totals.push_back(owners.emplace_back(lend(sum_groups(*lend(level), *groups, 1))).get());
  }
  digest.add(round_sums(totals));
}

void digest_json(Random& random, Digest& digest) {
  std::string text;
  for (size_t rows = random.size(6); rows; --rows) {
    text += fill(random, R"({"int": -1*, "float": 1*.#*e-#, "text": "é\n\u00e9 *", "inner": {"list": [#, null]}})");
    text += '\n';
  }
  const json::Lines lines(damaged(random, text), true);
  for (const json::BadLine& bad : lines.bad_lines) digest.add(bad.at);
  for (const json::Key* key : lines.keys) {
    digest.add(key->name);
    digest.add(key->values.read_text(~0U, false));
    for (const Kind kind : {Kind::Int, Kind::Float}) digest.add(key->values.read(kind, ~0U));
  }
}

}  // namespace

void print_digests() {
  for (const std::string& name : instruction_sets()) {
    use_instruction_set(name);
    std::printf("%s", name.c_str());
    for (const auto target : {digest_csv, digest_floats, digest_json}) {
      Digest digest;
      for (uint64_t seed = 0; seed < SEEDS; ++seed) {
        Random random(seed);
        target(random, digest);
      }
      std::printf(" %016" PRIx64, digest.value);
    }
    std::printf("\n");
  }
}

}  // namespace brewery::fuzz
