"""What a location may end in: its hash, and a place in its archive."""

import os
import re
from typing import NamedTuple

from hubport.errors import UsageError
from hubport.location import Location, public_form

_OPTION = re.compile(r"[#&](sha256|path)=([^#&]*)")


class Source(NamedTuple):
    location: str
    sha256: str | None
    member: str | None
    """A place in the archive."""


def parse(source: Location, sha256: str | None = None) -> Source:
    """Takes `#sha256=HEX&path=a/b.pt` off a location. A hash that is given apart comes first."""
    location, options = os.fspath(source), {}
    if found := re.search(r"#(sha256|path)=", location):
        options = dict(_OPTION.findall(location, found.start()))
        location = location[: found.start()]
    sha256 = sha256 or options.get("sha256")
    if sha256 is not None and not re.fullmatch(r"[0-9a-f]{64}", sha256 := sha256.lower()):
        raise UsageError(f"the SHA-256 of {public_form(location)} is not 64 hexadecimal digits")
    return Source(location, sha256, options.get("path"))
