import base64
import traceback

import pytest

from co2_opinf.errors import DownloadError
from co2_opinf.oco2.credentials import find_credentials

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
