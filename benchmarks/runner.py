"""Select rows, run them case by case, and report as they come."""

import gc
from argparse import Namespace
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import starmap

import jax

from benchmarks import chart, floor, harness, record, table
from benchmarks.harness import Result
from benchmarks.suites import SUITES, Settings
from benchmarks.tasks import Case, Key

FILTERS = ("model", "interface", "operation", "dtype")


def select(options: Namespace) -> deque[Case]:
    """The cases, cut down to the rows that pass the filters. No row comes twice."""
    filters = {name: values for name in FILTERS if (values := getattr(options, name))}
    settings = Settings(options.seed, options.draws, options.shape)
    seen: set[Key] = set()
    cases: deque[Case] = deque()

    def is_wanted(key: Key) -> bool:
        is_new = key not in seen and key.shape.rows >= options.min_rows
        return is_new and all(getattr(key, name) in filters[name] for name in filters)

    for suite in options.suite:
        for case in SUITES[suite](settings):
            if wanted := {key: make_task for key, make_task in case.items() if is_wanted(key)}:
                seen.update(wanted)
                cases.append(wanted)
    for name, values in filters.items():
        if unmatched := set(values) - {getattr(key, name) for key in seen}:
            raise SystemExit(f"no row matches --{name} {min(unmatched)} with the other options")
    if not cases:
        raise SystemExit("no row matches the options")
    return cases


def _results(cases: deque[Case], options: Namespace) -> Iterator[Result]:
    measure = partial(harness.measure, skipped_peers=options.skip_peer)
    while cases:  # popped, so that each case's data goes when it is done
        yield from starmap(harness.check if options.check else measure, cases.popleft().items())
        # Compiled programs hold memory mappings, and a whole run's would pass Linux's limit.
        jax.clear_caches()
        gc.collect()


def run(options: Namespace, command: str) -> bool:
    """Whether every answer was right."""
    cases = select(options)
    about = {"command": command, "seed": options.seed, **record.environment()}
    if not options.check:
        jax.config.update("jax_enable_compilation_cache", False)  # it would hide first calls
        about["rates"] = floor.rates()
    for section in ("machine", "versions", "rates"):
        if values := about.get(section):
            shown = (
                f"{k} {v:.3g}" if isinstance(v, float) else f"{k} {v}" for k, v in values.items()
            )
            print(f"{section.capitalize()}: {', '.join(shown)}")
    print(f"\n{table.header(is_timed=not options.check)}", flush=True)

    options.output.mkdir(parents=True, exist_ok=True)
    results: list[Result] = []
    try:
        for result in _results(cases, options):
            results.append(result)
            print(table.row(result), flush=True)
            record.write(options.output / "results.json", about, results)
    finally:
        chart.write(options.output / "ratios.png", results)
    print(f"\n{table.summary(results)}")
    return not any(result.wrong for result in results)
