#include "dates.hpp"

#include "decimals.hpp"

namespace brewery {
namespace {

constexpr int64_t MICROS_PER_SECOND = 1'000'000, MICROS_PER_DAY = 86'400 * MICROS_PER_SECOND;
// Counting from March 1 of year 0 puts each leap day last in its year.
constexpr int DAYS_BEFORE_1970 = 719'468, DAYS_PER_400_YEARS = 146'097;

constexpr std::string_view MONTHS[] = {"january", "february", "march",     "april",   "may",      "june",
                                       "july",    "august",   "september", "october", "november", "december"};
constexpr std::string_view WEEKDAYS[] = {"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"};

struct Moment {
  unsigned year = 1900, month = 1, day = 1, hour = 0, minute = 0, second = 0, micros = 0;
  unsigned nanos = 0;  // Beyond the microseconds.
  std::optional<bool> afternoon;
  std::optional<int> offset_min;
};

class Reader {
 public:
  Reader(std::string_view text, Moment& moment)
      : at_(text.data()), begin_(at_), end_(at_ + text.size()), moment_(moment) {}

  bool done() const { return at_ == end_; }

  bool layout(std::string_view layout) {
    for (size_t i = 0; i < layout.size(); ++i) {
      const bool matched = layout[i] == '%' && i + 1 < layout.size() ? directive(layout[++i])
                           : layout[i] == ' '                        ? spaces()
                                                                     : take(layout[i]);
      if (!matched) return false;
    }
    return true;
  }

  bool any_time() {
    if (!take('T')) {
      take(',');
      if (!spaces()) return false;
    }
    if (!number(moment_.hour, 1, 2)) return false;
    const char mark = take('.') ? '.' : ':';
    if ((mark == ':' && !take(':')) || !number(moment_.minute, 2, 2)) return false;
    const bool has_seconds = take(mark);
    if (has_seconds && (!number(moment_.second, 2, 2) || ((take('.') || take(',')) && !fraction()))) return false;
    if (mark == '.' && !has_seconds) return false;  // `9.50` could be a number of hours.
    spaces();
    if (!done() && half_of_day()) spaces();
    return done() || offset();
  }

 private:
  bool directive(char letter) {
    unsigned ignored;
    switch (letter) {
      case 'Y': return number(moment_.year, 4, 4);
      case 'y':
        if (!number(moment_.year, 2, 2)) return false;
        moment_.year += moment_.year < 69 ? 2000 : 1900;  // As POSIX has it.
        return true;
      case 'm': return field(moment_.month);
      case 'd': return field(moment_.day);
      case 'b': case 'B': return name(MONTHS, moment_.month);
      case 'a': case 'A': return name(WEEKDAYS, ignored);
      case 'H': case 'I': return field(moment_.hour);
      case 'M': return field(moment_.minute);
      case 'S': return field(moment_.second);
      case 'f': return fraction();
      case 'p': return half_of_day();
      case 'z': return offset();
      default: return letter == '%' && take('%');
    }
  }

  bool take(char byte) {
    if (done() || *at_ != byte) return false;
    ++at_;
    return true;
  }

  bool take_word(std::string_view lower) {
    if (static_cast<size_t>(end_ - at_) < lower.size()) return false;
    if (!std::equal(lower.begin(), lower.end(), at_, [](char a, char b) { return a == (b | 32); })) return false;
    at_ += lower.size();
    return true;
  }

  bool spaces() {
    if (!take(' ')) return false;
    while (take(' ')) {}
    return true;
  }

  bool number(unsigned& value, int least, int most) {
    int count = 0;
    for (value = 0; count < most && !done() && is_digit(*at_); ++count) value = value * 10 + (*at_++ - '0');
    return count >= least;
  }

  // The leading zero may be left out, but not within a run of digits: `2024111` could be two dates.
  bool field(unsigned& value) { return number(value, at_ > begin_ && is_digit(at_[-1]) ? 2 : 1, 2); }

  template <size_t N>
  bool name(const std::string_view (&names)[N], unsigned& number) {
    for (number = 1; number <= N; ++number) {
      if (!take_word(names[number - 1].substr(0, 3))) continue;
      if (!take_word(names[number - 1].substr(3)) && number == 9) take_word("t");
      return true;
    }
    return false;
  }

  // Digits past the ninth would be lost, so they must be zeros.
  bool fraction() {
    const char* first = at_;
    unsigned nanos;
    if (!number(nanos, 1, 9)) return false;
    nanos *= word::TENS[9 - (at_ - first)];
    moment_.micros = nanos / 1000, moment_.nanos = nanos % 1000;
    while (take('0')) {}
    return true;
  }

  bool half_of_day() {
    if (take_word("am") || take_word("a.m.") || take_word("a. m.")) moment_.afternoon = false;
    else if (take_word("pm") || take_word("p.m.") || take_word("p. m.")) moment_.afternoon = true;
    return moment_.afternoon.has_value();
  }

  bool offset() {
    moment_.offset_min = 0;
    if (take_word("z")) return true;
    if ((take_word("utc") || take_word("gmt")) && (done() || (*at_ != '+' && *at_ != '-'))) return true;
    const bool negative = take('-');
    unsigned hours, minutes = 0;
    if ((!negative && !take('+')) || !number(hours, 2, 2)) return false;
    if ((take(':') || (!done() && *at_ != ' ')) && !number(minutes, 2, 2)) return false;
    moment_.offset_min = (negative ? -1 : 1) * static_cast<int>(hours * 60 + minutes);
    return hours < 24 && minutes < 60;
  }

  const char* at_;
  const char* const begin_;
  const char* const end_;
  Moment& moment_;
};

// Reads eight bytes shaped `12x34x56`, as both `YY-MM-DD` and `HH:MM:SS` are.
bool read_triple(const char* text, char separator, unsigned& first, unsigned& second, unsigned& third) {
  const uint64_t digits = load<uint64_t>(text) ^ 0x3030003030003030 ^ (0x0000010000010000 * separator);
  const uint64_t pairs = digits * 10 + (digits >> 8);
  first = pairs & 0xFF, second = pairs >> 24 & 0xFF, third = pairs >> 48 & 0xFF;
  return !(word::non_digits(digits) | (digits & 0x0000FF0000FF0000));
}

bool read_moment(std::string_view text, const Notation& notation, Moment& moment) {
  std::string plain;
  const bool is_ascii = std::none_of(text.begin(), text.end(), [](char byte) { return byte & 0x80; });
  if (!is_ascii) text = plain = with_plain_spaces(text);
  Reader reader(text, moment);
  if (!reader.layout(notation.layout)) return false;
  if (!reader.done() && !(notation.any_time && reader.any_time() && reader.done())) return false;
  if (!moment.afternoon) return true;
  if (moment.hour < 1 || moment.hour > 12) return false;
  moment.hour = moment.hour % 12 + 12 * *moment.afternoon;
  return true;
}

bool is_day(unsigned year, unsigned month, unsigned day) {
  static constexpr unsigned char LENGTHS[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
  if (year == 0 || month - 1 >= 12) return false;
  if (day - 1 < LENGTHS[month - 1]) return true;
  return month == 2 && day == 29 && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
}

bool exists(const Moment& m) { return is_day(m.year, m.month, m.day) && m.hour < 24 && m.minute < 60 && m.second < 60; }

// A table of months spares a branch on the month, which the processor could not predict.
int32_t days_since_1970(unsigned year, unsigned month, unsigned day) {
  static constexpr unsigned short SINCE_MARCH[] = {306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275};
  year -= month < 3;
  const unsigned centuries = year / 100;
  return year * 365 + year / 4 - centuries + centuries / 4 + SINCE_MARCH[month - 1] + day - 1 - DAYS_BEFORE_1970;
}

bool takes_iso(const Notation& notation) { return notation.layout == std::string_view("%Y-%m-%d"); }

// Reads the ten bytes of a date such as `2031-01-31`.
bool read_iso_date(const char* text, int32_t& days) {
  const unsigned tens = text[0] - '0', ones = text[1] - '0';
  unsigned year, month, day;
  if (!read_triple(text + 2, '-', year, month, day) || tens > 9 || ones > 9) return false;
  year += 1000 * tens + 100 * ones;
  if (!is_day(year, month, day)) return false;
  days = days_since_1970(year, month, day);
  return true;
}

// Reads the 19 bytes of a datetime such as `2031-01-31 23:59:59`, or with a `T`.
bool read_iso_datetime(const char* text, int64_t& micros) {
  int32_t days;
  unsigned hour, minute, second;
  if (!read_iso_date(text, days) || (text[10] != ' ' && text[10] != 'T')) return false;
  if (!read_triple(text + 11, ':', hour, minute, second) || hour > 23 || minute > 59 || second > 59) return false;
  micros = days * MICROS_PER_DAY + (hour * 3600 + minute * 60 + second) * MICROS_PER_SECOND;
  return true;
}

int64_t micros_of_day(const Moment& moment) {
  return (moment.hour * 3600 + moment.minute * 60 + moment.second) * MICROS_PER_SECOND + moment.micros;
}

char* print_pair(char* out, char before, unsigned value) {
  out[0] = before, out[1] = '0' + value / 10, out[2] = '0' + value % 10;
  return out + 3;
}

int64_t floor_div(int64_t value, int64_t divisor) { return value / divisor - (value % divisor < 0); }

bool is_count(const Notation& notation) {
  return notation.layout == std::string_view("excel") || notation.layout.compare(0, 6, "epoch_") == 0;
}

// Reads a count of seconds, milliseconds or microseconds since 1970, or one of days as Excel has them.
bool read_count(std::string_view text, const Notation& notation, int64_t& micros) {
  constexpr int64_t FIRST_DAY = -719'162, END_DAY = 2'932'897, EXCEL_1970 = 25'569;  // The years are 1 to 9999.
  if (notation.layout == std::string_view("excel")) {
    // Excel keeps milliseconds, and counts a February 29 that 1900 did not have.
    double days;
    if (parse_unusual_float(text, notation, days) != Parsed::Other) return false;
    if (days < 61 || days >= END_DAY + EXCEL_1970) return false;
    micros = std::llround((days - EXCEL_1970) * 86'400'000) * 1000;
    return true;
  }
  Notation number;
  number.decimal = notation.decimal;
  number.precision = 18;
  number.scale = notation.layout == std::string_view("epoch_s") ? 6 : notation.layout[6] == 'm' ? 3 : 0;
  Int128 count;
  if (parse_decimal(text, number, count) >= Parsed::Missing) return false;
  micros = count;
  return micros >= FIRST_DAY * MICROS_PER_DAY && micros < END_DAY * MICROS_PER_DAY;
}

// Kept apart from the ISO forms, which would otherwise pay for setting up a `Moment`.
__attribute__((noinline)) Parsed parse_any_date(std::string_view text, const Notation& notation, int32_t& days) {
  const std::string_view trimmed = trim_spaces(text);
  if (trimmed.empty()) return Parsed::Missing;
  if (int64_t micros; is_count(notation)) {
    if (!read_count(trimmed, notation, micros) || micros % MICROS_PER_DAY) return Parsed::Bad;
    days = micros / MICROS_PER_DAY;
    return Parsed::Other;
  }
  Moment moment;
  if (!read_moment(trimmed, notation, moment) || !exists(moment)) return Parsed::Bad;
  if (micros_of_day(moment) || moment.nanos) return Parsed::Bad;
  days = days_since_1970(moment.year, moment.month, moment.day);
  return Parsed::Other;
}

__attribute__((noinline)) Parsed parse_any_datetime(std::string_view text, const Notation& notation, int64_t& count) {
  const std::string_view trimmed = trim_spaces(text);
  if (trimmed.empty()) return Parsed::Missing;
  Moment moment;
  if (is_count(notation)) {
    if (!read_count(trimmed, notation, count)) return Parsed::Bad;
  } else {
    if (!read_moment(trimmed, notation, moment) || !exists(moment)) return Parsed::Bad;
    if (moment.offset_min.has_value() != notation.offset_min.has_value()) return Parsed::Bad;
    if (notation.one_offset && moment.offset_min != notation.offset_min) return Parsed::Bad;
    count = days_since_1970(moment.year, moment.month, moment.day) * MICROS_PER_DAY + micros_of_day(moment);
    if (moment.offset_min) count += (*notation.offset_min - *moment.offset_min) * 60 * MICROS_PER_SECOND;
  }
  if (!notation.nanoseconds) return moment.nanos ? Parsed::Bad : Parsed::Other;
  const Int128 nanos = Int128{count} * 1000 + moment.nanos;
  count = nanos;
  return count == nanos ? Parsed::Other : Parsed::Bad;
}

}  // namespace

__attribute__((flatten)) Parsed parse_date(std::string_view text, const Notation& notation, int32_t& days) {
  if (text.size() == 10 && takes_iso(notation) && read_iso_date(text.data(), days)) return Parsed::Canonical;
  return parse_any_date(text, notation, days);
}

__attribute__((flatten)) Parsed parse_datetime(std::string_view text, const Notation& notation, int64_t& micros) {
  // With a last `Z`, the values can stay as they are only if they are wanted in UTC.
  const bool is_plain = text.size() == 19 ? !notation.offset_min
                                          : text.size() == 20 && text[19] == 'Z' && notation.offset_min == 0;
  const bool is_usual = is_plain && !notation.nanoseconds && notation.any_time && takes_iso(notation);
  if (is_usual && read_iso_datetime(text.data(), micros)) {
    return text.size() == 19 && text[10] == ' ' ? Parsed::Canonical : Parsed::Other;
  }
  return parse_any_datetime(text, notation, micros);
}

char* print_date(char* out, int32_t days) {
  const int64_t since_year_0 = int64_t{days} + DAYS_BEFORE_1970;
  const int64_t era = floor_div(since_year_0, DAYS_PER_400_YEARS);
  const unsigned of_era = since_year_0 - era * DAYS_PER_400_YEARS;
  const unsigned years = (of_era - of_era / 1460 + of_era / 36524 - of_era / 146096) / 365;
  const unsigned of_year = of_era - (365 * years + years / 4 - years / 100);
  const unsigned month = (5 * of_year + 2) / 153;
  const bool early = month >= 10;
  const int64_t year = era * 400 + years + early;
  if (year >= 0 && year <= 9999) {
    store<uint32_t>(out, (word::digits_of(year) | word::ZEROS) >> 32);
    out += 4;
  } else {
    out = print_int(out, year);
  }
  out = print_pair(out, '-', month + 3 - 12 * early);
  return print_pair(out, '-', of_year - (153 * month + 2) / 5 + 1);
}

char* print_datetime(char* out, int64_t micros, std::optional<int> offset_min) {
  const int64_t remainder = micros % MICROS_PER_DAY;
  const uint64_t of_day = remainder < 0 ? remainder + MICROS_PER_DAY : remainder;
  const unsigned seconds = of_day / MICROS_PER_SECOND;
  out = print_date(out, floor_div(micros, MICROS_PER_DAY));
  out = print_pair(out, ' ', seconds / 3600);
  out = print_pair(out, ':', seconds / 60 % 60);
  out = print_pair(out, ':', seconds % 60);
  if (const uint64_t fraction = of_day % MICROS_PER_SECOND) {
    *out = '.';
    store(out + 1, (word::digits_of(fraction) | word::ZEROS) >> 16);
    out += 7;
  }
  if (offset_min) {
    out = print_pair(out, *offset_min < 0 ? '-' : '+', std::abs(*offset_min) / 60);
    out = print_pair(out, ':', std::abs(*offset_min) % 60);
  }
  return out;
}

}  // namespace brewery
