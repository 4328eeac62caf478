"""The retention limit, and deleting what was recorded."""

import time
from dataclasses import dataclass

from tooltare.errors import TooltareError
from tooltare.measure.record.bodies import bodies_dir
from tooltare.store.calls import forget_calls
from tooltare.store.database import open_store, store_path
from tooltare.store.turns import forget_turns

DAY_SECONDS = 86_400


@dataclass(frozen=True)
class Forgotten:
    turns: int = 0
    calls: int = 0
    bodies: int = 0


def expire(keep_days: int) -> None:
    """Apply the retention limit."""
    forget(before=time.time() - keep_days * DAY_SECONDS)


def forget(*, before: float) -> Forgotten:
    bodies = _forget_bodies(before)
    if not store_path().exists():
        return Forgotten(bodies=bodies)
    with open_store() as store:
        gone = Forgotten(forget_turns(store, before=before), forget_calls(store, before=before), bodies)
        store.commit()
        if gone.turns or gone.calls:
            # The store zeroes what it deletes, but the write-ahead log holds old pages while a gateway has it open.
            store.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return gone


def _forget_bodies(before: float) -> int:
    count = 0
    for path in bodies_dir().glob("*"):
        try:
            if path.stat().st_mtime < before:
                path.unlink()
                count += 1
        except FileNotFoundError:
            continue  # another process is applying the limit too
        except OSError as error:
            raise TooltareError(f"Can't delete {path}: {error.strerror}.") from error
    return count
