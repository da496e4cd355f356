"""SciPy sparse rows, in chunks. They are never made dense."""

from typing import Any

from jaxbayes import chunks

_ENTRIES_PER_CHUNK = 2**19
# An entry takes about as long as reading this many bytes of a dense row.
_COST_PER_ENTRY = 64


def schedule(x: Any, max_rows: int, min_entries: int = 0) -> chunks.Schedule:
    entries_per_row = x.nnz // max(x.shape[0], 1) + 1
    rows = max(_ENTRIES_PER_CHUNK, min_entries) // entries_per_row
    return chunks.schedule(x.shape[0], _COST_PER_ENTRY * entries_per_row, min(rows, max_rows))


def rows_of(x: Any, span: slice) -> Any:
    """`x[span]` for a CSR matrix, as views: SciPy's slicing and its constructor both copy."""
    pointers = x.indptr[span.start : span.stop + 1]
    entries = slice(pointers[0], pointers[-1])
    rows = type(x)((span.stop - span.start, x.shape[1]), dtype=x.dtype)
    rows.data, rows.indices = x.data[entries], x.indices[entries]
    rows.indptr = pointers - pointers[0]
    return rows
