"""What to write in place of a function or method that expressions do not have."""

from __future__ import annotations

from collections.abc import Collection

_STEPS = "For anything else, write Python in a `script` or `call` step."
_SPELLINGS = {
    "ifnull nvl nvl2 combine_first fill_null fillnull": "coalesce(a, b)",
    "nullif": "x.mask(x == y)",
    "if iif iff ifelse if_else when case where np_where": "x if condition else y",
    "decode recode lookup switch replace_strict": "x.map({'a': 1, 'b': 2}, default)",
    "isnull is_null isnan is_nan isempty isblank": "x is None",
    "notnull is_not_null isnotnull": "x is not None",
    "is_in in": "x in [1, 2]",
    "least": "min(a, b)",
    "greatest": "max(a, b)",
    "hash checksum digest sha sha1 sha2 sha512 crc32 hashbytes": "sha256(x) or md5(x)",
    "hmac": "hmac_sha256(x, key)",
    "cast convert try_cast to_numeric to_number decimal bool": "x.astype('decimal(18,2)'), with any type of `cast`",
    "to_string tostring string text": "str(x)",
    "date": "x.dt.date for the day of a time, or x.astype('date') for text",
    "to_date to_datetime to_timestamp datetime timestamp strptime str_to_date": (
        "x.astype('date') or x.astype('datetime'); a `cast` step also takes a format"
    ),
    "concat concat_ws cat format": "a + ' ' + b",
    "length char_length character_length strlen size cardinality array_length len_chars": "len(x)",
    "ucase toupper to_uppercase": "x.str.upper()",
    "lcase tolower to_lowercase casefold": "x.str.lower()",
    "initcap proper": "x.str.title()",
    "trim btrim strip_chars": "x.str.strip()",
    "ltrim": "x.str.lstrip()",
    "rtrim": "x.str.rstrip()",
    "lpad pad pad_start": "x.str.rjust(5, '0')",
    "rpad pad_end": "x.str.ljust(5, '.')",
    "substr substring mid left right": "x.str[2:5], x.str[:3] or x.str[-3:]",
    "split_part partition rsplit": "x.str.split(',')[0]",
    "string_split string_to_array": "x.str.split(',')",
    "instr strpos position locate charindex index": "x.str.find('text')",
    "like ilike rlike regexp regexp_like regexp_matches search": "x.str.contains('pattern')",
    "regexp_replace replace_all sub": "x.str.replace('pattern', 'new', regex=True)",
    "regexp_extract regexp_substr": "x.str.extract('(pattern)')",
    "isnumeric isdecimal": "x.str.isdigit()",
    "current_timestamp getdate sysdate utcnow": "now()",
    "current_date curdate": "today()",
    "dateadd date_add date_sub add_months add_days timedelta dateoffset interval": "x + days(30) or x - months(1)",
    "datediff date_diff timestampdiff age total_days": "(a - b).dt.days or (a - b).dt.total_seconds()",
    "seconds total_hours total_minutes": "x.dt.total_seconds()",
    "date_trunc datetrunc truncate to_period": "x.dt.floor('month')",
    "date_part datepart": "x.dt.year, x.dt.month and so on",
    "to_char date_format": "x.dt.strftime('%Y-%m-%d')",
    "timezone at_time_zone convert_tz astimezone convert_time_zone": "x.dt.tz_convert('Europe/Berlin')",
    "replace_time_zone": "x.dt.tz_localize('Europe/Berlin')",
    "weekofyear isocalendar": "x.dt.week",
    "power": "x ** y",
    "mod": "x % y",
    "ln": "log(x)",
    "log2": "log(x) / log(2)",
    "ceiling": "ceil(x)",
    "trunc": "floor(x) for a number, or x.dt.floor('month') for a date",
    "sign": "(x > 0) - (x < 0)",
    "avg average": "x.mean(), or an `aggregate` step",
    "stddev stdev": "x.std(), or an `aggregate` step",
    "lag lead": "x.shift(1), or a `window` step",
    "row_number rownum rank dense_rank rolling": "`index` for the row's number, or add a `window` step",
    "json_extract json_value get_json_object json_path_match field": "x['key']",
    "list_contains array_contains": "value in x",
    "unnest explode": "an `explode` step",
    "random rand sample": "a `sample` step",
}
_BARE_WORDS = {"current_date": "today()", "current_timestamp": "now()", "sysdate": "now()"}
_SHOWN_KEYS = 10


def hint_for(name: str, known: Collection[str]) -> str:
    """Names are as in the table of signatures."""
    import difflib

    word = _word(name)
    usual = [spelling for words, spelling in _SPELLINGS.items() if word in words.split()]
    namesakes = [_usage(each) for each in known if _word(each) == word]  # As for `upper(x)` and `x.dt.year()`.
    if _family(name) == "." and not name.endswith(")"):
        other = f" Otherwise, write {' or '.join(usual or namesakes)}." if usual or namesakes else ""
        return f"Put a column whose name has a point between back-quotes, and read a key as x[{name[1:]!r}].{other}"
    if spellings := usual or namesakes:
        return f"Write {' or '.join(spellings)}."
    family = [each for each in known if _family(each) == _family(name) and _word(each).isidentifier()]
    near = difflib.get_close_matches(word, map(_word, family), n=1, cutoff=0.8) if len(word) > 3 else []
    meant = [f"Did you mean {each}?" for each in family if _word(each) in near]
    return meant[0] if meant else f"The manual's page on expressions lists all functions. {_STEPS}"


def hint_for_name(name: str, columns: Collection[str]) -> str | None:
    """For a name that is no column, but a word of SQL or an object that a JSON source has opened."""
    if spelling := _BARE_WORDS.get(name.lower()):
        return f"Write {spelling}."
    if opened := [each for each in columns if each.startswith(f"{name}.")]:
        keys = ", ".join(repr(each.removeprefix(f"{name}.")) for each in opened[:_SHOWN_KEYS])
        return f"Each of its keys is a column, as in `{opened[0]}`. They include {keys}."
    return None


def _word(name: str) -> str:
    return name.removesuffix("()").rpartition(".")[2].lower()


def _family(name: str) -> str:
    return "".join(name.rpartition(".")[:2])


def _usage(name: str) -> str:
    return f"x{name}" if name.startswith(".") else name
