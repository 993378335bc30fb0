"""The user's Earthdata login: a token, a password in the environment, or a netrc entry."""

import base64
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from co2_opinf.errors import DownloadError
from co2_opinf.oco2.netrc_file import read_login

LOGIN_HOST = "urs.earthdata.nasa.gov"


@dataclass(frozen=True)
class Credentials:
    """A login, ready to send.

    Attributes
    ----------
    source : str
        Where it was found, for messages.
    secret : str
        The token, or the user name and password as Basic authentication encodes them.
    """

    source: str
    is_token: bool
    secret: str = field(repr=False)

    @property
    def header(self) -> dict[str, str]:
        return {"Authorization": f"{'Bearer' if self.is_token else 'Basic'} {self.secret}"}


def find_credentials(login_host: str = LOGIN_HOST) -> Credentials | None:
    """The first of token, environment password and netrc entry that is there.

    Parameters
    ----------
    login_host : str
        The host of the login server. Its netrc entry comes before that of NASA's.

    Raises
    ------
    DownloadError
        If the token cannot be one, or the netrc file cannot be read.
    """
    return _from_token() or _from_environment_password() or _from_netrc(login_host)


def _from_token() -> Credentials | None:
    token = Credentials("EARTHDATA_TOKEN", True, os.environ.get("EARTHDATA_TOKEN", "").strip())
    # The HTTP libraries would refuse such a header by quoting it.
    if re.search(r"[^!-~]", token.secret):
        raise DownloadError(
            "EARTHDATA_TOKEN is not a token: it holds a space, a line break or a non-ASCII "
            f"character. Copy the token alone from your profile at https://{LOGIN_HOST}."
        )
    return token if token.secret else None


def _from_environment_password() -> Credentials | None:
    return _from_password(
        "EARTHDATA_USERNAME and EARTHDATA_PASSWORD",
        os.environ.get("EARTHDATA_USERNAME", "").strip(),
        os.environ.get("EARTHDATA_PASSWORD", ""),
    )


def _from_netrc(login_host: str) -> Credentials | None:
    chosen = os.environ.get("NETRC")
    for name in [chosen] if chosen else ["~/.netrc", "~/_netrc"]:
        # Unlike Path.expanduser, this does not raise for a user who has no home folder.
        path = Path(os.path.expanduser(name))  # noqa: PTH111
        for host in (login_host, LOGIN_HOST):
            user, password = _netrc_login(path, host)
            if found := _from_password(f"the {host} entry of {path}", user, password):
                return found
    return None


def _netrc_login(path: Path, host: str) -> tuple[str, str]:
    try:
        # A comment in another encoding does no harm.
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        login = read_login(text, host)
        if "\0" not in text and "\N{REPLACEMENT CHARACTER}" not in "".join(login):
            return login
        problem = "it is not saved as UTF-8 text"
    except (FileNotFoundError, NotADirectoryError):
        return "", ""
    except ValueError as error:
        problem = str(error)
    except OSError as error:
        problem = str(error.strerror)
    # Raised out here to leave the parser's frames behind: they hold the file.
    raise DownloadError(f"Cannot read {path} ({problem}). Repair it, or set EARTHDATA_TOKEN.")


def _from_password(source: str, user: str, password: str) -> Credentials | None:
    if not (user and password):
        return None
    # UTF-8, as curl and browsers send; requests would use Latin-1 and fail on other letters.
    pair = f"{user}:{password}".encode(errors="surrogateescape")
    return Credentials(source, False, base64.b64encode(pair).decode())
