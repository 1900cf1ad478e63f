"""Writing every result out, while jobs may go on adding more."""

import json
from collections import Counter
from typing import TextIO

from sqlalchemy import func, select

from cktune.service.store.database import Database
from cktune.service.store.transfer.lines import FORMAT, TABLES, VERSION

_PAGE = 5000  # rows to a transaction, since SQLite's writers wait for its readers


def export_results(database: Database, stream: TextIO) -> Counter[str]:
    """Returns how many rows of each type were written."""
    # Rows are only ever added, and after the rows that they refer to. Reading the last ids in
    # reverse order therefore takes in everything that the exported rows need.
    ends = {
        kind: database.rows(select(func.max(table.c.id)))[0][0] or 0
        for kind, (table, _) in reversed(TABLES.items())
    }
    print(json.dumps({"format": FORMAT, "version": VERSION}), file=stream)
    counts: Counter[str] = Counter()
    for kind, (table, line) in TABLES.items():
        query = select(*(column for column in table.c if column.name in line.model_fields))
        for start in range(0, ends[kind], _PAGE):
            page = query.where(table.c.id.between(start + 1, min(start + _PAGE, ends[kind])))
            rows = database.rows(page.order_by(table.c.id))
            stream.writelines(json.dumps({"type": kind, **row._mapping}) + "\n" for row in rows)
            counts[kind] += len(rows)
    print(json.dumps({"type": "end", "rows": counts.total()}), file=stream)
    return counts
