"""Runs a lab's workflows under act: `python -m tests.action.rehearsal ACT STAGE`.

act looks for a route to the internet whenever it starts, so this runs only in a network namespace
with nothing but loopback, and the servers live there too. STAGE holds the lab's repository, a
checkout of hubport, the release's assets, the objects in Git LFS, programs in bin, and perhaps a
converted folder that is `published` already. STAGE/script.json gives the runner's variables and
the events, between which every pull request is merged. STAGE/outcomes.json says what each did.
"""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

from tests.action.github import GITHUB_TOKEN, github
from tests.standin_hub.hub import StandInHub

ACTION = "acme/hubport@v1"
STANDINS = Path(__file__).with_name("standins")
# act now and then opens the wrong end for a step's pseudo-terminal, and waits on it for ever.
# If it can get none, steps write to pipes, as on GitHub.
WITHOUT_TERMINALS = (
    *("unshare", "--mount", "sh", "-c"),
    'mount --bind /dev/null /dev/ptmx && exec "$0" "$@"',
)


def local_repositories(stage):
    yield f"{ACTION}={stage / 'hubport'}"
    users = (stage / "hubport/action.yml", stage / "hubport/.github/workflows/publish.yml")
    pins = re.findall(r"uses: actions/([\w-]+)\S*@(\w+)", "".join(map(Path.read_text, users)))
    yield from (f"actions/{name}@{commit}={STANDINS / name}" for name, commit in set(pins))


def run_act(act, stage, event, payload, variables, secrets):
    (stage / "event.json").write_text(json.dumps(payload))
    workflows = stage / "lab/.github/workflows"
    command = [
        *WITHOUT_TERMINALS,
        *(act, event, "--eventpath", stage / "event.json", "--no-skip-checkout"),
        *("--workflows", workflows / payload.get("workflow", "")),
        *("--platform", "ubuntu-latest=-self-hosted", "--platform", "gpu=-self-hosted"),
        *("--action-offline-mode", "--no-cache-server", "--container-daemon-socket", "-"),
        *(f"--local-repository={each}" for each in local_repositories(stage)),
        *(f"--env={name}={value}" for name, value in variables.items()),
        *(f"--secret={name}={value}" for name, value in secrets.items()),
    ]
    environment = {
        "PATH": f"{stage / 'bin'}:{os.environ['PATH']}",
        "HOME": str(stage / "home"),
        "ACT_DISABLE_VERSION_CHECK": "1",
        "OMP_NUM_THREADS": "1",
    }
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    run = subprocess.run(command, cwd=stage / "lab", env=environment, timeout=800, **pipes)
    return {"status": run.returncode, "log": run.stdout}


def open_pull_requests(hub):
    return [
        (repo, number)
        for repo in hub.repos
        for number, pull_request in enumerate(hub.pull_requests(repo), start=1)
        if pull_request.status == "open"
    ]


def state_of(hub):
    proposed = {}
    for repo, number in open_pull_requests(hub):
        manifest = json.loads(hub.read(repo, "hubport.json", f"refs/pr/{number}"))
        proposed.setdefault(repo, []).append(manifest)
    tags = {repo: list(hub.repo(repo).tags) for repo in hub.repos}
    return {"hub": hub.url, "proposed": proposed, "tags": tags}


def main(act, stage):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("act runs only in a network namespace with nothing but loopback")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    script, outcomes = json.loads((stage / "script.json").read_text()), []

    with StandInHub() as hub, github(stage) as at_github:
        variables = hub.environment(token="") | at_github | script["variables"]
        variables |= {"STAGE": stage, "HUBPORT_CACHE": stage / "cache", "HUBPORT_RELEASE_WAIT": 0}
        secrets = {
            "GITHUB_TOKEN": GITHUB_TOKEN,
            "HF_TOKEN": hub.token,
            "HF_READ_TOKEN": hub.add_user("reader", read_only=True),
            "HUBPORT_TOKEN": "reads-hubport",
        }
        if (stage / "published").exists():
            publish = ["publish", "acme/fairseq", "--from", stage / "published", "--direct"]
            command = [sys.executable, "-m", "hubport", *publish]
            subprocess.run(command, env=os.environ | hub.environment(), check=True)
        for event, payload in script["events"]:
            for repo, number in open_pull_requests(hub):
                hub.merge(repo, number)
            run = run_act(act, stage, event, payload, variables, secrets)
            outcomes.append(run | state_of(hub) | {"secrets": secrets})
    (stage / "outcomes.json").write_text(json.dumps(outcomes))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
