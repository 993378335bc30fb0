import base64
import json
import traceback

import pytest
from hypothesis import given
from hypothesis import strategies as st

from co2_opinf.errors import DownloadError
from co2_opinf.oco2.credentials import find_credentials
from co2_opinf.oco2.netrc_file import read_login

ENTRY = "machine urs.earthdata.nasa.gov login ada password from-netrc\n"


def pair(credentials):
    scheme, encoded = credentials.header["Authorization"].split()
    assert scheme == "Basic"
    return base64.b64decode(encoded).decode()


def test_token_comes_before_environment_password_before_netrc(home, monkeypatch):
    assert find_credentials() is None
    (home / ".netrc").write_text(ENTRY)
    assert pair(find_credentials()) == "ada:from-netrc"
    monkeypatch.setenv("EARTHDATA_USERNAME", "bob")
    monkeypatch.setenv("EARTHDATA_PASSWORD", " p@ss #wörd密 ")
    assert pair(find_credentials()) == "bob: p@ss #wörd密 "
    monkeypatch.setenv("EARTHDATA_TOKEN", "abc.def\n")
    assert find_credentials().header == {"Authorization": "Bearer abc.def"}


def test_empty_variables_count_as_unset(home, monkeypatch):
    (home / ".netrc").write_text(ENTRY)
    monkeypatch.setenv("EARTHDATA_USERNAME", "bob")
    for name in ("EARTHDATA_TOKEN", "EARTHDATA_PASSWORD", "NETRC"):
        monkeypatch.setenv(name, "")
    assert pair(find_credentials()) == "ada:from-netrc"


def test_netrc_is_found_under_its_windows_name(home):
    (home / "_netrc").write_text(ENTRY)
    assert pair(find_credentials()) == "ada:from-netrc"


def test_netrc_variable_replaces_the_home_file(home, monkeypatch):
    (home / ".netrc").write_text(ENTRY)
    (home / "chosen").write_text(ENTRY.replace("ada", "bob"))
    monkeypatch.setenv("NETRC", str(home / "chosen"))
    assert pair(find_credentials()) == "bob:from-netrc"


def test_entry_of_the_configured_login_host_comes_first(home):
    (home / ".netrc").write_text(ENTRY + "machine mirror.invalid login bob password other\n")
    assert pair(find_credentials("mirror.invalid")) == "bob:other"
    assert pair(find_credentials("unlisted.invalid")) == "ada:from-netrc"


def test_netrc_default_entry_is_no_earthdata_login(home):
    (home / ".netrc").write_text("default login ada password elsewhere\n")
    assert find_credentials() is None


def test_broken_netrc_is_named_but_not_quoted(home):
    (home / ".netrc").write_text(ENTRY.replace("from-netrc", "two hushhush"))
    with pytest.raises(DownloadError, match=r"\.netrc.*line.*quotes") as caught:
        find_credentials()
    assert caught.value.__context__ is None
    assert "hushhush" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("token", ["Bearer hushhush", "hushhush\nmore", "hushhush…"])
def test_token_that_cannot_be_a_header_is_refused_unquoted(token, monkeypatch):
    monkeypatch.setenv("EARTHDATA_TOKEN", token)
    with pytest.raises(DownloadError, match="EARTHDATA_TOKEN is not a token") as caught:
        find_credentials()
    assert "hushhush" not in str(caught.value)


def test_repr_hides_the_secret(monkeypatch):
    monkeypatch.setenv("EARTHDATA_TOKEN", "hushhush")
    assert "hushhush" not in repr(find_credentials())


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + ENTRY,
        "\n\n# it's mine\n\n#machine urs.earthdata.nasa.gov\n" + ENTRY + "\n\n# the end",
        ENTRY.replace(" login", " # NASA\r\n\r\n  # me\r\n\tlogin").replace("rc\n", "rc # old\r\n"),
        "machine other.invalid login x password two words port 21\n" + ENTRY,
        ENTRY + "macdef init\npassword other\n\ndefault login x password y",
    ],
)
def test_netrc_as_people_write_it(text, home):
    (home / ".netrc").write_bytes(text.encode())
    assert pair(find_credentials()) == "ada:from-netrc"


@pytest.mark.parametrize("written", [r"a\b", r'"a\b"', "ab\\", "#a#b", "it's", 'a"b', "machine"])
def test_netrc_password_keeps_every_character(written, home):
    (home / ".netrc").write_text(ENTRY.replace("from-netrc", written))
    assert pair(find_credentials()) == "ada:" + written.strip('"')


@given(st.text('ab \\"#ö', min_size=1))
def test_any_password_can_be_quoted(password):
    entry = ENTRY.replace("from-netrc", json.dumps(password, ensure_ascii=False))
    assert read_login(entry, "urs.earthdata.nasa.gov") == ("ada", password)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ENTRY.replace("-", r"\\").encode(), "backslash.*quotes"),
        (ENTRY.replace("from", '"from').encode(), "line 1"),
        (ENTRY.replace("-", "ö").encode("latin-1"), "UTF-8"),
        (ENTRY.encode("utf-16"), "UTF-8"),
    ],
)
def test_an_unclear_netrc_password_is_not_guessed(content, message, home):
    (home / ".netrc").write_bytes(content)
    with pytest.raises(DownloadError, match=message):
        find_credentials()
