"""The calls into Windows that the standard library lacks. Only Windows loads this."""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import _winapi  # noqa: E402
import ctypes  # noqa: E402
from ctypes import byref, c_int, c_int64, c_size_t, c_uint32, c_void_p, c_wchar_p  # noqa: E402

_ERROR_FILE_NOT_FOUND, _ERROR_ALREADY_EXISTS = 2, 183
_SYNCHRONIZE = 0x100000
_ANYONE_MAY_OPEN = "D:(A;;GA;;;WD)"
_EXTENDED_LIMIT_INFORMATION, _KILL_ON_JOB_CLOSE = 9, 0x2000
_PROCESS_ALL_ACCESS = 0x1F0FFF

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
for _function in (_kernel32.CreateEventW, _kernel32.OpenEventW, _kernel32.CreateJobObjectW):
    _function.restype = c_void_p

close = _winapi.CloseHandle


class _SecurityAttributes(ctypes.Structure):
    _fields_ = (("size", c_uint32), ("descriptor", c_void_p), ("is_inherited", c_int))


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        ("times", c_int64 * 2),
        ("flags", c_uint32),
        ("working_set", c_size_t * 2),
        ("processes", c_uint32),
        ("affinity", c_size_t),
        ("classes", c_uint32 * 2),
    )


class _ExtendedLimits(ctypes.Structure):
    _fields_ = (("basic", _BasicLimits), ("io", c_int64 * 6), ("memory", c_size_t * 4))


def _checked(result: int | None) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


def create_event(name: str) -> tuple[int, bool]:
    """Creates a named event that any user may open. Returns its handle, and whether it existed."""
    descriptor = c_void_p()
    advapi32 = ctypes.WinDLL("advapi32", use_last_error=True)
    convert = advapi32.ConvertStringSecurityDescriptorToSecurityDescriptorW
    _checked(convert(c_wchar_p(_ANYONE_MAY_OPEN), 1, byref(descriptor), None))
    try:
        attributes = _SecurityAttributes(ctypes.sizeof(_SecurityAttributes), descriptor, 0)
        handle = _checked(_kernel32.CreateEventW(byref(attributes), 0, 0, c_wchar_p(name)))
        return handle, ctypes.get_last_error() == _ERROR_ALREADY_EXISTS
    finally:
        _kernel32.LocalFree(descriptor)


def event_exists(name: str) -> bool:
    handle = _kernel32.OpenEventW(_SYNCHRONIZE, 0, c_wchar_p(name))
    if not handle and ctypes.get_last_error() == _ERROR_FILE_NOT_FOUND:
        return False
    close(_checked(handle))
    return True


def resume_in_job(process_id: int) -> int:
    """Puts a suspended process in a new job object, resumes it, and returns the job's handle.

    Closing that handle kills the process and all its children.
    """
    job = _checked(_kernel32.CreateJobObjectW(None, None))
    process = _winapi.OpenProcess(_PROCESS_ALL_ACCESS, False, process_id)
    try:
        limits = _ExtendedLimits(_BasicLimits(flags=_KILL_ON_JOB_CLOSE))
        arguments = (_EXTENDED_LIMIT_INFORMATION, byref(limits), ctypes.sizeof(limits))
        _checked(_kernel32.SetInformationJobObject(c_void_p(job), *arguments))
        _checked(_kernel32.AssignProcessToJobObject(c_void_p(job), c_void_p(process)))
        # `ResumeThread` cannot be used, since `subprocess` has closed the thread's handle.
        if status := ctypes.WinDLL("ntdll").NtResumeProcess(c_void_p(process)):
            raise OSError(f"a child process cannot be started (status {status & 0xFFFFFFFF:#x})")
    except BaseException:
        close(job)
        raise
    finally:
        close(process)
    return job
