"""Runs a lab's workflows under act: `python -m tests.action.rehearsal ACT STAGE EVENT`.

act looks for a route to the internet whenever it starts, so this runs only in a network namespace
with nothing but loopback, and the servers live there too. STAGE holds the lab's repository, a
checkout of hubport, the release's assets, event.json, programs in bin, and perhaps a converted
folder that is `published` already. What happened is written to STAGE/outcome.json.
"""

import json
import os
import re
import socket
import subprocess
import sys
import threading
from pathlib import Path

from tests.standin_hub.hub import StandInHub
from tests.standin_hub.server import Reply, Server, refusal

ACTION = "acme/hubport@v1"
LAB, TAG, GITHUB_TOKEN = "acme/lab", "v2.0", "ghs_rehearsal"
STANDINS = Path(__file__).with_name("standins")
# act now and then opens the wrong end for a step's pseudo-terminal, and waits on it for ever.
# If it can get none, steps write to pipes, as on GitHub.
WITHOUT_TERMINALS = (
    *("unshare", "--mount", "sh", "-c"),
    'mount --bind /dev/null /dev/ptmx && exec "$0" "$@"',
)


def private_release(assets):
    """GitHub's API, as far as pulling an asset needs it."""
    routes = {f"tags/{TAG}": {"assets": [{"name": p.name, "id": n} for n, p in enumerate(assets)]}}
    routes |= {f"assets/{n}": path for n, path in enumerate(assets)}

    def answer(request):
        body = routes.get(request.path.removeprefix(f"/repos/{LAB}/releases/"))
        return Reply(body) if body and request.token == GITHUB_TOKEN else refusal(404, "Not Found")

    return Server(answer)


def local_repositories(stage):
    yield f"{ACTION}={stage / 'hubport'}"
    users = (stage / "hubport/action.yml", stage / "hubport/.github/workflows/publish.yml")
    pins = re.findall(r"uses: (actions/([\w-]+)@\w+)", "".join(map(Path.read_text, users)))
    yield from (f"{pin}={STANDINS / name}" for pin, name in set(pins))


def run_act(act, stage, event, variables, secrets):
    command = [
        *WITHOUT_TERMINALS,
        *(act, event, "--eventpath", stage / "event.json", "--no-skip-checkout"),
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
    return subprocess.run(command, cwd=stage / "lab", env=environment, timeout=600).returncode


def main(act, stage, event):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("act runs only in a network namespace with nothing but loopback")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)

    with StandInHub() as hub, private_release(sorted((stage / "assets").iterdir())) as github:
        threading.Thread(target=github.serve_forever, daemon=True).start()
        variables = hub.environment(token="") | {
            "STAGE": stage,
            "GITHUB_REPOSITORY": LAB,
            "GITHUB_API_URL": f"http://127.0.0.1:{github.server_port}",
            "HUBPORT_CACHE": stage / "cache",
            "HUBPORT_PYTHON": stage / "bin/python-with-hubport",
        }
        secrets = {
            "GITHUB_TOKEN": GITHUB_TOKEN,
            "HF_TOKEN": hub.token,
            "HF_READ_TOKEN": hub.add_user("reader", read_only=True),
        }
        if (stage / "published").exists():
            publish = ["publish", "acme/fairseq", "--from", stage / "published", "--direct"]
            command = [sys.executable, "-m", "hubport", *publish]
            subprocess.run(command, env=os.environ | hub.environment(), check=True)
        status = run_act(act, stage, event, variables, secrets)
        proposed = {
            repo: [
                json.loads(hub.read(repo, "hubport.json", f"refs/pr/{number}"))
                for number in range(1, len(hub.pull_requests(repo)) + 1)
            ]
            for repo in hub.repos
        }
    outcome = {"status": status, "proposed": proposed, "secrets": secrets, "hub": hub.url}
    (stage / "outcome.json").write_text(json.dumps(outcome))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
