"""A verified conversion with all the memory that there is, then with too little for the model.

python -m benchmarks.short_of_memory SOURCE OUT LIMIT [FLAG ...]
"""

import json
import os
import shutil
import sys

from benchmarks.measure import measure

if __name__ == "__main__":
    source, out, limit, *flags = sys.argv[1:]
    command = [sys.executable, "-m", "hubport", "convert", source, out, "--json", "-q", *flags]
    reports = []
    for name, limits in (("unconstrained", {}), (limit, {"HUBPORT_MEMORY": limit})):
        run = measure(command, env=os.environ | limits)
        shutil.rmtree(out)
        report = json.loads(run.stdout)["parity"]
        reports.append((report["coverage"], [(c["name"], c["passed"]) for c in report["checks"]]))
        print(f"{name}: {run.seconds:.0f} s, {run.unbacked_bytes / 1e9:.2f} GB that no file backs")
    assert reports[0] == reports[1], "the two runs did not compare the same"
