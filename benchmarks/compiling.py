"""The time and memory that the command takes, and the size of what it writes."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import xgb2sql
from benchmarks import workloads
from benchmarks.measure import medians, peak_memory

LOAD_ONLY = "import json, sys, sqlglot; json.load(open(sys.argv[1], 'rb'))"


def speed() -> Iterator[tuple[str, ...]]:
    """The whole command, over a process that only imports sqlglot and loads the JSON"""
    yield "", "baseline", "command", "ratio", "baseline's memory", "command's memory"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        baseline = [sys.executable, "-c", LOAD_ONLY, path]
        command = [sys.executable, "-m", "xgb2sql", path]
        for title, times, repeats in ("large", 1, 9), ("large, ten times over", 10, 3):
            path.write_text(_repeated(workloads.large(), times))
            run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
            theirs, ours = medians(partial(run, baseline), partial(run, command), repeats=repeats)
            memory = map(peak_memory, (baseline, command))
            yield title, f"{theirs:.2f} s", f"{ours:.2f} s", f"{ours / theirs:.2f}", *memory


def size() -> Iterator[tuple[str, ...]]:
    """Bytes per split on the large workload"""
    yield "", "readable", "compact"
    summary = xgb2sql.inspect(workloads.large().booster)
    for size in summary.sizes:
        yield size.dialect, *(f"{n / summary.splits:.1f}" for n in (size.bytes, size.compact_bytes))


def _repeated(workload: workloads.Workload, times: int) -> str:
    document = json.loads(workload.booster.save_raw("json"))
    model = document["learner"]["gradient_booster"]["model"]
    model["trees"] = [tree | {"id": i} for i, tree in enumerate(model["trees"] * times)]
    model["tree_info"] *= times
    model["iteration_indptr"] = list(range(len(model["trees"]) + 1))
    model["gbtree_model_param"]["num_trees"] = str(len(model["trees"]))
    return json.dumps(document, separators=(",", ":"))
