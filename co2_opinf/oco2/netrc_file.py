"""Reading a netrc file. Python's own reader drops backslashes, and trips over comments."""

import re

_GAP = re.compile(r"(?:\s|#.*)*")
_KEYWORD = re.compile(r"\S+")
_VALUE = re.compile(r'\s+("(?:\\.|[^"\\\n])*"(?!\S)|[^\s"]\S*)')
_MACRO_BODY = re.compile(r".*?(?:\n[ \t]*\n|\Z)", re.DOTALL)
_FIELDS = {"login": "login", "user": "login", "password": "password", "account": "account"}


def read_login(text: str, host: str) -> tuple[str, str]:
    """The user name and password of `host`, or empty ones. Other hosts' entries may be faulty.

    Raises
    ------
    ValueError
        If the entry is unclear. The message quotes nothing from the file.
    """
    entry: dict[str, str] = {}
    is_wanted, at = False, 0
    while word := _KEYWORD.match(text, _end_of(_GAP, text, at)):
        keyword, at, value = word[0].lower(), word.end(), _VALUE.match(text, word.end())
        if keyword == "default":  # It holds another site's password.
            is_wanted = False
        elif keyword == "macdef":
            at = _end_of(_MACRO_BODY, text, at)
        elif value and keyword == "machine":
            at, is_wanted = value.end(), value[1].strip('"').lower() == host
            entry = {} if is_wanted else entry
        elif value and keyword in _FIELDS:
            at = value.end()
            if is_wanted:
                entry[_FIELDS[keyword]] = value[1]
        elif is_wanted:
            line = text.count("\n", 0, at) + 1
            raise ValueError(f"bad syntax near line {line}; put a password with spaces in quotes")
    return _unquoted(entry.get("login", "")), _unquoted(entry.get("password", ""))


def _end_of(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at


def _unquoted(value: str) -> str:
    if value.startswith('"'):
        return re.sub(r'\\([\\"])', r"\1", value[1:-1])
    if re.search(r'\\[\\"]', value):
        # curl takes it as it stands and Python as an escape, and wrong guesses lock the account.
        raise ValueError(
            "a backslash before a backslash or a quote is ambiguous; put the value in quotes, "
            r"and write \\ for each backslash and \" for each quote"
        )
    return value
