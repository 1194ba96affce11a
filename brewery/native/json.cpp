#include "json.hpp"

#include <stdexcept>
#include <utility>

#include "json_text.hpp"

namespace brewery::json {
namespace {

constexpr std::string_view BOM = "\xEF\xBB\xBF";
constexpr ptrdiff_t LOOKAHEAD_BYTES = 256;
constexpr size_t MAX_MEMBERS = 10'000;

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
void fill(Column& column, const Values& values, uint32_t kinds, Put put) {
  std::memset(column.values<char>(), 0, column.buffers[1]->size());
  size_t row = 0;
  for (const Value& value : values.found) {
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
  for (Key* key : keys) key->values.buffer = buffer_, key->values.height = height();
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
    uint32_t kinds = value.kind;
    if (keeps_values_) key->values.found.push_back(value);
    else if (!(key->kinds & HUGE_NUMBER)) kinds = exact_kinds(buffer_->data(), value);
    if (kinds & ~key->kinds) {
      if (!key->kinds) keys.push_back(key);
      if (kinds != NOTHING) key->first_at = std::min(key->first_at, begin);
      key->kinds |= kinds;
    }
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
  const char* const from = at;
  std::string name = take_key(at, end);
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

Column Values::read(Kind target, uint32_t kinds) const {
  auto text_of = [data = buffer->data()](const Value& value) {
    return std::string_view(data + value.begin, value.size);
  };
  if (target == Kind::Int) {
    Column column(format::INT, height, height * sizeof(int64_t));
    fill(column, *this, kinds & (SHORT_INT | LONG_INT), [&, out = column.values<int64_t>()](const Value& value) {
      return parse_int(text_of(value), PLAIN, out[value.row]) != Parsed::Bad;
    });
    return column;
  }
  if (target == Kind::Float) {
    Column column(format::FLOAT, height, height * sizeof(double));
    fill(column, *this, kinds & (SHORT_INT | FRACTION), [&, out = column.values<double>()](const Value& value) {
      return parse_float(text_of(value), PLAIN, out[value.row]) != Parsed::Bad;  // NaN is missing.
    });
    return column;
  }
  if (target == Kind::Bool) {
    Column column(format::BOOL, height, height / 8 + 1);
    fill(column, *this, kinds & FLAG, [&, out = column.values<uint8_t>()](const Value& value) {
      out[value.row / 8] |= (text_of(value)[0] == 't') << value.row % 8;
      return true;
    });
    return column;
  }
  return read_text(kinds, false);
}

// Long strings without escapes are pointed at where they lie.
Column Values::read_text(uint32_t kinds, bool keeps_quotes) const {
  Column column(format::STR, height, height * sizeof(TextView));
  const auto copies = std::make_shared<Buffer>();
  column.buffers.insert(column.buffers.end(), {buffer, copies});
  fill(column, *this, kinds, [&](const Value& value) {
    TextView& view = column.values<TextView>()[value.row];
    const bool is_content = value.kind == TEXT && !keeps_quotes, is_copy = !is_content || value.is_escaped;
    const uint32_t offset = is_copy ? copies->size() : value.begin + 1;
    const char* const from = buffer->data() + value.begin;
    if (is_copy) (is_content ? append_unescaped : append_compact)(from, from + value.size, *copies);
    const char* const text = (is_copy ? copies : buffer)->data() + offset;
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

Values parse_values(const Lent& texts, std::vector<uint32_t>& bad_rows) {
  Values values{std::make_shared<Buffer>(), texts.length(), {}};
  Buffer& buffer = *values.buffer;
  for (uint32_t row = 0; row < texts.length(); ++row) {
    if (texts.is_null(row)) continue;
    const std::string_view text = texts.text(row);
    buffer.append(text.data(), text.size());
    require_addressable(buffer);
    const char *const end = buffer.data() + buffer.size(), *at = skip_spaces(end - text.size(), end);
    try {
      const Value value = take_value(at, end, buffer.data(), row);
      if (skip_spaces(at, end) < end) throw Stop{Flaw::TextAfter, at};
      values.found.push_back(value);
    } catch (const Stop&) {
      bad_rows.push_back(row);
    }
  }
  return values;
}

uint32_t kinds_of(const Values& values) {
  uint32_t kinds = 0;
  for (const Value& value : values.found) kinds |= exact_kinds(values.buffer->data(), value);
  return kinds;
}

std::pair<Values, Column> items_of(const Values& values) {
  const char* const data = values.buffer->data();
  Values items{values.buffer, 0, {}};
  Column counts(format::INT, values.height, values.height * sizeof(int64_t));
  fill(counts, values, ARRAY, [&](const Value& array) {
    const char *const end = data + array.begin + array.size, *at = skip_spaces(data + array.begin + 1, end);
    const size_t before = items.height;
    for (; *at != ']'; take_mark(at, end, ',')) items.found.push_back(take_value(at, end, data, items.height++));
    counts.values<int64_t>()[array.row] = items.height - before;
    return true;
  });
  return {std::move(items), std::move(counts)};
}

std::vector<std::pair<std::string, Values>> members_of(const Values& values, std::vector<uint32_t>& bad_rows) {
  const char* const data = values.buffer->data();
  std::vector<std::pair<std::string, Values>> members;
  std::unordered_map<std::string, size_t> places;
  for (const Value& object : values.found) {
    if (object.kind != WHOLE) continue;
    const char *const end = data + object.begin + object.size, *at = skip_spaces(data + object.begin + 1, end);
    for (size_t place = 0; *at != '}'; take_mark(at, end, ','), ++place) {
      const std::string key = take_key(at, end);
      if (place >= members.size() || members[place].first != key) {  // Keys mostly come in the same order.
        place = places.try_emplace(key, members.size()).first->second;
        if (place == members.size()) members.emplace_back(key, Values{values.buffer, values.height, {}});
      }
      take_mark(at, end, ':');
      const Value value = take_value(at, end, data, object.row);
      std::vector<Value>& found = members[place].second.found;
      if (found.empty() || found.back().row != object.row) found.push_back(value);
      else bad_rows.push_back(object.row);
    }
  }
  return members;
}

size_t Document::feed(const Buffer& text, bool is_last, Buffer& out) {
  require_addressable(text);
  const char *const data = text.data(), *const end = data + text.size(), *at = data;
  try {
    while ((at = skip_spaces(at, end)) < end && (path_ || roots < 2)) at = step(at, end, is_last, out);
    if (is_last && at == end && !frames_.empty()) unexpected(end, end);
  } catch (const Stop& stop) {
    // A token that is only cut off can look wrong, and a message quotes what follows the fault.
    if (is_last || end - stop.at > LOOKAHEAD_BYTES) {
      const uint32_t line = line_ + std::count(data, stop.at, '\n'), offset = stop.at - data;
      fault = BadLine{stop.flaw, line, offset, uint32_t(std::find(stop.at, end, '\n') - data), offset};
    }
  }
  line_ += std::count(data, at, '\n');
  return at - data;
}

// Takes a closing bracket, or the next item or member. It changes nothing until it can no longer throw.
const char* Document::step(const char* at, const char* end, bool is_last, Buffer& out) {
  const bool is_top = frames_.empty();
  const Role role = is_top ? Role::Roots : frames_.back().role;
  if (is_top && take(at, end, BOM)) return at;
  if (!is_top && *at == (role == Role::Object ? '}' : ']')) return close(at), at + 1;
  if (!is_top && !frames_.back().is_empty && !take_mark(at, end, ',')) unexpected(at, end);
  const std::string key = role == Role::Object ? take_key(at, end) : "";
  if ((role == Role::Object && !take_mark(at, end, ':')) || at == end) unexpected(at, end);

  const bool are_roots_records = path_ && path_->empty(), is_found = role == Role::Object && is_wanted(key);
  const bool is_record = is_found || role == Role::Records || (role == Role::Roots && are_roots_records);
  std::optional<Role> entered;
  if (*at == '[' && is_top) entered = Role::Roots;
  else if (*at == '[' && role == Role::Object) entered = is_found ? Role::Records : Role::Other;
  else if (*at == '{' && !is_record && role != Role::Other) entered = Role::Object;
  else if (*at != '{' && role == Role::Roots && (is_top || !is_record)) throw Stop{Flaw::NotObject, at};
  if (frames_.size() > MAX_DEPTH) throw Stop{Flaw::TooDeep, at};

  const char* const from = at;
  Value value = {0, 0, 0, uint16_t(*at == '[' ? ARRAY : WHOLE), false};
  at = entered ? at + 1 : skip_value(at, end, 0, value);
  if (at == end && !is_last) unexpected(end, end);  // A number may go on.

  roots += role == Role::Roots;
  has_records_ |= is_found;
  if (!is_top) frames_.back().is_empty = false;
  if (role == Role::Other && frames_.back().member != SIZE_MAX) members[frames_.back().member].item_kinds |= value.kind;
  const bool is_noted = role == Role::Object && !path_ && members.size() < MAX_MEMBERS;
  if (is_noted) {
    members.push_back({{keys_.begin() + 1, keys_.end()}, value.kind, 0});
    members.back().path.push_back(key);
  }
  if (entered) {
    frames_.push_back({*entered, true, is_noted ? members.size() - 1 : SIZE_MAX});
    if (entered == Role::Object) keys_.push_back(key);
  } else if (is_record && !(is_found && value.kind == NOTHING)) {
    if (std::memchr(from, '\n', at - from)) append_compact(from, at, out);
    else out.append(from, at - from);
    out.push_back('\n');
  }
  return at;
}

void Document::close(const char* at) {
  if (frames_.back().role == Role::Object) {
    if (keys_.size() == 1 && path_ && !std::exchange(has_records_, false)) throw Stop{Flaw::NoRecords, at};
    keys_.pop_back();
  }
  frames_.pop_back();
}

bool Document::is_wanted(const std::string& key) const {
  if (!path_) return false;
  std::string_view rest = *path_;
  for (size_t i = 1; i < keys_.size(); ++i) {
    if (rest.substr(0, keys_[i].size() + 1) != keys_[i] + '.') return false;
    rest.remove_prefix(keys_[i].size() + 1);
  }
  return rest == key;
}

}  // namespace brewery::json
