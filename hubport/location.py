"""What a SOURCE says about where it is."""

import os
import re
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from hubport.errors import UsageError

Location = str | os.PathLike[str]

HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_SCHEME = re.compile(r"([a-z][a-z0-9+]+)://|(release|named):", re.IGNORECASE)
# The second form is a password whose `/`, `?` or `#` was not escaped.
_CREDENTIALS = re.compile(r"^(\w+://)(?:[^/?#]*@|[^/?#:\[]*:(?!\d+(?:[/?#]|$))[^@]*@)")
_SCRIPTS = ("", ".php", ".asp", ".aspx", ".jsp", ".cgi")
_OPTION = re.compile(r"[#&](sha256|path)=([^#&]*)")


def scheme_of(location: str) -> str | None:
    """None for a local path."""
    found = _SCHEME.match(location)
    return (found[1] or found[2]).lower() if found else None


def is_pattern(repo: str) -> bool:
    """Whether it is a glob, as in `org/bert-*`."""
    return any(mark in repo for mark in "*?[")


def split_options(
    source: Location, sha256: str | None = None
) -> tuple[str, str | None, str | None]:
    """Split `LOCATION#sha256=HEX&path=a/b.pt` into those three. The argument `sha256` wins."""
    location, options = os.fspath(source), {}
    if found := re.search(r"#(sha256|path)=", location):
        options = dict(_OPTION.findall(location, found.start()))
        location = location[: found.start()]
    sha256 = sha256 or options.get("sha256")
    if sha256 is not None and not re.fullmatch(r"[0-9a-f]{64}", sha256 := sha256.lower()):
        raise UsageError(f"the SHA-256 of {public_form(location)} is not 64 hexadecimal digits")
    return location, sha256, options.get("path")


def local_path(source: Location) -> Path | None:
    """The file or folder that `source` names here, if there is one."""
    name = re.split(r"#(?:sha256|path)=", os.fspath(source), maxsplit=1)[0]
    return Path(name) if not scheme_of(name) and Path(name).exists() else None


def public_form(location: str) -> str:
    """Without credentials, and without the query, which is where a signature goes."""
    return re.split(r"[?#]", _CREDENTIALS.sub(r"\1", location), maxsplit=1)[0]


def file_name(location: str) -> str:
    return safe_name(unquote(public_form(location)))


def is_telling(name: str) -> bool:
    """Whether the end of a URL names the file, as `download` and `get.php` do not."""
    return PurePosixPath(name).suffix not in _SCRIPTS


def safe_name(path: str) -> str:
    """The last part of a path that a server chose, fit to be a file's name here."""
    name = re.sub(r"[^\w .+=@-]", "_", PurePosixPath(path.replace("\\", "/")).name)
    return name.encode()[-200:].decode(errors="ignore").lstrip(". ") or "download"


def is_utf8(path: Path) -> bool:
    """Whether a library that takes paths as UTF-8, whatever the locale, would find this one."""
    name = str(path.absolute())
    return os.fsencode(name) == name.encode(errors="replace")
