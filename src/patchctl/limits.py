"""The largest input that patchctl takes. docs/guarantees.md states the same figures."""

MIB = 1 << 20

MANIFEST_BYTES = 1 * MIB
ADVISORY_BYTES = 16 * MIB
DIFF_BYTES = 64 * MIB
BINARY_PATCH_BYTES = 256 * MIB
ARCHIVE_BYTES = 16 * 1024 * MIB
ARCHIVE_MEMBERS = 200_000
TAR_HEADER_BYTES = 1 * MIB


def describe(size: int) -> str:
    if size >= 1024 * MIB:
        return f"{size // (1024 * MIB)} GiB"
    return f"{size // MIB} MiB"


def exceeded(limit: int) -> str:
    return f"is larger than the limit of {describe(limit)}"
