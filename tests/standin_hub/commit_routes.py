"""A commit, and the two questions that the client asks before it."""

import base64
import json
import re
from fnmatch import fnmatchcase

import yaml

from tests.standin_hub.repo import File
from tests.standin_hub.server import RefusedError, Reply, Routes
from tests.standin_hub.state import belongs_in_lfs

routes = Routes()

# The Hub knows more; these are enough to tell an identifier from free text such as "Apache 2".
LICENSES = re.compile(
    r"apache-2\.0|mit|bsd(-[23]-clause)?|cc0-1\.0|cc-by(-nc)?(-sa|-nd)?-[234]\.0"
    r"|[al]?gpl-3\.0|gpl-2\.0|mpl-2\.0|openrail|unlicense|unknown|other"
)


@routes.on("POST", "/api/validate-yaml")
def validate_yaml(state, request):
    errors = [{"message": error} for error in _card_errors(request.json()["content"])]
    return Reply({"errors": errors, "warnings": []}, 400 if errors else 200)


@routes.on("POST", "/api/models/{repo}/preupload/{ref}")
def preupload(state, request, repo, ref):
    repo = state.repo(request, repo)
    state.committer(request, repo, ref)
    present = repo.refs[ref].files
    ignored = present[".gitignore"].path.read_text().split() if ".gitignore" in present else []
    answers = []
    for asked in request.json()["files"]:
        path = asked["path"]
        is_binary = b"\0" in base64.b64decode(asked["sample"])
        answer = {
            "path": path,
            "uploadMode": "lfs" if is_binary or belongs_in_lfs(path, asked["size"]) else "regular",
            "shouldIgnore": any(fnmatchcase(path, pattern) for pattern in ignored),
        }
        if file := present.get(path):
            answer["oid"] = file.sha256 if file.lfs else file.blob_id
        answers.append(answer)
    return Reply({"files": answers})


@routes.on("POST", "/api/models/{repo}/commit/{ref}")
def commit(state, request, repo, ref):
    repo = state.repo(request, repo)
    header, *operations = (json.loads(line) for line in request.body().splitlines())
    title, description = header["value"]["summary"], header["value"].get("description", "")
    reply = {"success": True}
    with state.lock:
        author = state.committer(request, repo, ref).name
        parent = state.commit_at(repo, header["value"].get("parentCommit", ref))
        if parent is not repo.refs[ref] and not request.flag("create_pr"):
            raise RefusedError(412, "A commit has happened since. Please refresh and try again.")
        # Every operation is checked before any is applied: a commit is all or nothing.
        changes = {op["value"]["path"]: _file_of(state, repo, parent, **op) for op in operations}
        if request.flag("create_pr"):
            pull = repo.open_pull_request(parent, author, title, description)
            reply["pullRequestUrl"] = f"{state.url}/{repo.name}/discussions/{pull.number}"
            ref = pull.ref
        oid = repo.commit(ref, changes, author, title, description).oid
    return Reply({**reply, "commitOid": oid, "commitUrl": f"{state.url}/{repo.name}/commit/{oid}"})


def _file_of(state, repo, parent, key, value):
    match key:
        case "file":
            content = base64.b64decode(value["content"])
            if value["path"] == "README.md" and (errors := _card_errors(content.decode())):
                raise RefusedError(400, errors[0])
            return File(state.store([content]), lfs=False)
        case "lfsFile":
            if value["oid"] not in repo.lfs_objects:
                raise RefusedError(400, "An LFS pointer pointed to a file that does not exist")
            return File(state.storage / value["oid"], lfs=True)
        case "deletedFile":
            if value["path"] not in parent.files:
                raise RefusedError(404, "A file with this name doesn't exist", "EntryNotFound")
            return None
    raise RefusedError(400, f"The stand-in has no operation {key}")


class _Yaml12(yaml.SafeLoader):
    """The Hub reads `no`, `yes`, `on` and `off` as text."""


_Yaml12.yaml_implicit_resolvers = {
    first: [(tag, form) for tag, form in found if first in "tTfF" or not tag.endswith(":bool")]
    for first, found in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


def _card_errors(card):
    found = re.match(r"\ufeff?\s*---\r?\n(.*?)^---\r?$", card, re.DOTALL | re.MULTILINE)
    try:
        metadata = (yaml.load(found[1], _Yaml12) or {}) if found else {}
    except yaml.YAMLError:
        metadata = None
    if not isinstance(metadata, dict):
        return ["Invalid YAML in README.md"]
    errors = []
    for key in ("license", "language", "tags", "datasets", "base_model"):
        values = metadata.get(key, [])
        for value in values if isinstance(values, list) else [values]:
            if not isinstance(value, str):
                errors.append(f'"{key}" must be a string')
            elif key == "license" and not LICENSES.fullmatch(value):
                errors.append('"license" must be one of [apache-2.0, mit, ...]')
            elif key == "language" and not re.fullmatch("[a-z]{2,3}|code|multilingual", value):
                errors.append(f'"language" with value "{value}" must be an ISO 639 code')
    for key in ("library_name", "pipeline_tag"):
        if not isinstance(metadata.get(key, ""), str):
            errors.append(f'"{key}" must be a string')
    return errors
