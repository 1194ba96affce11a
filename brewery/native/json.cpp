#include "json.hpp"

#include <stdexcept>

#include "json_text.hpp"

namespace brewery::json {
namespace {

constexpr std::string_view BOM = "\xEF\xBB\xBF";

void require_addressable(const Buffer& buffer) {
  if (buffer.size() > MAX_BUFFER_BYTES) throw std::length_error("more than 2 GB of JSON in one buffer");
}

// Whether the text starts with a key's spelling. Most keys are short, and one comparison of vectors settles those.
bool starts_with(const char* at, const char* end, const Key& key) {
  const size_t size = key.spelling.size();
  if (static_cast<size_t>(end - at) < size) return false;
  if (size > 16) return !std::memcmp(at, key.spelling.data(), size);
  return !(bits_of(load<Bytes16>(at) != load<Bytes16>(key.spelling.data())) & ((1 << size) - 1));
}

// `put` stores one value, and says whether the row has one after all.
template <typename Put>
void fill(Column& column, const Key& key, uint32_t kinds, Put put) {
  std::memset(column.values<char>(), 0, column.buffers[1]->size());
  size_t row = 0;
  for (size_t i = 0; i < key.values.size(); ++i) {
    const Value& value = key.values[i];
    if (!(value.kind & kinds) || !put(value)) continue;
    for (; row < value.row; ++row) column.set_null(row);
    ++row;
  }
  for (; row < column.length; ++row) column.set_null(row);
}

}  // namespace

Lines::Lines(std::shared_ptr<Buffer> buffer, bool keeps_values)
    : buffer_(std::move(buffer)), keeps_values_(keeps_values) {
  require_addressable(*buffer_);
  const char *const data = buffer_->data(), *const limit = data + buffer_->size();
  for (const char* at = data; at < limit; ++line_count) {
    const auto* end = static_cast<const char*>(std::memchr(at, '\n', limit - at));
    end = end ? end : limit;
    try {
      read_line(at, end - (end > at && end[-1] == '\r'));
    } catch (const Stop& stop) {
      bad_lines.push_back({stop.flaw, line_count, uint32_t(at - data), uint32_t(end - data), uint32_t(stop.at - data)});
    }
    at = end + 1;
  }
}

void Lines::read_line(const char* at, const char* end) {
  const uint32_t begin = at - buffer_->data();
  if (end - at > MAX_RECORD_BYTES) throw Stop{Flaw::TooLong, at};
  take(at, end, BOM);  // On any line, since files are joined with `cat`.
  at = skip_spaces(at, end);
  if (at == end) return void(++skipped);
  if (*at != '{') throw Stop{Flaw::NotObject, at};
  pending_.clear();
  at = skip_spaces(read_members(at, end, store_.front()), end);
  if (at < end) throw Stop{Flaw::TextAfter, at};

  // The keys are updated only now, so that a bad line leaves no trace in them.
  for (const auto& [key, value] : pending_) {
    if (!(key->kinds & value.kind)) {
      if (!key->kinds) keys.push_back(key);
      if (value.kind != NOTHING) key->first_at = std::min(key->first_at, begin);
      key->kinds |= value.kind;
    }
    if (keeps_values_) key->values.push_back(value);
  }
  lines.push_back(line_count);
}

const char* Lines::read_members(const char* at, const char* end, Key& parent) {
  const bool is_top = &parent == &store_.front();
  at = skip_spaces(at + 1, end);
  if (at < end && *at == '}') return at + 1;
  Key** guess = &parent.first;
  do {
    const char* const key_at = at;
    if (*guess && starts_with(at, end, **guess)) at += (*guess)->spelling.size();
    else *guess = &find_key(at, end, parent);
    Key& key = **guess;
    guess = &key.next;
    if (key.last_line == line_count) throw Stop{Flaw::KeyTwice, key_at};
    key.last_line = line_count;
    if (!take_mark(at, end, ':')) unexpected(at, end);

    const char* const from = at;
    Value value = {uint32_t(height()), uint32_t(from - buffer_->data()), 0, 0, false};
    if (is_top && at < end && *at == '{') {
      const size_t before = pending_.size();
      at = read_members(at, end, key);
      value.kind = pending_.size() > before ? OPENED : EMPTY_OBJECT;
    } else {
      at = skip_value(at, end, is_top ? 1 : 2, value);
    }
    value.size = at - from;
    pending_.emplace_back(&key, value);
  } while (take_mark(at, end, ','));
  return skip_closer(at, end, '}');
}

Key& Lines::find_key(const char*& at, const char* end, Key& parent) {
  if (at == end || *at != '"') unexpected(at, end);
  const char* const from = at;
  bool is_escaped = false;
  at = skip_string(at, end, is_escaped);
  std::string name(from + 1, at - 1);
  if (is_escaped) {
    Buffer unescaped;
    append_unescaped(from, at, unescaped);
    name.assign(unescaped.data(), unescaped.size());
  }
  Key*& key = parent.members[name];
  if (!key) {
    key = &store_.emplace_back();
    key->parent = &parent == &store_.front() ? nullptr : &parent;
    key->name = std::move(name);
    key->spelling.reserve(16);  // `starts_with` loads 16 bytes.
    key->spelling.append(from, at - from);
  }
  return *key;
}

void Lines::append_text(const Value& value, Buffer& out) const {
  const char* const text = buffer_->data() + value.begin;
  (value.kind == TEXT ? append_unescaped : append_compact)(text, text + value.size, out);
}

Column Lines::read(const Key& key, Kind target, uint32_t kinds) const {
  auto text_of = [data = buffer_->data()](const Value& value) {
    return std::string_view(data + value.begin, value.size);
  };
  if (target == Kind::Int) {
    Column column(format::INT, height(), height() * sizeof(int64_t));
    fill(column, key, kinds & (SHORT_INT | LONG_INT), [&, out = column.values<int64_t>()](const Value& value) {
      return parse_int(text_of(value), PLAIN, out[value.row]) != Parsed::Bad;
    });
    return column;
  }
  if (target == Kind::Float) {
    Column column(format::FLOAT, height(), height() * sizeof(double));
    fill(column, key, kinds & (SHORT_INT | FRACTION), [&, out = column.values<double>()](const Value& value) {
      return parse_float(text_of(value), PLAIN, out[value.row]) != Parsed::Bad;  // NaN is missing.
    });
    return column;
  }
  if (target == Kind::Bool) {
    Column column(format::BOOL, height(), height() / 8 + 1);
    fill(column, key, kinds & FLAG, [&, out = column.values<uint8_t>()](const Value& value) {
      out[value.row / 8] |= (text_of(value)[0] == 't') << value.row % 8;
      return true;
    });
    return column;
  }
  return read_text(key, kinds);
}

// Long strings without escapes are pointed at where they lie.
Column Lines::read_text(const Key& key, uint32_t kinds) const {
  Column column(format::STR, height(), height() * sizeof(TextView));
  const auto copies = std::make_shared<Buffer>();
  column.buffers.insert(column.buffers.end(), {buffer_, copies});
  fill(column, key, kinds, [&](const Value& value) {
    TextView& view = column.values<TextView>()[value.row];
    const bool is_copy = value.kind != TEXT || value.is_escaped;
    const uint32_t offset = is_copy ? copies->size() : value.begin + 1;
    if (is_copy) append_text(value, *copies);
    const char* const text = (is_copy ? copies : buffer_)->data() + offset;
    view.length = is_copy ? copies->size() - offset : value.size - 2;
    if (view.length <= TextView::INLINE_BYTES) {
      std::memcpy(reinterpret_cast<char*>(&view) + sizeof view.length, text, view.length);
    } else {
      std::memcpy(view.prefix, text, sizeof view.prefix);
      view.buffer = is_copy;
      view.offset = offset;
    }
    return true;
  });
  return column;
}

std::optional<BadLine> to_lines(const Buffer& document, Buffer& out) {
  require_addressable(document);
  const char *const data = document.data(), *const end = data + document.size(), *at = data;
  auto copy_value = [&] {
    const char* const from = at;
    Value ignored = {};
    at = skip_value(at, end, 0, ignored);
    append_compact(from, at, out);
    out.push_back('\n');
  };
  try {
    take(at, end, BOM);
    while ((at = skip_spaces(at, end)) < end) {
      if (*at == '{') {
        copy_value();
      } else if (!take_mark(at, end, '[')) {
        throw Stop{Flaw::NotObject, at};
      } else if (!take_mark(at, end, ']')) {
        do copy_value();
        while (take_mark(at, end, ','));
        at = skip_closer(at, end, ']');
      }
    }
  } catch (const Stop& stop) {
    const char* begin = stop.at;
    while (begin > data && begin[-1] != '\n') --begin;
    const uint32_t line = std::count(data, begin, '\n');
    return BadLine{stop.flaw, line, uint32_t(begin - data), uint32_t(std::find(stop.at, end, '\n') - data),
                   uint32_t(stop.at - data)};
  }
  return std::nullopt;
}

}  // namespace brewery::json
