"""The look-up of a prebuilt wheel against servers that are old, down, slow, private or behind a proxy."""

import base64
import contextlib
import os
import select
import socket
import ssl
import time
from http.server import SimpleHTTPRequestHandler

import pytest

from support import projects
from support.commands import run
from support.prebuilt import UnpackedSdist
from support.sites import calc_wheel, serving

SECRET = "Basic " + base64.b64encode(b"me:p@ss").decode()


@pytest.fixture
def sdist(xbuild):
    sdist = UnpackedSdist(xbuild)
    calc_wheel(sdist.dist, "1.0+cpu", files={"calc/data": os.urandom(3 << 20)})
    sdist.publish()
    return sdist


@pytest.fixture
def tls(tmp_path):
    """A server's context, whose self-signed certificate is `cert.pem`."""
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key.pem"]
    run("openssl", "req", "-x509", *key, *subject, "-out", "cert.pem", cwd=tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    return context


@pytest.mark.parametrize("sends_ranges", [True, False])
def test_a_site_from_before_wheels_json_is_read_from_its_pages(sdist, sends_ranges):
    ranges = []

    class Ranges(SimpleHTTPRequestHandler):
        def copyfile(self, source, output):
            source.seek(self.start)
            super().copyfile(source, output)

        def send_response(self, code, message=None):
            self.start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if sends_ranges else 0
            ranges.extend([self.start] if self.start else [])
            super().send_response(206 if self.start else code, message)

        def send_header(self, name, value):
            super().send_header(name, int(value) - self.start if name == "Content-Length" else value)

    calc_wheel(sdist.dist, "1.0+mine", cuda="13.0")
    sdist.publish()
    (sdist.site / "wheels.json").unlink()
    with serving(sdist.site, Ranges) as (sdist.index, _):
        assert [sdist.taken(), sdist.taken({"cuda": "13.0"})] == ["1.0+cpu", "1.0+mine"]
    assert bool(ranges) == sends_ranges


def test_an_index_that_is_down_means_a_note_and_a_compile(sdist):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        sdist.index = f"http://me:secret@127.0.0.1:{unused.getsockname()[1]}"
        result = sdist.hook("build_wheel", sdist.out, env={"CC": None, "CXX": None})
    assert "Connection refused" in result.stderr and "secret" not in result.stderr
    assert "-linux_" in result.stdout


@pytest.mark.parametrize("text", ["<html>", "[]", '{"wheels": [{"filename": "calc-1.0-py3-none-any.whl"}]}'])
def test_an_answer_that_makes_no_sense_means_a_compile(sdist, text):
    (sdist.site / "wheels.json").write_text(text)
    assert "does not answer as a site of `xbuild index` does" in sdist.why_compiled()


@pytest.mark.parametrize(
    ("suffix", "fault", "message"),
    [(".json", "trickle", "is too slow"), (".whl", "trickle", "is too slow"), (".whl", "close", "closed early")],
)
def test_the_wait_for_a_bad_server_is_bounded(sdist, suffix, fault, message):
    class Bad(SimpleHTTPRequestHandler):
        def copyfile(self, source, output):
            if not self.path.endswith(suffix):
                return super().copyfile(source, output)
            with contextlib.suppress(OSError):
                while output.write(source.read(1)) and fault == "trickle":
                    time.sleep(0.3)

    started = time.monotonic()
    with serving(sdist.site, Bad) as (sdist.index, _):
        assert message in sdist.why_compiled(env={"XBUILD_PREBUILT_TIMEOUT": "2"})
    assert time.monotonic() - started < 30


def test_certificates_come_from_where_pip_takes_them(sdist, tls, tmp_path):
    cert = tmp_path / "cert.pem"
    projects.write_files(tmp_path, {"config/pip/pip.conf": f"[global]\ncert = {cert}\n"})
    in_file = {"PIP_CONFIG_FILE": None, "XDG_CONFIG_HOME": tmp_path / "config"}
    with serving(sdist.site, tls=tls) as (sdist.index, _):
        assert "CERTIFICATE_VERIFY_FAILED" in sdist.why_compiled()
        assert "gone.pem cannot be read" in sdist.why_compiled(env={"PIP_CERT": "gone.pem"})
        variables = [{name: cert} for name in ("PIP_CERT", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE")]
        for env in [*variables, in_file, {"PIP_TRUSTED_HOST": "127.0.0.1"}]:
            assert sdist.taken(env=env) == "1.0+cpu"


def test_proxies_are_chosen_as_pip_chooses_them(sdist, tls, tmp_path):
    class Proxy(SimpleHTTPRequestHandler):
        def do_CONNECT(self):
            if self.headers["Proxy-Authorization"] != SECRET or f"https://{self.path}" != sdist.index:
                return self.send_error(407)
            with socket.create_connection(("127.0.0.1", int(self.path.partition(":")[2]))) as server:
                self.send_response(200)
                self.end_headers()
                other = {server: self.connection, self.connection: server}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                    other[ready].sendall(data)

    with serving(sdist.site, tls=tls) as (sdist.index, _), serving(tmp_path, Proxy) as (address, tunnels):
        proxy = address.replace("://", "://me:p%40ss@")

        def is_proxied(env):
            tunnels.clear()
            assert sdist.taken(env={"PIP_CERT": tmp_path / "cert.pem"} | env) == "1.0+cpu"
            return bool(tunnels)

        assert is_proxied({"https_proxy": proxy, "no_proxy": None, "NO_PROXY": None})
        assert not is_proxied({"https_proxy": proxy, "no_proxy": "127.0.0.1"})
        assert is_proxied({"PIP_PROXY": proxy, "no_proxy": "127.0.0.1"})
        assert "407" in sdist.why_compiled(env={"PIP_PROXY": address})


def test_a_private_index_gets_its_credentials(sdist, tmp_path):
    class Private(SimpleHTTPRequestHandler):
        def do_GET(self):
            return super().do_GET() if self.headers["Authorization"] == SECRET else self.send_error(401)

    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password p@ss\n")
    with serving(sdist.site, Private) as (sdist.index, _):
        assert "401" in sdist.why_compiled(env={"NETRC": os.devnull})
        assert sdist.taken(env={"NETRC": tmp_path / "netrc"}) == "1.0+cpu"
        assert sdist.taken(env={"CALC_INDEX": sdist.index.replace("://", "://me:p%40ss@")}) == "1.0+cpu"
