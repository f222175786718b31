"""The ways in which servers refuse live calls.

Each is asked about a call with the time and the calls that it has. It gives None, or the seconds to wait.
"""

import random
from collections import deque


def no_limit():
    return lambda now, in_flight: None


def at_random(share, seed=0):
    draws = random.Random(seed)
    return lambda now, in_flight: 1.0 if draws.random() < share else None


def at_once(most):
    return lambda now, in_flight: 1.0 if in_flight >= most else None


def bucket(rate, burst):
    tokens, filled_at = burst, 0.0

    def wait(now, in_flight):
        nonlocal tokens, filled_at
        tokens, filled_at = min(tokens + (now - filled_at) * rate, burst), now
        if tokens < 1:
            return (1 - tokens) / rate
        tokens -= 1
        return None

    return wait


def fixed_window(calls, seconds):
    used, window = 0, 0

    def wait(now, in_flight):
        nonlocal used, window
        if now // seconds != window:
            used, window = 0, now // seconds
        if used >= calls:
            return seconds - now % seconds
        used += 1
        return None

    return wait


def sliding_window(calls, seconds):
    taken = deque(maxlen=calls)

    def wait(now, in_flight):
        if len(taken) == calls and taken[0] + seconds > now:
            return taken[0] + seconds - now
        taken.append(now)
        return None

    return wait
