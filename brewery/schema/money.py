"""What may stand around an amount of money: a currency, and a minus in any of its forms."""

from __future__ import annotations

import re

from brewery.schema.layouts import plain_spaces

_CODES = (
    "AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTC BTN BWP BYN BZD CAD CDF "
    "CHF CLP CNY COP CRC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD GNF GTQ GYD HKD HNL "
    "HRK HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW KRW KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD "
    "MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR "
    "RMB RON RSD RUB RWF SAR SBD SCR SDG SEK SGD SHP SLE SOS SRD SSP STN SYP SZL THB TJS TMT TND TOP TRY TTD TWD TZS "
    "UAH UGX USD UYU UZS VES VND VUV WST XAF XCD XOF XPF YER ZAR ZMW ZWG"
)
_WORDS = "kr kr. Kr Kr. zł Kč Ft Fr. lei лв лв. руб руб. грн Rs Rs. Rp RM TL 円 元 원"
_NAMES = frozenset(f"{_CODES} {_WORDS}".split())
MINUS_SIGNS = "-\u2212\u2013"
NO_CENTS = f"[.,:][{MINUS_SIGNS}\u2014]{{1,2}}"
"""What follows the digits of a whole amount, as in `12,-`. Like `CURRENCY`, it suits both Python and Polars."""
WITH_POINTS = ("$", "US$", "£", "¥", "₹", "₩", "USD", "GBP", "JPY", "CNY", "INR", "AUD", "NZD")
"""Currencies that are written with decimal points, so that a comma before three digits groups them."""
_SIGN = re.compile("[A-Z]{0,3}[$£¥฿\u20a0-\u20c0￥￡＄][A-Z]{0,3}")
CURRENCY = "(?:{})".format("|".join([_SIGN.pattern, *sorted(_NAMES)]).replace(".", "[.]"))
DEBIT_OR_CREDIT = "(?:[DC][Rr]|[dc]r|DB)[.]?"
_AROUND = f" +(){MINUS_SIGNS}"
_AMOUNT = re.compile(r"(\D*?)((?:(?<![^\W\d])[.,])?\d(?:.*\d)?)(\D*)", re.ASCII | re.DOTALL)


def with_cents(text: str) -> str:
    """`12,-` gives `12,00`, and `12:-` gives `12`."""
    return re.sub(f"(?<=[0-9]){NO_CENTS}(?![0-9])", lambda end: "" if end[0][0] == ":" else f"{end[0][0]}00", text)


def _parts(text: str) -> tuple[str, str] | None:
    """The number, and what stands beside it other than signs."""
    if text.count("-") == 1 and _is_currency(beside := plain_spaces(text).strip(" -")):
        return "0", beside  # As Excel's accounting format writes it.
    match = _AMOUNT.fullmatch(text if text[-1:].isdigit() else with_cents(text))
    return match and (match[2], " ".join(plain_spaces(side).strip(_AROUND) for side in (match[1], match[3])).strip())


def _is_currency(text: str) -> bool:
    return text in _NAMES or bool(_SIGN.fullmatch(text))


def currency_of(text: str) -> str:
    """The sign or code before or after a number, or "" if there is none."""
    parts = _parts(text)
    return parts[1] if parts and _is_currency(parts[1]) else ""


def bare_number(text: str) -> str:
    """A number without its sign and currency. Any other text stays as it is."""
    if text[:1].isdigit() and text[-1].isdigit():
        return text
    parts = _parts(text)
    return parts[0] if parts and (not parts[1] or _is_currency(parts[1])) else text
