"""What a location may end in: its hash, and a place in its archive."""

import os
import re

from hubport.errors import UsageError
from hubport.location import Location, public_form

_OPTION = re.compile(r"[#&](sha256|path)=([^#&]*)")


def parse(source: Location, sha256: str | None = None) -> tuple[str, str | None, str | None]:
    """Split `LOCATION#sha256=HEX&path=a/b.pt` into those three. The argument `sha256` wins."""
    location, options = os.fspath(source), {}
    if found := re.search(r"#(sha256|path)=", location):
        options = dict(_OPTION.findall(location, found.start()))
        location = location[: found.start()]
    sha256 = sha256 or options.get("sha256")
    if sha256 is not None and not re.fullmatch(r"[0-9a-f]{64}", sha256 := sha256.lower()):
        raise UsageError(f"the SHA-256 of {public_form(location)} is not 64 hexadecimal digits")
    return location, sha256, options.get("path")
