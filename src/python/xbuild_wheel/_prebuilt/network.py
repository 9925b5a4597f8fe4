"""Downloads with pip's proxies, certificates and credentials, and with a bound on every wait."""

from __future__ import annotations

import base64
import contextlib
import http.client
import netrc
import os
import re
import ssl
import sys
import threading
import time
import urllib.error
import urllib.request
from typing import IO
from urllib.parse import quote, unquote, urlsplit

from .errors import Unavailable
from .pip_options import pip_options

_TIMEOUT_VARIABLE = "XBUILD_PREBUILT_TIMEOUT"
_DEFAULT_TIMEOUT = 15
# In bytes per second. A download that keeps this pace may take as long as it needs.
_SLOWEST_DOWNLOAD = 100_000
_CREDENTIALS = re.compile(r"(?<=://)[^/]*@")


class NotFound(Unavailable):
    """The server answers, and has no such file."""


def without_password(url: str) -> str:
    return _CREDENTIALS.sub("", url, count=1)


class Client:
    """All requests for pages share one timeout. A download has its own, which grows as data arrives."""

    def __init__(self) -> None:
        self._options = pip_options()
        self._timeout = _timeout()
        self._deadline = time.monotonic() + self._timeout

    def get(self, url: str, file: IO[bytes], limit: int, start: int = 0, is_download: bool = False) -> None:
        """Writes at most `limit` bytes of `url` to their place in `file`. Those before `start` may be left out."""
        if is_download:
            self._deadline = time.monotonic() + self._timeout
        errors: list[Exception] = []

        def transfer() -> None:
            try:
                self._transfer(url, file, limit, start, is_download)
            except Exception as error:
                errors.append(error)

        # A socket's timeout bounds neither a name's resolution nor an answer that trickles in.
        thread = threading.Thread(target=transfer, daemon=True)
        thread.start()
        while thread.is_alive() and (left := self._deadline - time.monotonic()) > 0:
            thread.join(left)

        shown = without_password(url)
        if thread.is_alive():
            raise Unavailable(f"{shown} is too slow; {_TIMEOUT_VARIABLE} is {self._timeout:g} seconds")
        for error in errors:
            cause = error.reason if type(error) is urllib.error.URLError else error
            # Object stores answer 403 for a file that is not there.
            is_missing = getattr(cause, "code", None) in (403, 404) or isinstance(cause, FileNotFoundError)
            raise (NotFound if is_missing else Unavailable)(f"cannot get {shown}: {cause}") from error

    def _transfer(self, url: str, file: IO[bytes], limit: int, start: int, is_download: bool) -> None:
        request = urllib.request.Request(without_password(url), headers={"User-Agent": "xbuild"})
        if start:
            request.add_header("Range", f"bytes={start}-")
        if authorization := _authorization(url):
            request.add_unredirected_header("Authorization", authorization)
        opener = urllib.request.build_opener(_ProxyHandler(self._options), _SecureHandler(self._options))
        with opener.open(request) as response:
            file.seek(start if response.getcode() == 206 else 0)
            while file.tell() < limit and (chunk := response.read1(min(1 << 20, limit - file.tell()))):
                file.write(chunk)
                if is_download:
                    earned = self._deadline + len(chunk) / _SLOWEST_DOWNLOAD
                    self._deadline = min(earned, time.monotonic() + self._timeout)
            if file.tell() < limit and getattr(response, "length", None):
                raise Unavailable("the connection closed early")


class _SecureHandler(urllib.request.HTTPSHandler):
    """pip's rules for each request, also after a redirect: verified HTTPS, unless the host is local or trusted."""

    def __init__(self, options: dict[str, str]) -> None:
        super().__init__()
        self._options = options

    def http_request(self, request: urllib.request.Request) -> urllib.request.Request:
        host = urlsplit(request.full_url).hostname or ""
        if not re.fullmatch(r"localhost|127(\.\d+){3}|::1", host) and not self._is_trusted(request):
            raise Unavailable(f"{host} is reached without HTTPS, and pip's `trusted-host` does not name it")
        return request

    def https_open(self, req: urllib.request.Request) -> http.client.HTTPResponse:
        context = _ssl_context(self._options)
        if self._is_trusted(req):
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        return self.do_open(http.client.HTTPSConnection, req, context=context)

    def _is_trusted(self, request: urllib.request.Request) -> bool:
        url = urlsplit(request.full_url)
        return bool({url.hostname, url.netloc} & set(self._options.get("trusted-host", "").split()))


def _ssl_context(options: dict[str, str]) -> ssl.SSLContext:
    """Trusts the system's authorities, or those of SSL_CERT_FILE and SSL_CERT_DIR, and those that pip is given."""
    context = ssl.create_default_context()
    # Python 3.13 turns this on, but pip does not, and the certificates of many company proxies fail it.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    bundles = [options.get("cert"), os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")]
    path = ""
    try:
        for path in map(os.path.expanduser, filter(None, bundles)):
            context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path, None)))
        if path := os.path.expanduser(options.get("client-cert", "")):
            context.load_cert_chain(path)
    except OSError as error:
        raise Unavailable(f"the certificates in {path} cannot be read: {error}") from error
    return context


class _ProxyHandler(urllib.request.ProxyHandler):
    """pip's `proxy` overrides all the variables, even `no_proxy`, which urllib's own handler always heeds."""

    def __init__(self, options: dict[str, str]) -> None:
        super().__init__({})
        self._proxy = options.get("proxy")
        ignores_variables = options.get("no-proxy-env", "").lower() in ("1", "true", "yes", "on")
        self._variables = {} if ignores_variables else urllib.request.getproxies()

    def http_request(self, request: urllib.request.Request) -> urllib.request.Request:
        address = self._proxy
        if not address and not urllib.request.proxy_bypass(request.host):
            address = self._variables.get(request.type) or self._variables.get("all")
        if address:
            proxy = urlsplit(address if "://" in address else f"http://{address}")
            if proxy.scheme != "http":
                raise Unavailable(f"the proxy is a {proxy.scheme}:// one, and only http:// is supported")
            if proxy.username:
                request.add_unredirected_header("Proxy-Authorization", _basic(proxy.username, proxy.password))
            request.set_proxy(f"{proxy.netloc.rpartition('@')[2]}{'' if proxy.port else ':80'}", "http")
        return request

    https_request = http_request


def _authorization(url: str) -> str | None:
    """From the address, or else from `.netrc`."""
    parts = urlsplit(url)
    if parts.username:
        return _basic(parts.username, parts.password)
    with contextlib.suppress(OSError, netrc.NetrcParseError):
        if entry := netrc.netrc(os.environ.get("NETRC")).authenticators(parts.hostname or ""):
            return _basic(quote(entry[0]), quote(entry[2] or ""))
    return None


def _basic(user: str, password: str | None) -> str:
    """Both are spelled as in a URL."""
    return "Basic " + base64.b64encode(unquote(f"{user}:{password or ''}").encode()).decode()


def _timeout() -> float:
    text = os.environ.get(_TIMEOUT_VARIABLE) or str(_DEFAULT_TIMEOUT)
    if not re.fullmatch(r"\d{1,6}(\.\d+)?", text):
        sys.exit(f"error: {_TIMEOUT_VARIABLE} is `{text}`\nhint: set it to a number of seconds")
    return float(text)
