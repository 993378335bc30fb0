"""Logging in, the archive's failures, and where secrets may go."""

import logging
import shutil
import socket
import ssl
import subprocess
import traceback
from dataclasses import replace
from unittest.mock import Mock

import pooch
import pytest
from earthdata_server import (
    DROP,
    HTML,
    PAGE,
    STALL,
    EarthdataServer,
    Reply,
    cut_short,
    redirect,
    stall_in_body,
)

from co2_opinf.connections import Origin, OriginSession
from co2_opinf.errors import DownloadError, SettingError
from co2_opinf.oco2.cache import fetch_granules
from co2_opinf.oco2.earthdata import Archive
from co2_opinf.reading.downloads import cache_folder

TOKEN, EXPIRED = EarthdataServer.token, EarthdataServer.expired_token


def fetch(days=1):
    return fetch_granules("2015-01-01", f"2015-01-{days:02}", progress=False)


def assert_fetches(server, days=1):
    served = sorted(server.folder.iterdir())[:days]
    assert [path.read_bytes() for path in fetch(days)] == [path.read_bytes() for path in served]


def assert_refused(message, days=6):
    with pytest.raises(DownloadError, match=message) as caught:
        fetch(days)
    assert not [path for path in cache_folder().rglob("*") if path.is_file()]
    return caught.value


def authorizations(server):
    return {
        (request.role, request.headers["Authorization"])
        for request in server.requests
        if "Authorization" in request.headers
    }


def use(server, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def anonymous(earthdata, monkeypatch):
    monkeypatch.delenv("EARTHDATA_USERNAME")
    monkeypatch.delenv("EARTHDATA_PASSWORD")


@pytest.fixture
def pauses(earthdata, monkeypatch):
    """The waits between attempts, which are recorded at their real length and not waited."""
    seconds = []
    monkeypatch.setattr("co2_opinf.oco2.earthdata.FIRST_WAIT_SECONDS", 0.5)
    monkeypatch.setattr(Archive, "_pause", lambda _, wait: seconds.append(wait))
    return seconds


def test_awkward_password_logs_in_once_and_goes_to_login_alone(earthdata):
    assert set("@# ö密") <= set(earthdata.password)
    assert_fetches(earthdata, 8)
    assert len(earthdata.seen("login")) == 1
    assert authorizations(earthdata) == {("login", f"Basic {earthdata.basic}")}


def test_netrc_entry_of_nasa_is_used_with_the_configured_login(earthdata, anonymous, home):
    entry = f'machine urs.earthdata.nasa.gov login ada password "{earthdata.password}"'
    (home / ".netrc").write_text(entry, encoding="utf-8")
    assert_fetches(earthdata)
    assert authorizations(earthdata) == {("login", f"Basic {earthdata.basic}")}


def test_token_wins_over_stale_password_and_netrc_default(earthdata, home, monkeypatch):
    monkeypatch.setenv("EARTHDATA_TOKEN", TOKEN)
    monkeypatch.setenv("EARTHDATA_PASSWORD", "stale")
    (home / ".netrc").write_text("default login ada password elsewhere")
    assert_fetches(earthdata, 3)
    assert authorizations(earthdata) == {("data", f"Bearer {TOKEN}")}


@pytest.mark.parametrize("token", ["", TOKEN])
def test_origins_that_differ_by_port_alone_share_no_secret(token, served_granules, monkeypatch):
    monkeypatch.setenv("EARTHDATA_TOKEN", token)
    with EarthdataServer(served_granules, one_host=True) as server:
        use(server, monkeypatch)
        assert_fetches(server, 3)
    assert {role for role, _ in authorizations(server)} == {"data" if token else "login"}
    assert not any("Cookie" in request.headers for request in server.seen("storage"))


def test_password_is_withheld_from_a_login_that_was_not_configured(earthdata, monkeypatch):
    monkeypatch.setenv("CO2_OPINF_LOGIN_URL", "http://127.0.0.1:9")
    assert_refused("401.*CO2_OPINF_LOGIN_URL")
    assert not authorizations(earthdata)


def test_open_mirror_needs_no_credentials(earthdata, anonymous):
    earthdata.needs_login = False
    assert_fetches(earthdata, 3)


def test_no_credentials_says_how_to_get_them_without_asking_login(earthdata, anonymous):
    assert_refused("urs.earthdata.nasa.gov.*EARTHDATA_TOKEN.*netrc.*co2-opinf demo")
    assert len(earthdata.requests) == 1


def test_no_credentials_for_nasa_is_refused_before_any_request(monkeypatch):
    monkeypatch.setattr("co2_opinf.oco2.earthdata.DATA_URL", "http://127.0.0.1:9/data")
    monkeypatch.delenv("CO2_OPINF_DATA_URL")
    assert_refused("No Earthdata credentials.*needs none.$")


def test_no_credentials_and_no_network_says_both_at_once(anonymous, pauses, monkeypatch):
    monkeypatch.setenv("CO2_OPINF_DATA_URL", "http://127.0.0.1:9/data")
    assert_refused("No Earthdata credentials.*Cannot reach")
    assert not pauses


def test_wrong_password_costs_one_attempt(earthdata, monkeypatch):
    monkeypatch.setenv("EARTHDATA_PASSWORD", "wrong")
    assert_refused("refused the user name or password in EARTHDATA_USERNAME.*lock")
    assert len(earthdata.seen("login")) == 1


def test_password_revoked_in_mid_download_costs_one_attempt(earthdata):
    def revoke(reply):
        earthdata.password = "changed"
        earthdata.cookies.clear()
        return reply

    earthdata.latency = 0.02
    earthdata.fault("storage", revoke, times=1)
    with pytest.raises(DownloadError, match="refused the user name or password"):
        fetch(9)
    assert len(earthdata.seen("login")) == 2


def test_password_does_not_follow_login_to_its_form(earthdata):
    earthdata.fault("login", redirect(302, "/home"), match="authorize")
    assert_refused("HTML page")
    assert ["Authorization" in seen.headers for seen in earthdata.seen("login")] == [True, False]


@pytest.mark.parametrize(
    ("token", "url"), [("", "client_id=e2WVk8Pw6weeLUKZYOxvTQ"), (TOKEN, "from-the-server")]
)
def test_unapproved_application_shows_where_to_approve(token, url, earthdata, pauses, monkeypatch):
    monkeypatch.setenv("EARTHDATA_TOKEN", token)
    earthdata.approved = False
    assert_refused(f"not approved.*{url}")
    assert not pauses


@pytest.mark.parametrize(
    ("token", "blame", "tries"), [(EXPIRED, "expired", 1), ("garbled", "malformed", 3)]
)
def test_bad_token_is_blamed_soon(token, blame, tries, earthdata, monkeypatch):
    monkeypatch.setenv("EARTHDATA_TOKEN", token)
    assert_refused(f"EARTHDATA_TOKEN.*{blame}.*Renew")
    assert len(earthdata.requests) == tries


@pytest.mark.parametrize("role", ["data", "login", "storage"])
@pytest.mark.parametrize("headers", [HTML, {}])
def test_html_sent_with_200_is_neither_cached_nor_retried(role, headers, earthdata):
    earthdata.fault(role, Reply(200, PAGE, headers))
    assert_refused("HTML page")
    assert len(earthdata.seen(role)) == 1


def test_a_passing_fault_in_checking_a_good_token_is_retried(earthdata, monkeypatch):
    monkeypatch.setenv("EARTHDATA_TOKEN", TOKEN)
    to_login = redirect(302, f"{earthdata.origins['login']}/oauth/authorize")
    earthdata.fault("data", to_login, times=2, match="20150101")
    earthdata.fault("data", to_login, times=5, match="20150102")
    assert_fetches(earthdata, 2)
    assert not earthdata.seen("login")


def test_a_gateway_that_cannot_reach_login_is_tried_again(earthdata):
    earthdata.fault("data", Reply(400, b"problem talking to URS", HTML), times=3, match="/login")
    assert_fetches(earthdata)


def test_a_404_while_logging_in_is_no_gap(earthdata):
    earthdata.fault("data", Reply(404), match="/login")
    assert_refused("answered 404")


@pytest.mark.parametrize("role", ["data", "login", "storage"])
@pytest.mark.parametrize("fault", [Reply(429), Reply(502), Reply(503), DROP])
def test_passing_trouble_is_retried_with_growing_waits(role, fault, earthdata, pauses):
    earthdata.fault(role, fault, times=3)
    assert_fetches(earthdata)
    assert 0.5 <= pauses[0] < pauses[1] < pauses[2]


@pytest.mark.parametrize(("header", "least"), [("40", 40), ("soon", 0.5)])
def test_retry_after_is_obeyed(header, least, earthdata, pauses):
    earthdata.fault("data", Reply(429, headers={"Retry-After": header}), times=1)
    assert_fetches(earthdata)
    assert pauses == [pytest.approx(least, abs=0.25)]


def test_very_long_retry_after_is_reported_instead_of_waited(earthdata, pauses):
    earthdata.fault("data", Reply(503, headers={"Retry-After": "3600"}))
    assert_refused("wait 60 minutes")
    assert not pauses


@pytest.mark.parametrize(
    ("fault", "message", "attempts"),
    [
        (Reply(503), r"busy or down \(503\)", 7),
        (cut_short, "cut short", 7),
        (Reply(403), "signed link", 4),
        (Reply(418), "answered 418", 1),
        (redirect(302, "ftp://127.0.0.1/"), "malformed address", 1),
        (redirect(302, "/again"), "circle", 9),
    ],
)
def test_lasting_trouble_ends_with_its_own_message(fault, message, attempts, earthdata):
    earthdata.fault("storage", fault)
    assert_refused(message)
    assert len(earthdata.downloads) == attempts


def cut_short_with_matching_length(reply):
    return replace(reply, body=reply.body[:-100])


@pytest.mark.parametrize("fault", [cut_short, cut_short_with_matching_length, STALL, stall_in_body])
def test_unfinished_body_is_fetched_again(fault, earthdata, monkeypatch):
    monkeypatch.setattr("co2_opinf.oco2.earthdata.TIMEOUT_SECONDS", (5, 0.3))
    earthdata.fault("storage", fault, times=1)
    assert_fetches(earthdata)
    assert len(earthdata.downloads) >= 2


def test_expired_signed_url_is_replaced_from_the_first_url(earthdata):
    earthdata.fault("storage", Reply(403), times=1)
    assert_fetches(earthdata)
    assert len({request.target for request in earthdata.seen("storage")}) == 2


def test_expired_cookie_logs_in_again(earthdata):
    earthdata.fault("storage", lambda reply: earthdata.cookies.clear() or reply, times=1)
    assert_fetches(earthdata, 2)
    assert len(earthdata.seen("login")) == 2


def test_no_network_is_reported_within_seconds(pauses, monkeypatch):
    monkeypatch.setenv("CO2_OPINF_DATA_URL", "http://127.0.0.1:9/data")
    assert_refused(r"Cannot reach http://127.0.0.1:9 \(no connection\).*network")
    assert 0 < sum(pauses) <= 2


def test_failed_name_lookup_is_told_apart(earthdata, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", Mock(side_effect=socket.gaierror))
    assert_refused("name lookup failed")


@pytest.mark.parametrize(
    ("variable", "token"), [("CO2_OPINF_DATA_URL", TOKEN), ("CO2_OPINF_LOGIN_URL", "")]
)
def test_credentials_never_go_over_plain_http(variable, token, earthdata, monkeypatch):
    monkeypatch.setattr(OriginSession, "send", send := Mock())
    monkeypatch.setenv("EARTHDATA_TOKEN", token)
    monkeypatch.setenv(variable, "http://mirror.invalid")
    assert_refused("http://mirror.invalid over plain HTTP")
    assert not send.called


def test_signed_url_is_not_followed_onto_plain_http(earthdata, monkeypatch):
    # Were the redirect followed, it would arrive at storage as its proxy.
    monkeypatch.setenv("HTTP_PROXY", earthdata.origins["storage"])
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    earthdata.fault("data", redirect(303, "http://storage.invalid/file?Signature=1"))
    assert_refused("plain HTTP")
    assert not earthdata.downloads


def test_proxy_is_used_and_sees_no_password_for_a_plain_http_mirror(earthdata, monkeypatch):
    # Asked for a whole URL, the data server acts as a proxy with the mirror behind it.
    monkeypatch.setenv("HTTP_PROXY", earthdata.origins["data"])
    monkeypatch.setenv("CO2_OPINF_DATA_URL", "http://mirror.invalid/data")
    assert_refused("http://mirror.invalid over plain HTTP")
    assert earthdata.requests[0].target.startswith("http://mirror.invalid/data/2015/")
    assert not authorizations(earthdata)


def test_loopback_bypasses_a_remote_proxy(monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://proxy.invalid:3128")
    assert not OriginSession(Origin.of("http://127.0.0.1:9")).proxies
    assert OriginSession(Origin.of("http://mirror.invalid")).proxies


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_certificate_is_verified_against_the_users_bundle(served_granules, tmp_path, monkeypatch):
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out cert.pem "
        "-addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    with EarthdataServer(served_granules, one_host=True, tls=tls) as server:
        use(server, monkeypatch)
        assert_refused("certificate.*REQUESTS_CA_BUNDLE")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "cert.pem"))
        assert_fetches(server)


@pytest.mark.parametrize(
    "url", ["127.0.0.1/hushhush", "http://ada:hushhush@127.0.0.1:9", "http://127.0.0.1:hushhush"]
)
def test_unusable_address_is_refused_unquoted(url, monkeypatch):
    monkeypatch.setenv("CO2_OPINF_DATA_URL", url)
    with pytest.raises(SettingError, match="CO2_OPINF_DATA_URL must be") as caught:
        fetch()
    assert "hushhush" not in "".join(traceback.format_exception(caught.value))


def add_header_that_urllib3_warns_of(reply):
    return replace(cut_short(reply), headers={"Broken header\r\nX": "y"})


def send_to_closed_port(reply):
    signed = reply.headers["Location"].partition("?")[2]
    return redirect(303, f"http://127.0.0.1:9/file?{signed}")


@pytest.mark.parametrize(
    ("token", "role", "fault"),
    [
        ("", "storage", DROP),
        ("", "storage", Reply(404)),
        ("", "storage", add_header_that_urllib3_warns_of),
        ("", "login", Reply(401)),
        (TOKEN, "storage", Reply(403)),
        (TOKEN, "storage", Reply(200, b"no granule")),
        (TOKEN, "data", send_to_closed_port),
        (EXPIRED, "data", None),
    ],
)
def test_no_secret_is_shown_or_logged(token, role, fault, earthdata, monkeypatch, caplog, capfd):
    monkeypatch.setenv("EARTHDATA_TOKEN", token)
    monkeypatch.setattr(pooch.get_logger(), "handlers", [caplog.handler])
    caplog.set_level(logging.DEBUG)
    earthdata.fault(role, fault)
    with pytest.raises(DownloadError) as caught:
        fetch_granules("2015-01", "2015-01", progress=True)

    error = caught.value
    assert (error.__cause__, error.__context__) == (None, None)
    below_the_test = error.__traceback__.tb_next
    report = traceback.TracebackException(type(error), error, below_the_test, capture_locals=True)
    shown = "".join([*report.format(), caplog.text, *capfd.readouterr()])
    assert "answered" in caplog.text
    secrets = {earthdata.password, earthdata.basic, TOKEN, EXPIRED, "code="}
    assert not [key for key in secrets | earthdata.signatures | earthdata.cookies if key in shown]


def test_library_logs_of_other_code_are_left_alone(earthdata, caplog):
    fetch()
    logging.getLogger("urllib3.connectionpool").warning("from the user's own request")
    assert "from the user's own request" in caplog.text
