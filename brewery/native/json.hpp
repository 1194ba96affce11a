// A scan of the keys in JSON Lines: which there are, what kinds of value each holds, and where those values lie.
//
// Existing libraries do not fit: they round long integers, coerce a key whose type changes, and cannot name a bad line.
#pragma once

#include <deque>
#include <unordered_map>

#include "arrow.hpp"
#include "cells.hpp"

namespace brewery::json {

constexpr int MAX_DEPTH = 512;

// The kinds of value, as bits. An integer is of the narrowest kind that holds it.
enum Holds : uint32_t {
  NOTHING = 1,
  FLAG = 2,
  SHORT_INT = 4,  // A double holds it exactly.
  LONG_INT = 8,   // A 64-bit integer holds it.
  FRACTION = 16,
  HUGE_NUMBER = 32,  // Only text holds it.
  TEXT = 64,
  WHOLE = 128,  // An array, or an object that is too deep to be opened.
  EMPTY_OBJECT = 256,
  OPENED = 512,  // An object whose members are keys of their own.
};

enum class Flaw { Syntax, CutShort, NotObject, TextAfter, KeyTwice, Encoding, Escape, Control, TooDeep, TooLong };

// Thrown at the byte where the text stops being acceptable.
struct Stop {
  Flaw flaw;
  const char* at;
};

struct BadLine {
  Flaw flaw;
  uint32_t line;        // The line breaks before it.
  uint32_t begin, end;  // Its bytes, without the line break.
  uint32_t at;
};

struct Value {
  uint32_t row, begin, size;
  uint16_t kind;
  bool is_escaped;
};

struct Key {
  const Key* parent = nullptr;
  std::string name;
  uint32_t kinds = 0;
  uint32_t first_at = UINT32_MAX;  // Where the first line starts in which it is not null.
  Padded<Value> values;

  std::string spelling;                     // As it was first written, with its quotes.
  Key *next = nullptr, *first = nullptr;    // The sibling that last followed it, and the member that last came first.
  std::unordered_map<std::string, Key*> members;
  uint32_t last_line = UINT32_MAX;
};

class Lines {
 public:
  // The buffer holds whole lines. Without `keeps_values`, there is nothing to `read`.
  Lines(std::shared_ptr<Buffer> buffer, bool keeps_values);
  Lines(const Lines&) = delete;

  size_t height() const { return lines.size(); }

  // The values of these `kinds`, which `target` must be able to hold. Any other row is null.
  Column read(const Key& key, Kind target, uint32_t kinds) const;
  // Appends a string's content, or else the value as it was written but for spaces.
  void append_text(const Value& value, Buffer& out) const;

  std::vector<const Key*> keys;  // Those of good lines, in the order in which they first appear.
  Padded<uint32_t> lines;        // For each row, the line breaks before it.
  std::vector<BadLine> bad_lines;
  uint32_t line_count = 0, skipped = 0;

 private:
  void read_line(const char* at, const char* end);
  const char* read_members(const char* at, const char* end, Key& parent);
  Key& find_key(const char*& at, const char* end, Key& parent);
  Column read_text(const Key& key, uint32_t kinds) const;

  const std::shared_ptr<Buffer> buffer_;
  const bool keeps_values_;
  std::deque<Key> store_{1};  // The first stands for the line itself.
  std::vector<std::pair<Key*, Value>> pending_;
};

// Appends a document to `out` as lines: one for each value in it, or for each item of a value that is an array.
std::optional<BadLine> to_lines(const Buffer& document, Buffer& out);

}  // namespace brewery::json
