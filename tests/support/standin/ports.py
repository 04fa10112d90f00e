"""The device's end of a loopback socket and of a pty. Both can vanish and return."""

import contextlib
import os
import socket

import pytest


class SocketPort:
    def __init__(self, folder):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setblocking(False)
        self._host = None
        self._present = True
        self.name = f"socket://127.0.0.1:{self._listener.getsockname()[1]}"

    @property
    def waitables(self):
        return [self._host or self._listener]

    def read(self):
        with contextlib.suppress(BlockingIOError):
            if not self._host:
                self._host, _ = self._listener.accept()
                self._host.setblocking(False)
                self._host.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with contextlib.suppress(ConnectionError):
                if self._present and (data := self._host.recv(4096)):
                    return data
            self._hang_up()
        return b""

    def write(self, data):
        if self._host:
            with contextlib.suppress(OSError):
                self._host.send(data)

    def _hang_up(self):
        if self._host:
            self._host.close()
        self._host = None

    def unplug(self):
        # The listener stays, so that no other test takes its number. It hangs up on whoever calls.
        self._present = False
        self._hang_up()

    def plug(self):
        self._present = True

    def close(self):
        self._hang_up()
        self._listener.close()


class PtyPort:
    def __init__(self, folder):
        if os.name != "posix":
            pytest.skip("Windows has no ptys")
        self._link = folder / "ttyACM0"
        self.name = str(self._link)
        self.plug()

    @property
    def waitables(self):
        return self._ends[:1]

    def read(self):
        with contextlib.suppress(BlockingIOError):
            return os.read(self._ends[0], 4096) if self._ends else b""
        return b""

    def write(self, data):
        if self._ends:
            with contextlib.suppress(BlockingIOError):
                os.write(self._ends[0], data)

    def plug(self):
        import tty

        self._ends = os.openpty()
        tty.setraw(self._ends[1])
        os.set_blocking(self._ends[0], False)
        self._link.symlink_to(os.ttyname(self._ends[1]))

    def unplug(self):
        self._link.unlink(missing_ok=True)
        for end in self._ends:
            os.close(end)
        self._ends = ()

    close = unplug
