"""A number or date as a spreadsheet shows it under a format code (ECMA-376, 18.8.31), in English.

openpyxl and calamine give only the stored value. The one port of a formatter, ssf, needs an LGPL library.
"""

import calendar
import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|am/pm|a/p|e[+-]|y+|m+|d+|h+|s+|.', re.I | re.S)
_CONDITION = re.compile(r"\[([<>=]+)(-?[\d.]+)\]")
_DATE_PART = re.compile(r"y+|m+|d+|h+|s+|\[(?:h+|m+|s+)\]", re.I)
_DIGITS = ("0", "#", "?")
_EPOCH = datetime(1899, 12, 30)
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)
# Excel shows these built-in formats in the reader's locale, which the file does not record.
_LOCAL_DATES = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd h:mm"}


def display_number(value: float, code: str) -> str:
    tokens, sign = _section(value, _sections(code))
    if "general" not in map(str.lower, tokens) and not any(token in _DIGITS for token in tokens):
        if any(map(_DATE_PART.fullmatch, tokens)) and 0 <= value < 2_958_466:
            return display_date(timedelta(days=value), code)
        # A format that hides its value must not lose it.
        shown = (
            "" if "@" in tokens or any(map(_DATE_PART.fullmatch, tokens)) else "".join(map(_literal, tokens))
        )
        return shown.strip() or _general(value)
    places = [at for at, token in enumerate(tokens) if token in _DIGITS or token.lower() == "general"]
    start, end = places[0], places[-1] + 1
    start -= tokens[start - 1 : start] == ["."]
    number = Decimal(f"{abs(value):.15g}") * 100 ** tokens.count("%")
    while tokens[end : end + 1] == [","]:  # Each trailing comma divides by a thousand.
        number, tokens = number / 1000, tokens[:end] + tokens[end + 1 :]
    before, after = ("".join(map(_literal, part)) for part in (tokens[:start], tokens[end:]))
    if "/" in tokens[start : end + 1]:
        # A fixed denominator, as in "# ?/8", is no literal.
        denominator = re.match(r"\d+", "".join(tokens[tokens.index("/") + 1 :]))
        if denominator and int(denominator[0]):
            return (
                sign + before + _fraction(Fraction(round(number * int(denominator[0])), int(denominator[0])))
            )
    return (sign + before + _digits(number, tokens[start:end]) + after).strip()


def display_date(value: datetime | date | time | timedelta, code: str) -> str:
    if isinstance(value, timedelta):
        moment = _EPOCH + value
    elif isinstance(value, time):
        moment = datetime.combine(_EPOCH, value)
    else:
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    moment = (moment + timedelta(milliseconds=500)).replace(microsecond=0) if ".0" not in code else moment
    tokens = _sections(_LOCAL_DATES.get(code, code))[0]
    parts = [
        (at, token.lower().strip("[]")) for at, token in enumerate(tokens) if _DATE_PART.fullmatch(token)
    ]
    if not parts:
        return moment.isoformat(" ").removesuffix(" 00:00:00")
    has_meridiem = any(token.lower() in ("am/pm", "a/p") for token in tokens)
    meridiem = "AM" if moment.hour < 12 else "PM"
    shown = [meridiem if token.lower() in ("am/pm", "a/p") else _literal(token) for token in tokens]
    units = f" {''.join(part[0] for _, part in parts)} "
    for index, (at, part) in enumerate(parts):
        unit, width = part[0], len(part)
        if tokens[at].startswith("["):
            shown[at] = str(int((moment - _EPOCH).total_seconds()) // {"h": 3600, "m": 60, "s": 1}[unit])
        elif unit == "y":
            shown[at] = str(moment.year)[-2 if width < 3 else 0 :]
        elif unit in "md" and width > 2:
            name = calendar.month_name[moment.month] if unit == "m" else calendar.day_name[moment.weekday()]
            shown[at] = name if width == 4 else name[:3]
        else:
            is_minute = units[index] == "h" or units[index + 2] == "s"
            hour = (moment.hour % 12 or 12) if has_meridiem else moment.hour
            month_or_minute = moment.minute if is_minute else moment.month
            number = {"d": moment.day, "m": month_or_minute, "h": hour, "s": moment.second}[unit]
            shown[at] = f"{number:0{width}}"
    zeros = [at for at, token in enumerate(tokens) if token == "0"]
    for at, digit in zip(zeros, f"{moment.microsecond:06}", strict=False):
        shown[at] = digit
    return "".join(shown).strip()


@lru_cache(maxsize=1024)
def _sections(code: str) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _section(value: float, sections: list[list[str]]) -> tuple[list[str], str]:
    """Choose a format's section, and the sign that goes before it."""
    sign = "-" if value < 0 else ""
    conditions = [_CONDITION.search("".join(tokens)) for tokens in sections]
    if any(conditions):
        for tokens, found in zip(sections, conditions, strict=True):
            bound = float(found[2]) if found else 0
            if not found or ("<" if value < bound else ">" if value > bound else "=") in found[1]:
                return tokens, "" if {"-", "(", "\\-", "\\("} & set(tokens) else sign
    elif value < 0 and len(sections) > 1 and "@" not in sections[1]:
        # Colour alone may mark a negative number, and text has no colour.
        return sections[1], "" if re.search(r"[-−(]", "".join(map(_literal, sections[1]))) else sign
    elif value == 0 and len(sections) > 2:
        return sections[2], ""
    return sections[0], sign


def _literal(token: str) -> str:
    if token.startswith("["):  # A currency as in [$€-407], or else a colour or a condition.
        return token[2:-1].partition("-")[0] if token.startswith("[$") else ""
    return {'"': token[1:-1], "\\": token[1:], "_": "", "*": ""}.get(token[0], token)


def _general(value: float) -> str:
    return f"{value:.15g}" if value == int(value) or abs(value) >= 1e6 else f"{value:.10g}"


def _fraction(number: Fraction) -> str:
    whole, rest = divmod(number, 1)
    return " ".join(str(part) for part in (whole, rest) if part) or "0"


def _digits(number: Decimal, tokens: list[str]) -> str:
    code = "".join(tokens).lower()
    if "general" in code:
        return _general(float(number))
    if "/" in tokens and code.endswith(("?", "#")):
        return _fraction(Fraction(number).limit_denominator(10 ** len(code.rpartition("/")[2]) - 1))
    point = tokens.index(".") if "." in tokens else len(tokens)
    if exponent := re.search(r"(?:\.([0#]*))?e[+-]", code):
        return f"{float(number):.{len(exponent[1] or '')}E}"
    decimals = [token for token in tokens[point:] if token in _DIGITS]
    rounded = number.quantize(Decimal(1).scaleb(-len(decimals)), context=_ROUNDING)
    whole, _, fraction = f"{rounded:f}".partition(".")
    fraction = fraction.rstrip("0").ljust(decimals.count("0"), "0")
    whole = whole.lstrip("0").zfill(tokens[:point].count("0"))
    if "," in tokens[:point]:
        whole = f"{int(whole):,}" if whole else ""
    else:
        # Digits fill the places from the right, around literals such as the dashes of a phone number.
        rest, shown = list(whole), []
        for token in reversed(tokens[:point]):
            shown.append(_literal(token) if token not in _DIGITS else rest.pop() if rest else "")
        whole = "".join([*rest, *reversed(shown)])
    if fraction:
        return f"{whole or 0}.{fraction}"
    # An accounting format shows zero as a dash before blank places.
    return whole or ("" if "?" in tokens else "0")
