"""Writing every result out, while jobs may go on adding more."""

import json
from collections import Counter
from typing import TextIO

from sqlalchemy import func, select

from cktune.service.store.database import Database
from cktune.service.store.transfer.lines import FORMAT, TABLES, VERSION

_PAGE = 5000  # rows to a transaction, since SQLite's writers wait for its readers


def export_results(database: Database, stream: TextIO) -> Counter[str]:
    """Returns how many rows of each type it wrote."""
    # Rows are only ever added, and after those that they refer to. So ends that are read in
    # this order take in all that the exported rows need.
    with database.transaction() as connection:
        ends = {
            kind: connection.scalar(select(func.max(table.c.id))) or 0
            for kind, (table, _) in reversed(TABLES.items())
        }
    print(json.dumps({"format": FORMAT, "version": VERSION}), file=stream)
    counts: Counter[str] = Counter()
    for kind, (table, line) in TABLES.items():
        query = select(*(column for column in table.c if column.name in line.model_fields))
        for start in range(0, ends[kind], _PAGE):
            page = query.where(table.c.id.between(start + 1, min(start + _PAGE, ends[kind])))
            with database.transaction() as connection:
                rows = connection.execute(page.order_by(table.c.id)).mappings().all()
            stream.writelines(json.dumps({"type": kind, **row}) + "\n" for row in rows)
            counts[kind] += len(rows)
    print(json.dumps({"type": "end", "rows": counts.total()}), file=stream)
    return counts
