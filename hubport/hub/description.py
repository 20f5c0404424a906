"""The description of a pull request or a direct commit."""

from hubport.hub.markdown import render
from hubport.hub.proposal import Proposal
from hubport.manifest import Manifest


def render_description(manifest: Manifest, repo: str, proposal: Proposal | None = None) -> str:
    """Without a `proposal`, it says nothing of what changes in the repo."""
    text = render(
        "description.md.jinja",
        manifest=manifest,
        model=manifest.model,
        parity=manifest.parity,
        repo=repo,
        proposal=proposal,
    )
    return text + "\n"
