"""The summaries of one alias's files during a whole read, and the record that they become."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from functools import reduce
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
from pyroaring import BitMap64

from tap_atlassian_datalake.sharing.protocol import SharedFile
from tap_atlassian_datalake.sync.duplicates.keys import KeyHashes
from tap_atlassian_datalake.sync.files import FileChoice
from tap_atlassian_datalake.sync.hashing import Hashes
from tap_atlassian_datalake.sync.ledger import seen_files
from tap_atlassian_datalake.sync.ledger.changes import unmet_totals
from tap_atlassian_datalake.sync.ledger.index import Index
from tap_atlassian_datalake.sync.ledger.ledger import Ledger
from tap_atlassian_datalake.sync.ledger.seen_files import Header, Summaries, Totals

# In `KeyHashes`, this number stands for all the files that are not skipped.
_NOT_SKIPPED = 0


class AliasFiles:
    """Holds what one alias's ledger knows of each file."""

    def __init__(self, ledger: Ledger, basis: str, *, has_lower_bound: bool) -> None:
        self.ledger, self.basis, self._has_lower_bound = ledger, basis, has_lower_bound
        self.header = seen_files.header_of(ledger, basis)
        # From the record; from the keys of files with a grown deletion vector, and of delivered
        # files; and from files that were read in full.
        self.stored, self.with_new_vector = Summaries(), Summaries()
        self.delivered, self.downloaded = Summaries(), Summaries()
        self._keys = KeyHashes()
        self._has_logged_keys = False

    def close(self) -> None:
        """Free the temporary disk."""
        for held in (
            self.stored,
            self.with_new_vector,
            self.delivered,
            self.downloaded,
            self._keys,
        ):
            held.close()

    def load(self) -> None:
        """Read the record."""
        if self.header:
            self.stored = seen_files.load(self.ledger, self.header)

    def stored_values(self, column: str, *, with_repeats: bool) -> set[str]:
        """Give a column of the record, for the files that have repeated keys or for the others."""
        chosen = (b[column].filter(pc.equal(b["has_repeats"], with_repeats)) for b in self.stored)
        return set(chain.from_iterable(values.to_pylist() for values in chosen))

    def stored_vectors(self, files: Iterable[SharedFile]) -> dict[str, BitMap64]:
        """Give, by content digest, the deletion vectors that these files had in the record."""
        wanted = pa.array(list(map(seen_files.content_of, files)), pa.string())
        return {
            row["content_digest"]: BitMap64.deserialize(row["deleted"])
            for batch in self.stored
            for row in batch.filter(pc.is_in(batch["content_digest"], wanted))
            .select(["content_digest", "deleted"])
            .drop_null()
            .to_pylist()
        }

    def log_live_keys(self, hashes: Hashes) -> None:
        """Note keys that have a live row in a file that is not skipped."""
        self._keys.log_hashes(hashes, _NOT_SKIPPED)
        self._has_logged_keys |= bool(len(hashes))

    def with_contradicted_tombstones(self, skipped: Collection[str]) -> set[str]:
        """Give the skipped files that have a tombstone for one of the logged keys.

        Either row may be the newer, and the ledger's totals cover only live rows.
        """
        digests = [""]
        for batch in self._summaries(skipped) if self._has_logged_keys else ():
            files = pc.list_parent_indices(batch["tombstones"]).to_numpy() + len(digests)
            self._keys.log_hashes(batch["tombstones"].flatten().to_numpy(), files)
            digests += batch["digest"].to_pylist()
        found = self._keys.files_sharing_keys_with([_NOT_SKIPPED]) - {_NOT_SKIPPED}
        return {digests[number] for number in found}

    def totals(self, skipped: Collection[str]) -> Totals:
        """Add up the live rows of some skipped files."""
        totals, has_repeats = Totals(), False
        for batch in self._summaries(skipped):
            totals = totals.plus(Totals.of_files(batch))
            has_repeats |= bool(batch["has_repeats"].true_count)
        # Under `start_date`, the rest also has older rows, which may leave with no listed change.
        if self.header and has_repeats and not self._has_lower_bound:
            return totals.plus(Totals(*self.header.rest))
        return totals

    def ledger_totals(self) -> Totals | None:
        """Add up the ledger's live entries from the record. None if one has changed since."""
        if not (self.header and self.ledger.footer.is_as_seen):
            return None
        return reduce(Totals.plus, map(Totals.of_files, self.stored), Totals(*self.header.rest))

    def store(self, name: str, listing: str, files: FileChoice, repeats: Collection[str]) -> Header:
        """Write the record of a finished read, and give its header.

        `repeats` are the downloaded files that have repeated keys.
        """
        totals, has_repeats = Totals(), False
        seen, delivered = ({file.digest for file in kind} for kind in (files.seen, files.delivered))

        def summaries() -> Iterator[pa.RecordBatch]:
            nonlocal totals, has_repeats
            from_keys = (batch.filter(_is_among(batch, delivered)) for batch in self.delivered)
            for batch in chain(self._summaries(seen), from_keys, _marked(self.downloaded, repeats)):
                totals = totals.plus(Totals.of_files(batch))
                has_repeats |= bool(batch["has_repeats"].true_count)
                yield batch

        crc32, rest = seen_files.store(self.ledger, name, summaries()), Totals()
        if has_repeats or self._has_lower_bound:
            self.ledger.compact()
            with closing(Index(self.ledger.segments)) as index:
                rest = unmet_totals(index).plus(totals, sign=-1)
        sequence, live_rows = self.ledger.last_sequence, totals.plus(rest).live_rows
        return Header(name, crc32, self.basis, sequence, listing, live_rows, has_repeats, [*rest])

    def _summaries(self, digests: Collection[str]) -> Iterator[pa.RecordBatch]:
        for batch in chain(self.stored, self.with_new_vector):
            yield batch.filter(_is_among(batch, digests))


def _is_among(batch: pa.RecordBatch, digests: Collection[str]) -> pa.Array:
    return pa.array([digest in digests for digest in batch["digest"].to_pylist()], pa.bool_())


def _marked(summaries: Summaries, repeats: Collection[str]) -> Iterator[pa.RecordBatch]:
    at = seen_files.SCHEMA.get_field_index("has_repeats")
    return (batch.set_column(at, "has_repeats", _is_among(batch, repeats)) for batch in summaries)
