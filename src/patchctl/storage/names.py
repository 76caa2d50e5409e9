"""The files that patchctl keeps at the top of a site folder."""

LAST_APPLY = ".patchctl-expected.json"
CHECK_CACHE = ".patchctl-receipt"
GUARD_CACHE = ".patchctl-guard"
REVERTED = ".patchctl-reverted"
JOURNAL_DRAFT = ".patchctl-journal.draft"
JOURNAL = ".patchctl-journal"
JOURNAL_COMMITTED = ".patchctl-journal.committed"
