"""Fetch files from any address that fsspec reads: retry, never skip, and print no secret."""

import logging
import os
import re
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import fsspec.asyn
from braceexpand import braceexpand

TRIES = 8  # with waits that double, about 13 seconds
SILENCE = 20  # seconds without a byte. A download that keeps coming may take as long as it needs.
HOPELESS = (FileNotFoundError, PermissionError, IsADirectoryError)
MAY_PASS = (408, 429)  # of HTTP's errors from 400 to 499
SECRETS = re.compile(r"\?[^\s'\"]+|(?<=//)[^/\s@]+:[^/\s@]+@")  # a query, or user:password@
SIGNED = re.compile(r"\?.*(sig|token|expires)", re.I)
# What each kind of storage calls the facts that change with a file.
VERSION = ("size", "mtime", "etag", "lastmodified", "last-modified", "last_modified", "blob_id")

if hasattr(os, "register_at_fork"):  # or an older fsspec hangs in a forked worker
    os.register_at_fork(after_in_child=fsspec.asyn.reset_lock)


def without_secrets(text: Any) -> str:
    """Whoever reads a signed address in a log can read the file."""
    return SECRETS.sub("", str(text))


class Storage:
    """It holds no connection, so each worker opens its own. `options` go to fsspec."""

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        self.options = dict(options or {})

    def expand(self, urls: Any) -> list[str]:
        """One address or several, with each `{000..127}` and `*` written out."""
        urls = [urls] if isinstance(urls, str | os.PathLike) else urls
        written_out = [one for url in urls for one in braceexpand(str(url), escape=False)]
        return [match for url in written_out for match in self._matches(url)]

    def fetch(self, url: str) -> bytes:
        return self._retrying("cat_file", url)

    def stamp(self, url: str) -> str:
        """Text that changes when the file does, but not when its address is signed again."""
        facts = {name.lower(): value for name, value in self._retrying("info", url).items()}
        address = without_secrets(url) if SIGNED.search(url) else url
        return repr([address, *(str(facts.get(name)) for name in VERSION)])

    def _matches(self, url: str) -> list[str]:
        if "*" not in without_secrets(url):
            return [url]
        if not (paths := sorted(self._retrying("glob", url))):
            raise FileNotFoundError(f"No file matches {without_secrets(url)}.")
        return [self._locate(url)[0].unstrip_protocol(path) for path in paths]

    def _locate(self, url: str) -> tuple[Any, str]:
        if not url.startswith(("http://", "https://")):
            return fsspec.url_to_fs(url, **self.options)
        from aiohttp import ClientTimeout

        # aiohttp would allow 300 s in all, and rewrite the %2F in a signature.
        timeout = ClientTimeout(total=None, sock_connect=SILENCE, sock_read=SILENCE)
        client = {"timeout": timeout, "requote_redirect_url": False}
        client |= self.options.get("client_kwargs", {})
        options = {"encoded": True, **self.options, "client_kwargs": client}
        return fsspec.filesystem("http", **options), quote(url, safe="%/:?&=@+,;$!*'()[]")

    def _retrying(self, method: str, url: str) -> Any:
        storage, path = self._locate(url)
        for attempt in range(TRIES):
            time.sleep(0.1 * 2 ** (attempt - 1) if attempt else 0)
            try:
                return getattr(storage, method)(path)
            except Exception as error:  # each kind of storage has errors of its own
                failure = _root_of(error)
            if not _may_pass(failure):
                break
            if isinstance(failure, TimeoutError):  # or minutes could pass without a word
                told = f"{without_secrets(url)} does not answer (try {attempt + 1} of {TRIES})."
                logging.getLogger(__name__).warning(told)
        kind = type(failure) if isinstance(failure, HOPELESS) else OSError
        raise kind(without_secrets(f"Cannot fetch {url} ({_in_words(failure)}).")) from None


def _root_of(error: BaseException) -> BaseException:
    """Asked about a file over HTTP, fsspec calls every failure "not found"."""
    is_from_http = type(error.__cause__).__module__.startswith("aiohttp")
    return error.__cause__ if error.__cause__ and is_from_http else error


def _may_pass(error: BaseException) -> bool:
    status = getattr(error, "status", 0)
    return status in MAY_PASS or not (isinstance(error, HOPELESS) or status in range(400, 500))


def _in_words(error: BaseException) -> str:
    if isinstance(error, FileNotFoundError):
        return "there is no such file"
    if isinstance(error, IsADirectoryError):
        return "it is a folder: name its shards, as in folder/*.tar"
    if getattr(error, "status", None) in (401, 403):
        return "access is denied: check your keys, and whether a signed address has expired"
    return f"{type(error).__name__}: {error}"
