"""The largest input that is read. Past these, a file is refused before it can exhaust memory."""

COLUMNS = 100_000
CELL_CHARACTERS = 1_000_000
LINE_CHARACTERS = 16_000_000
CELLS_IN_MEMORY = 1_000_000_000
SPARSE_CELLS = 20_000_000  # laid out for a sheet or a batch of JSON that is almost all gaps
CLASSES = 10_000

# The encoding is told from this much. More would find a later first accent in Windows-1252, but
# for a moment it takes twice its size in memory, which `predict` must keep bounded.
DETECTED_BYTES = 64 * 2**20

# Bytes that a table takes, with the copies that reading and fitting make, if it is held whole.
MEMORY_PER_CELL = 40
MEMORY_PER_CHARACTER = 8

# Real tables pack up to about a hundredfold, and a small file may pack as well as it likes.
UNPACKED_BYTES = 256 * 2**20
UNPACKED_RATIO = 200


def check(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise ValueError(f"too many {what}: the limit is {limit:,}")


def check_unpacked(unpacked: int, packed: int) -> None:
    if unpacked > max(UNPACKED_BYTES, UNPACKED_RATIO * packed):
        raise ValueError(
            f"the file unpacks to over {UNPACKED_BYTES // 2**20} MiB and over {UNPACKED_RATIO} "
            "times its own size, which is past the limit; if it is a real table, pass it as "
            "plain CSV"
        )
