"""Jupyter's sockets, and their twins that lead to the kernel. Only the first are on the network."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import zmq
import zmq.asyncio
from jupyter_client.session import DELIM, Session

from dap_cuda.agent.notebook import CHANNELS
from dap_cuda.errors import UserError

Body = dict[str, Any]
_KINDS = {"iopub": (zmq.XPUB, zmq.XSUB)}
# After a restart, the proxy of the kernel before may still have the ports.
_BIND_SECONDS = 10.0
_RETRY_SECONDS = 0.05
_LINGER_MS = 500


@dataclass
class Message:
    """Its parts are read only if they are needed, as most messages are just passed on."""

    frames: list[bytes]
    session: Session

    @cached_property
    def identities(self) -> list[bytes]:
        return self.frames[: self.frames.index(DELIM)]

    @cached_property
    def header(self) -> Body:
        return self._part(0)

    @cached_property
    def parent(self) -> Body:
        return self._part(1)

    @cached_property
    def content(self) -> Body:
        return self._part(3)

    @property
    def kind(self) -> str:
        return str(self.header.get("msg_type"))

    def _part(self, number: int) -> Body:
        return dict(self.session.unpack(self.frames[len(self.identities) + 2 + number]))


Handler = Callable[[Message], None]


class Channels:
    def __init__(self, connection: Body) -> None:
        key, scheme = connection["key"].encode(), connection["signature_scheme"]
        self._session = Session(key=key, signature_scheme=scheme)
        self._context = zmq.asyncio.Context()
        self._outer: dict[str, zmq.asyncio.Socket] = {}
        self._inner: dict[str, zmq.asyncio.Socket] = {}
        self.ports: dict[str, int] = {}

    @classmethod
    async def open(cls, connection: Body, address: str) -> "Channels":
        self = cls(connection)
        for number, name in enumerate(CHANNELS, 1):
            outer_kind, inner_kind = _KINDS.get(name, (zmq.ROUTER, zmq.DEALER))
            outer = self._outer[name] = self._context.socket(outer_kind)
            if outer_kind == zmq.ROUTER:
                outer.router_handover = 1
            if connection["curve"]:
                outer.curve_publickey, outer.curve_secretkey = map(str.encode, connection["curve"])
                outer.curve_server = True
            self.ports[name] = await _bind(outer, connection, connection["ports"][name])
            inner = self._inner[name] = self._context.socket(inner_kind)
            if inner_kind == zmq.DEALER:
                # The kernel asks for input from the identity that it has had the cell from.
                inner.identity = b"proxy"
            # A frozen kernel takes nothing, and the proxy must not wait for it.
            inner.sndhwm = inner.rcvhwm = 0
            inner.reconnect_ivl = 10
            inner.connect(f"ipc://{address}-{number}")
        return self

    def pumps(
        self, from_client: Mapping[str, Handler], from_kernel: Mapping[str, Handler]
    ) -> list[Awaitable[None]]:
        """What has no handler is passed on as it is. The kernel's heart beats here."""
        pumps = [self._pump(self._outer["hb"], self._outer["hb"], None)]
        for name in set(CHANNELS) - {"hb"}:
            outer, inner = self._outer[name], self._inner[name]
            pumps.append(self._pump(outer, inner, from_client.get(name), is_trusted=False))
            pumps.append(self._pump(inner, outer, from_kernel.get(name)))
        return list(pumps)

    def to_kernel(self, channel: str, message: Message) -> None:
        if not self._context.closed:
            self._inner[channel].send_multipart(message.frames)

    def to_client(self, channel: str, message: Message) -> None:
        if not self._context.closed:
            self._outer[channel].send_multipart(message.frames)

    def make(self, kind: str, content: Body, parent: Body, identities: list[bytes]) -> Message:
        made = self._session.msg(kind, content, parent)
        return Message(self._session.serialize(made, identities), self._session)

    def reply(self, channel: str, request: Message, content: Body) -> None:
        kind = request.kind.replace("_request", "_reply")
        self.to_client(channel, self.make(kind, content, request.header, request.identities))

    def publish(self, kind: str, content: Body, parent: Body) -> None:
        self.to_client("iopub", self.make(kind, content, parent, [kind.encode()]))

    def is_ours(self, header: Body) -> bool:
        return bool(header.get("session") == self._session.session)

    def close(self) -> None:
        for each in self._inner.values():
            each.close(linger=0)
        self._context.destroy(_LINGER_MS)

    async def _pump(
        self,
        source: zmq.asyncio.Socket,
        target: zmq.asyncio.Socket,
        handle: Handler | None,
        is_trusted: bool = True,
    ) -> None:
        while not self._context.closed:
            frames = await source.recv_multipart()
            if handle is None:
                await target.send_multipart(frames)
            elif is_trusted or self._is_valid(frames):
                # A callback's failure is logged, and ends nothing.
                asyncio.get_running_loop().call_soon(handle, Message(frames, self._session))
            # A socket that always has more would never let the others have a turn.
            await asyncio.sleep(0)

    def _is_valid(self, frames: list[bytes]) -> bool:
        """The signature is all that keeps this machine's other users out."""
        try:
            parts = self._session.feed_identities(frames)[1]
            return isinstance(self._session.deserialize(parts)["content"], dict)
        except (ValueError, TypeError, LookupError):
            return False


async def _bind(socket: zmq.asyncio.Socket, connection: Body, port: int) -> int:
    is_tcp, deadline = connection["transport"] == "tcp", time.monotonic() + _BIND_SECONDS
    place = f"{connection['transport']}://{connection['ip']}"
    if is_tcp and not port:
        return socket.bind_to_random_port(place)
    address = f"{place}{':' if is_tcp else '-'}{port}"
    while True:
        try:
            socket.bind(address)
            return port
        except zmq.ZMQError as error:
            if error.errno != zmq.EADDRINUSE or time.monotonic() > deadline:
                raise UserError(f"Cannot listen on {address}: {error.strerror}.") from None
        await asyncio.sleep(_RETRY_SECONDS)
