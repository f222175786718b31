"""Serve the simulator in a process of its own."""

import argparse
import contextlib
import gc
import json
import sys
import threading

from batchkit.simulator import Config, Simulator


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m batchkit.simulator", description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=0, help="0 picks a free port")
    parser.add_argument("--config", default="{}", metavar="JSON", help="fields of Config")
    parser.add_argument("--until-stdin-closes", action="store_true", help="end with the parent process")
    args = parser.parse_args()
    try:
        simulator = Simulator(Config.from_json(json.loads(args.config)), args.host, args.port)
    except (TypeError, ValueError) as error:
        parser.error(f"--config: {error}")
    except OSError as error:
        parser.error(f"cannot listen on {args.host}:{args.port}: {error}")
    # A parsed batch is millions of objects without cycles, which the collector would scan again and again.
    gc.set_threshold(2_000_000)
    with simulator, contextlib.suppress(KeyboardInterrupt):
        print(simulator.url, flush=True)
        if args.until_stdin_closes:
            sys.stdin.buffer.read()
        else:
            threading.Event().wait()


if __name__ == "__main__":
    main()
