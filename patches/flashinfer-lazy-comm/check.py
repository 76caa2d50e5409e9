"""Passes a file descriptor with flashinfer.comm.fd_exchange. It needs neither torch nor a GPU."""

import importlib
import importlib.util
import os
import socket
import sys
import tempfile

# The packages are registered but not run, since their __init__ files import torch.
for package in ("flashinfer", "flashinfer.comm"):
    sys.modules[package] = importlib.util.module_from_spec(importlib.util.find_spec(package))
fd_exchange = importlib.import_module("flashinfer.comm.fd_exchange")

reader, writer = os.pipe()
with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)  # A socket's whole path may be too long to bind.
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.bind("rank0")
        fd_exchange.send_fd_dgram(channel, writer, "rank0")
        received = fd_exchange.recv_fd_dgram(channel)
assert os.path.sameopenfile(received, writer), "another file's descriptor arrived"
