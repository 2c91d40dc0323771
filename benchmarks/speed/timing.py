"""Times rivals in turns, because a shared machine's speed can change by half within a minute.

Each probe has a process to itself, so that the frameworks' thread pools never compete.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

IMAGE_SIZE = 224
ROOT = Path(__file__).parents[2]

_TURN_SECONDS = 0.7

# By name: something to do, and how many images it takes.
Variants = dict[str, tuple[Callable[[], object], int]]


class Probe:
    """It works in `folder`, and is the `module` of the checkout `code`."""

    def __init__(self, folder: Path, module: str, *arguments: str, code: Path = ROOT) -> None:
        self._name = module if code == ROOT else "release"
        self._turns: list[dict[str, float]] = []
        self._process = subprocess.Popen(
            [sys.executable, "-m", f"benchmarks.speed.{module}", *arguments],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(code)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._reply()

    def take_turn(self) -> None:
        print(file=self._process.stdin, flush=True)
        self._turns.append(self._reply())

    def finish(self) -> dict[str, float]:
        """Prints and gives each variant's mean images a second."""
        self._process.communicate()
        rates = {name: [turn[name] for turn in self._turns] for name in self._turns[0]}
        for name, each in rates.items():
            spread = f"{min(each):.1f} to {max(each):.1f} in {len(each)} turns"
            print(f"  {self._name}, {name}: {statistics.mean(each):.1f}/s ({spread})", flush=True)
        return {name: statistics.mean(each) for name, each in rates.items()}

    def _reply(self) -> dict[str, float]:
        assert self._process.stdout
        return json.loads(self._process.stdout.readline() or sys.exit(f"{self._name} failed."))


def show(measure: str, value: float, unit: str = "×") -> None:
    print(f"{measure}: {value:.2f} {unit}", flush=True)


def in_turns(*probes: Probe, turns: int = 8) -> list[dict[str, float]]:
    for probe in probes * turns:
        probe.take_turn()
    return [probe.finish() for probe in probes]


def answer(variants: Variants) -> None:
    """The probe's side: a first reply pays for compiling, then each line asks for a turn."""
    asked = True
    while asked:
        print(json.dumps({key: _rate(*variant) for key, variant in variants.items()}), flush=True)
        asked = bool(sys.stdin.readline())


def _rate(work: Callable[[], object], images: int) -> float:
    calls, began = 0, time.monotonic()
    while time.monotonic() - began < _TURN_SECONDS:
        work()
        calls += 1
    return calls * images / (time.monotonic() - began)
