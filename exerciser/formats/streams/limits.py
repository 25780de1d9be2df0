"""Size limits and skipped-record accounting shared by all readers."""

from collections import Counter, defaultdict

from exerciser.core.errors import GridexError

MAX_RECORD_BYTES = 2**20
MAX_LISTED_LINES = 10
FORMAT_DETECTION_BYTES = 2**16
"""Number of leading bytes used to detect a file's format."""


class SkippedRecords:
    """Counts skipped records by reason, with the first `MAX_LISTED_LINES` line numbers of each."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.line_numbers: defaultdict[str, list[int]] = defaultdict(list)
        self.skipped_count = 0
        """Number of whole records skipped."""
        self.accepted_count = 0
        """Number of valid records, for readers whose loader does not count them."""

    def add(self, reason: str, line: int, is_record: bool = True) -> None:
        """`is_record` is false for part of a record that is loaded, or a record still being written."""
        self.counts[reason] += 1
        self.skipped_count += is_record
        if len(self.line_numbers[reason]) < MAX_LISTED_LINES:
            self.line_numbers[reason].append(line)

    def check_majority_accepted(self, loaded_count: int) -> None:
        """Raise GridexError if most records were skipped, since the others were probably misread."""
        accepted_count = max(loaded_count, self.accepted_count)
        if self.skipped_count > accepted_count:
            [(reason, _)] = self.counts.most_common(1)
            raise GridexError(
                f"{self.skipped_count:,} of its {self.skipped_count + accepted_count:,} records are invalid; "
                f"the most frequent cause is: {reason} (line {self.line_numbers[reason][0]})"
            )
