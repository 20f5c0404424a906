"""The type of `convert(hashes=)`, which programs written for the first release may pass."""

from hubport.location import Location


class Hashes:
    """It holds nothing: `convert` hashes the sources while it writes, which is just as fast."""

    @classmethod
    def ahead_of_pulling(cls, source: Location) -> "Hashes":
        return cls()
