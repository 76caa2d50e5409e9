"""Small archives, sound or not."""

import io
import stat
import tarfile
import zipfile


def zip_of(files):
    """A value is bytes, or "->target" for a symbolic link."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            info = zipfile.ZipInfo(name)
            is_link = isinstance(content, str)
            info.external_attr = (stat.S_IFLNK if is_link else stat.S_IFREG | 0o644) << 16
            archive.writestr(info, content[2:] if is_link else content)
    return buffer.getvalue()


def tar_of(files, mode="w:gz"):
    """A value may also be (bytes, mode), "=>target" for a hard link, or None for a pipe."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            data = b""
            if content is None:
                info.type = tarfile.FIFOTYPE
            elif isinstance(content, str):
                info.type = tarfile.SYMTYPE if content.startswith("->") else tarfile.LNKTYPE
                info.linkname = content[2:]
            else:
                data, info.mode = content if isinstance(content, tuple) else (content, 0o644)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def zstandard_of(data):
    """A Zstandard frame with one raw block, which holds up to 128 KiB."""
    last_raw_block = (len(data) << 3 | 1).to_bytes(3, "little")
    return b"\x28\xb5\x2f\xfd\xa0" + len(data).to_bytes(4, "little") + last_raw_block + data
