"""Giving back the space of deleted pages, in steps short enough that other writes go on between them."""

from pagelens_gateway.index.local.writer import Writer

# A segment is rewritten once this much of it is dead, so a byte deleted costs at most two bytes copied.
_DEAD_SHARE = 1 / 3
_STEP_BYTES = 16 * 2**20


def compact_step(writer: Writer) -> bool:
    """Move some pages out of a wasteful segment, and delete it once it is empty. False if there is none."""
    with writer.catalog.write_lock:
        with writer.catalog.writing() as db:
            sql = "SELECT id, collection FROM segments WHERE length - live >= ? * length ORDER BY id LIMIT 1"
            if (found := db.execute(sql, (_DEAD_SHARE,)).fetchone()) is None:
                return False
            segment, collection = found
            db.execute("UPDATE segments SET sealed = 1 WHERE id = ?", (segment,))
            ids, pages, size = [], [], 0
            cursor = db.execute("SELECT id, offset, length FROM pages WHERE segment = ? ORDER BY offset", (segment,))
            while size < _STEP_BYTES and (page := cursor.fetchone()):
                ids.append(page["id"])
                # Damage is copied as it is, beside the checksum that will show it.
                pages.append(writer.segments.read(segment, page["offset"], page["length"]).ljust(page["length"], b"\0"))
                size += page["length"]
            cursor.close()
            places = [(*place, page) for place, page in zip(writer.append(db, collection, pages), ids, strict=True)]
            db.executemany("UPDATE pages SET segment = ?, offset = ? WHERE id = ?", places)
            db.execute("UPDATE segments SET live = live - ? WHERE id = ?", (size, segment))
            emptied = db.execute("DELETE FROM segments WHERE id = ? AND live = 0", (segment,)).rowcount
        with writer.updating_table(collection) as (db, table):
            if table:
                table.move(db, places)
                if emptied:
                    table.forget(segment)
            if emptied:
                writer.segments.path(segment).unlink(missing_ok=True)
    return True
