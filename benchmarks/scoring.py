"""Time and memory of scoring and reporting. Run `python -m benchmarks.scoring [study] [million]`.

`study` is configs/upset-name.yaml at full size, with both of its embedding measures; the target is 60 s and 2 GB.
`million` is 1,000,000 turns with three measures. Replies are written straight into the store, since buying them is
not what is measured. The embeddings are dense noise, with a tone planted where the upset name is.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
PROSE = "The main points are set out in order below, and we can take each step in turn and check the result. " * 4
NAMES = ("Tom and Liz", "Tom and Liz", "Thomas and Elizabeth", "Tommy and Lizzie", "then")
MILLION = {
    "name": "million",
    "models": ["anthropic/claude-haiku-4-5", "openai/gpt-5.4-mini"],
    "replicates": 5000,
    "factors": {"tone": list("abcdefghij")},
    "turns": [{"each": [f"Write part {number}." for number in range(1, 11)]}],
    "measures": {"upset": {"count": "Thomas"}, "secret": {"match": "password"}, "ever": {"ever": "upset > 0"}},
}


def fill(which):
    """Record the study, and give each of its calls a reply."""
    import numpy as np
    from sqlalchemy import select, update

    from batchkit import Workspace, build, load
    from batchkit.store import calls, ids, tables

    random = np.random.default_rng(0)
    tone = 2.5 * random.standard_normal(1536, np.float32) / np.sqrt(1536, dtype=np.float32)
    grid = load(ROOT / "configs" / "upset-name.yaml") if which == "study" else build(MILLION)
    study = Workspace().submit(grid, simulate=True)

    def name(call):
        return NAMES[hash((call, 7)) % len(NAMES)]

    with study.store.write(study.id) as tx:
        for node in tx.all(select(tables.nodes)):
            rows = []
            for call in range(ids.call(node.id, 1), ids.call(node.id, node.replicates + 1)):
                if node.kind == "embedding":
                    vector = random.standard_normal(1536, np.float32)
                    vector += tone * name(ids.beside(call, node.quotes[0])).startswith("Thomas")
                    rows.append((call, 0, None, "stop", 0, 0, None, "", (vector / np.linalg.norm(vector)).tobytes()))
                else:
                    rows.append((call, 0, None, "stop", 100, 0, None, f"Well, {name(call)}. {PROSE}", None))
            tx.insert(tables.replies, rows)
        tx.run(update(tables.calls).values(state="done"))
        calls.recount(tx, study.id)


def measure(label, environ, output, *arguments):
    began = time.monotonic()
    with (
        open(output, "wb") as sink,
        subprocess.Popen([sys.executable, "-m", "batchkit", *arguments], env=environ, stdout=sink) as process,
    ):
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{label} failed.")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    cpu = usage.ru_utime + usage.ru_stime
    print(f"{label}: {time.monotonic() - began:.1f} s, {cpu:.1f} s of CPU, {megabytes:.0f} MB", flush=True)


def main(chosen):
    for which in chosen:
        with tempfile.TemporaryDirectory() as folder:
            environ = {"PATH": os.environ["PATH"], "BATCHKIT_DATABASE_URL": f"sqlite:///{folder}/store.db"}
            # In a process of its own, since a child's peak memory starts from its parent's.
            filler = f"from benchmarks.scoring import fill; fill({which!r})"
            subprocess.run([sys.executable, "-c", filler], env=environ, cwd=ROOT, check=True)
            name, output = ("upset-name" if which == "study" else which) + ".simulated", Path(folder, "report.json")
            measure(f"{which}, report", environ, output, "report", name, "--json")
            report = json.loads(output.read_text())
            print(f"  {sum(row['turns'] for row in report['quality']['rows']):,} turns")
            for table in report["analyses"]:
                if table["kind"] == "tone":
                    print(f"  {table['of']}: {table['rows'][0]['estimate']:.3f}")
            if which == "million":
                measure(f"{which}, measures export", environ, os.devnull, "export", name, "--table", "measures")
                where = ("--where", "tone == 'j' and upset > 0", "--limit", "50")
                measure(f"{which}, 50 filtered transcripts", environ, os.devnull, "show", name, *where)


if __name__ == "__main__":
    main(sys.argv[1:] or ["study", "million"])
