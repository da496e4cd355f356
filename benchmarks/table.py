"""Results as Markdown."""

from collections import Counter
from collections.abc import Iterable, Sequence

from benchmarks.harness import Result
from benchmarks.tasks import Key

_NAMES = ["Model", "Interface", "Operation", "Dtype", "Shape", "Error"]
_TIMES = ["ms", "Fastest peer, ms", "Ratio", "Target", "Floor, ms", "First call, s", "Peak MiB"]
_WORST_ROWS = 10


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _milliseconds(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1e3:.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def _ratio(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.{2 if ratio < 10 else 1}f}"


def _names(key: Key) -> list[str]:
    shape = f"{tuple(key.shape)} {key.note}".strip()
    return [key.model, key.interface, key.operation, key.dtype, shape]


def _target(result: Result) -> str:
    if result.limit:
        return f"{_milliseconds(result.limit)} ms: {result.verdict}"
    if not (result.target and result.verdict):
        return ""
    wanted, against = f"{result.target.ratio:g}x", result.target.against
    if against in (None, result.fastest_peer):
        return f"{wanted}: {result.verdict}"
    return f"{wanted} {against}: {result.verdict} ({_ratio(result.target_ratio)})"


def header(*, is_timed: bool) -> str:
    columns = _NAMES + _TIMES * is_timed
    return f"{_line(columns)}\n{'|---' * len(columns)}|"


def row(result: Result) -> str:
    error = f"WRONG: {result.wrong}" if result.wrong else f"{result.error:.0e}"
    cells, peer = [*_names(result.key), error], result.fastest_peer
    if result.seconds:
        cells += [
            _milliseconds(result.seconds),
            f"{peer} {_milliseconds(result.peers[peer])}" if peer else "",
            _ratio(result.ratio),
            _target(result),
            _milliseconds(result.floor),
            f"{result.first_call:.2f}",
            f"{(result.peak_bytes or 0) / 2**20:.0f}",
        ]
    return _line(cells)


def summary(results: Sequence[Result]) -> str:
    wrong = [result for result in results if result.wrong]
    lines = [f"{len(results)} rows, {len(wrong)} wrong."]
    if wrong:
        lines += ["", header(is_timed=False), *map(row, wrong)]
    if verdicts := Counter(result.verdict for result in results if result.verdict):
        counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
        lines += ["", f"Targets: {counts}."]
    if missed := [result for result in results if result.verdict == "missed"]:
        by_model = Counter(result.key.model for result in missed).most_common()
        worst = sorted(missed, key=lambda result: result.ratio or float("inf"))[:_WORST_ROWS]
        counts = ", ".join(f"{model} {count}" for model, count in by_model)
        lines += [f"Missed: {counts}. The lowest ratios among them:", ""]
        lines += [header(is_timed=True), *map(row, worst)]
    return "\n".join(lines)
