"""Which client fetches a location. Each is imported only when it is needed."""

from hubport.errors import UsageError
from hubport.location import public_form, scheme_of
from hubport.progress import Progress
from hubport.pull.remote import Remote

_SCHEMES = "https://, hf://, s3://, gs://, gh://, release: and named:"


def remotes_of(location: str, progress: Progress) -> list[Remote]:
    """One file, or its parts in order."""
    match scheme_of(location):
        case "https" | "http":
            from hubport.pull.http import HttpFile

            return [HttpFile(location)]
        case "s3" | "gs":
            from hubport.pull.cloud import CloudFile

            return [CloudFile(location)]
        case "gh":
            from hubport.pull.github import ReleaseAsset

            return ReleaseAsset(public_form(location), progress).wait_for_parts()
        case "named":
            raise UsageError(f"{location} is not among the `sources` of a hubport.yaml")
        case scheme:
            raise UsageError(f"hubport cannot pull from {scheme}://", hint=f"it knows {_SCHEMES}")
