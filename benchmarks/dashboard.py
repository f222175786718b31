"""The time of each page of the dashboard; the target is 300 ms. Run `python -m benchmarks.dashboard --help`."""

import argparse
import re
import subprocess
import sys
import time
from urllib.parse import quote

import httpx

from benchmarks.harness import bench, print_table


def grid(lab, shape, turns):
    measures = {"said": {"count": "the"}, "warmth": {"rated": {"min": 0, "max": 3}}}
    study = {"name": shape, "params": {"max_tokens": 300}, "measures": measures}
    study["models"] = ["anthropic/claude-haiku-4-5", "openai/gpt-5.4-mini"]
    study["turns"] = [{"user": f"Write part {number}."} for number in range(1, 11)]
    if shape == "replicates":
        return study | {"replicates": turns // 20}
    items = "id,question\n" + "".join(f"q{n},What is {n} squared?\n" for n in range(turns // 10))
    study["turns"][0] = {"user": "{{ item.question }}"}
    return study | {"models": study["models"][:1], "factors": {"item": lab.write("items.csv", items)}}


def time_pages(client, study):
    def settle(path):
        began = time.monotonic()
        while client.get(path).raise_for_status().status_code == 202:
            time.sleep(0.5)
        print(f"{path} was ready after {time.monotonic() - began:.0f} s more.")

    def timed(name, path):
        times = sorted(client.get(path).raise_for_status().elapsed.total_seconds() * 1000 for _ in range(5))
        return name, f"{times[2]:.0f}", f"{times[-1]:.0f}"

    home = f"/studies/{study}"
    one = re.search(rf'href="({home}/transcripts/[\w-]+)', listing := client.get(f"{home}/transcripts").text)[1]
    pages = {"Studies": "/", "Overview": home, "Transcripts": f"{home}/transcripts", "Conversation": one}
    pages["A text that is nowhere"] = f"{home}/transcripts?text=zzzz"
    pages["A filter that is never true"] = f"{home}/transcripts?where={quote('turn > 9999')}"
    pages |= {"Rated measures": f"{home}/rate", "Results, being worked out": f"{home}/results"}
    if "/beside" in client.get(one).text:
        pages["Side by side"] = f"{one}/beside"
    rows = [timed(name, path) for name, path in pages.items()]
    settle(f"{home}/results")
    rows.append(timed("Results", f"{home}/results"))
    if "warmth" in listing:
        client.post(f"{home}/rate/warmth/draw")
        settle(f"{home}/rate/warmth")
        rows.append(timed("Rating", f"{home}/rate/warmth"))
    print_table((study, "Median ms", "Slowest ms"), rows)


def serve_and_time(environ, folder, study):
    command = [sys.executable, "-m", "batchkit", "ui", "--port", "0"]
    with subprocess.Popen(command, env=environ, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"(http://\S+)/", server.stderr.readline())[1]
            with httpx.Client(base_url=address, headers={"Origin": address}, timeout=120, trust_env=False) as client:
                time_pages(client, study)
        finally:
            server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=1_000_000)
    parser.add_argument("--shape", choices=("replicates", "items"), action="append", help="By default both.")
    parser.add_argument("--store", nargs=2, metavar=("URL", "STUDY"), help="An existing study. Give an absolute path.")
    given = parser.parse_args()
    for shape in [None] if given.store else given.shape or ("replicates", "items"):
        with bench() as lab:
            if shape:
                lab.batchkit("submit", lab.write("grid.yaml", grid(lab, shape, given.turns)), "--yes")
            else:
                lab.environ["BATCHKIT_DATABASE_URL"] = given.store[0]
            serve_and_time(lab.environ, lab.folder, shape or given.store[1])


if __name__ == "__main__":
    main()
