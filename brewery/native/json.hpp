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
  WHOLE = 128,  // An object that is not opened.
  EMPTY_OBJECT = 256,
  OPENED = 512,  // An object whose members are keys of their own.
  ARRAY = 1024,
};

enum class Flaw {
  Syntax, CutShort, NotObject, TextAfter, KeyTwice, Encoding, Escape, Control, TooDeep, TooLong, NoRecords
};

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

// A column of JSON values that lie in one buffer. A row that has none takes no room.
struct Values {
  // The values of these `kinds`, which `target` must be able to hold. Any other row is null.
  Column read(Kind target, uint32_t kinds) const;
  // As text. A string gives its content unless `keeps_quotes`, and any other value is as written but for spaces.
  Column read_text(uint32_t kinds, bool keeps_quotes) const;

  std::shared_ptr<Buffer> buffer;
  size_t height = 0;
  std::vector<Value> found;  // In the order of their rows.
};

struct Key {
  const Key* parent = nullptr;
  std::string name;
  uint32_t kinds = 0;
  uint32_t first_at = UINT32_MAX;  // Where the first line starts in which it is not null.
  Values values;

  std::string spelling;                     // As it was first written, with its quotes.
  Key *next = nullptr, *first = nullptr;    // The sibling that last followed it, and the member that last came first.
  std::unordered_map<std::string, Key*> members;
  uint32_t last_line = UINT32_MAX;
};

class Lines {
 public:
  // The buffer holds whole lines. With `keeps_values`, keys have their values. Without, their kinds also tell of
  // fractions that a double would round, which takes time.
  Lines(std::shared_ptr<Buffer> buffer, bool keeps_values);
  Lines(const Lines&) = delete;

  size_t height() const { return lines.size(); }

  std::vector<Key*> keys;  // Those of good lines, in the order in which they first appear.
  Padded<uint32_t> lines;        // For each row, the line breaks before it.
  std::vector<BadLine> bad_lines;
  uint32_t line_count = 0, skipped = 0;

 private:
  void read_line(const char* at, const char* end);
  const char* read_members(const char* at, const char* end, Key& parent);
  Key& find_key(const char*& at, const char* end, Key& parent);

  const std::shared_ptr<Buffer> buffer_;
  const bool keeps_values_;
  std::deque<Key> store_{1};  // The first stands for the line itself.
  std::vector<std::pair<Key*, Value>> pending_;
};

// Parses one value from each text. A row that is not JSON gets none, and is added to `bad_rows`.
Values parse_values(const Lent& texts, std::vector<uint32_t>& bad_rows);
uint32_t kinds_of(const Values& values);
// The items of all arrays, and how many each row has.
std::pair<Values, Column> items_of(const Values& values);
// The members of all objects, by key. An object that has a key twice is added to `bad_rows`.
std::vector<std::pair<std::string, Values>> members_of(const Values& values, std::vector<uint32_t>& bad_rows);

// Turns a document into lines, one for each record, a block at a time.
//
// A document is a row of objects, and of arrays of objects: its roots. The records are the roots themselves, or what lies
// at a dotted path in each. Only objects and the arrays right within them are entered, and all else is taken whole.
class Document {
 public:
  // Without a path there are no records, and it only notes `members`, up to the start of the second root.
  explicit Document(std::optional<std::string> path) : path_(std::move(path)) {}

  // Returns how many bytes it has dealt with. The next text must start with the others.
  size_t feed(const Buffer& text, bool is_last, Buffer& out);

  struct Member {
    std::vector<std::string> path;
    uint32_t kind, item_kinds;
  };
  std::vector<Member> members;  // The first ones.
  size_t roots = 0;  // An array of them counts as one more.
  std::optional<BadLine> fault;  // Its line counts from the start of the document.

 private:
  enum class Role { Roots, Object, Records, Other };
  struct Frame {
    Role role;
    bool is_empty = true;
    size_t member = SIZE_MAX;  // The place of an array in `members`.
  };

  const char* step(const char* at, const char* end, bool is_last, Buffer& out);
  void close(const char* at);
  bool is_wanted(const std::string& key) const;

  const std::optional<std::string> path_;
  std::vector<Frame> frames_;
  std::vector<std::string> keys_;  // For each object that is entered, its key. A root has an empty one.
  bool has_records_ = false;
  uint32_t line_ = 0;
};

}  // namespace brewery::json
