"""Says who waits for whom, and where."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from dap_cuda.checks.looks import Block, Look, State, deadlocked
from dap_cuda.cuda.coordinates import linear, listed, short, unlinear
from dap_cuda.cuda.grid import WARP_SIZE
from dap_cuda.debuginfo.places import Places
from dap_cuda.inspection.data.folding import name_positions
from dap_cuda.inspection.waiting.positions import Kind, Library, Position
from dap_cuda.inspection.waiting.waits import Lanes, lanes_in
from dap_cuda.protocol.cuda import Dim3

_MOST_CROWDS = 3
_COLLECTIVES = {"SHFL": "a shuffle", "VOTE": "a vote", "MATCH": "a match", "REDUX": "a reduction"}
_SPINS = {
    "mbarrier": "wait{s} at an mbarrier",
    "memory": "wait{s} in a spin loop",
    "shared memory": "wait{s} in a spin loop",
    "nothing": "{are} in an endless loop",
}


@dataclass(frozen=True)
class Crowd:
    """Threads of a block that do the same thing at the same line."""

    # With `{s}` and `{are}`, for one thread or several.
    doing: str
    path: str
    line: int
    members: tuple[Lanes, ...] = ()

    @property
    def position(self) -> Position:
        return self.members[0].position

    @property
    def ranks(self) -> list[int]:
        return sorted(rank for each in self.members for rank in each.ranks)

    @property
    def threads(self) -> str:
        return _named(self.ranks, "thread", self.members[0].kernel.block_dim)

    def does(self, count: int = 0) -> str:
        is_one = (count or len(self.ranks)) == 1
        verb = self.doing.format(s="s" * is_one, are="is" if is_one else "are")
        return f"{verb} ({os.path.basename(self.path)}:{self.line})" if self.line else verb


@dataclass(frozen=True)
class Story:
    text: str
    waits: Crowd
    awaited: list[Crowd]


def story_of(look: Look, places: Places) -> Story | None:
    """None if nobody in the block waits."""
    crowds = _crowds(look.block, places)
    proof = deadlocked(look.block)
    telling = [e for e in crowds if any(lanes in proof for lanes in e.members)] or crowds
    head = min(telling, key=lambda each: _interest(each.position))
    if head.position.kind is Kind.RUNNING:
        return None
    # Those that are furthest from waiting are the likeliest cause.
    others = sorted((e for e in crowds if e is not head), key=lambda e: -_interest(e.position))
    first = head.members[0]
    if head.position.library:
        story = _beside(head, others, look)
    elif first.awaited and not _is_block_barrier(head.position):
        story = _in_warp(head, others)
    elif _is_block_barrier(head.position):
        whom = _list([f"{each.threads}, which {each.does()}" for each in others])
        story = Story(f"{head.threads} {head.does()} for {whom}.", head, others)
    else:
        story = _beside(head, others, look)
    text = f"In block {short(first.block, first.kernel.grid_dim)}, {story.text}"
    if look.state in (State.BUSY, State.ALL_WAIT):
        more, far = _beyond_block(look, crowds, places)
        return Story(f"{text} {more}".strip(), story.waits, story.awaited + far)
    return replace(story, text=text)


def _in_warp(head: Crowd, others: list[Crowd]) -> Story:
    """Tells of the first warp that waits there."""
    first, awaited, clauses = head.members[0], [], []
    own = replace(head, members=tuple(each for each in head.members if each.warp == first.warp))
    for crowd in others:
        inside = [e for e in crowd.members if e.warp == first.warp and e.mask & first.awaited]
        if mask := sum(each.mask & first.awaited for each in inside):
            awaited.append(replace(crowd, members=tuple(inside)))
            rest = replace(crowd, members=tuple(e for e in crowd.members if e.warp != first.warp))
            company = f" with {rest.threads}" if rest.members else ""
            clauses.append(f"{_lanes(mask)}, which {crowd.does(mask.bit_count())}{company}")
    lanes = _lanes(sum(each.mask for each in own.members))
    whom = _list(clauses) if clauses else _lanes(first.awaited)
    text = f"{lanes} of warp {first.warp} ({own.threads}) {own.does()} for {whom}."
    return Story(text, own, awaited)


def _beside(head: Crowd, others: list[Crowd], look: Look) -> Story:
    """For a wait that does not show whom it is for."""
    size = head.members[0].kernel.block_dim
    live = {rank for each in look.block for rank in each.ranks}
    clauses = [f"{each.threads} {each.does()}" for each in others]
    # Who has left a spin loop behind is seldom the one that it waits for.
    is_barrier = head.position.library or not head.position.polls_memory
    if is_barrier and (gone := [rank for rank in range(math.prod(size)) if rank not in live]):
        clauses.append(f"{_named(gone, 'thread', size)} {_have(gone)} exited")
    meanwhile = f", while {_list(clauses)}" if clauses else ""
    return Story(f"{head.threads} {head.does()}{meanwhile}.", head, others)


def _beyond_block(look: Look, crowds: list[Crowd], places: Places) -> tuple[str, list[Crowd]]:
    """What the other blocks do, if anyone in this one may be waiting for them."""
    if not any(_may_await_blocks(each.position) for each in crowds):
        return "", []
    kernel, own = look.block[0].kernel, {replace(each, members=()) for each in crowds}
    blocks = [each for each in look.blocks if each is not look.block]
    # What `Looks` read last is the block that runs, if one does.
    for block in reversed(blocks):
        first, *_ = sorted(_crowds(block, places), key=lambda each: -_interest(each.position))
        is_running, theirs = first.position.kind is Kind.RUNNING, block[0].kernel
        if is_running or (theirs == kernel and replace(first, members=()) not in own):
            where = f"block {short(block[0].block, theirs.grid_dim)}"
            where += f" of {theirs.name}" * (theirs != kernel)
            return f"In {where}, {first.threads} {first.does()}.", [first]
    if look.state is State.BUSY:
        return "", []
    size, total = kernel.grid_dim, math.prod(kernel.grid_dim)
    here = {linear(each[0].block, size) for each in look.blocks if each[0].kernel == kernel}
    alike = sorted(here - {linear(look.block[0].block, size)})
    clauses = [f"it is the same in {_named(alike, 'block', size)}"] if alike else []
    if len(here) < total and any(e.position.library is Library.GRID_SYNC for e in crowds):
        # A cooperative launch starts all its blocks at once.
        gone = [rank for rank in range(total) if rank not in here]
        clauses.append(f"{_named(gone, 'block', size)} {_have(gone)} exited")
    elif len(here) < total:
        clauses.append(
            f"the rest of the {total:,} blocks have ended, or cannot start until there is room"
        )
    text = ", and ".join(clauses)
    return text and f"{text[0].upper()}{text[1:]}.", []


def _crowds(block: Block, places: Places) -> list[Crowd]:
    # A library's wait is made of several, all at the user's one line.
    libraries = {
        (e.position.site.file, e.position.site.line): e for e in block if e.position.library
    }
    members: dict[Crowd, list[Lanes]] = defaultdict(list)
    for lanes in block:
        site, position = lanes.position.site, lanes.position
        if position.kind is not Kind.RUNNING and (known := libraries.get((site.file, site.line))):
            position = replace(position, library=known.position.library)
        place = places.locate(site.file, site.line, site.function)
        path = (place.source.path or place.source.name or "") if place.source else site.file
        crowd = Crowd(_doing(position), path, place.line or site.line)
        members[crowd].append(replace(lanes, position=position))
    return [replace(crowd, members=tuple(lanes)) for crowd, lanes in members.items()]


def _doing(position: Position) -> str:
    if position.kind is Kind.RUNNING:
        return "{are} running"
    if position.library:
        return f"wait{{s}} at {position.library.value}"
    if position.spin:
        return _SPINS[position.spin.polled]
    if position.kind is Kind.JOIN:
        return "wait{s} at the end of a branch"
    return f"wait{{s}} at {_sync_name(position)}"


def _sync_name(position: Position) -> str:
    sync = position.collective or position.instruction
    assert sync
    if position.kind is Kind.CLUSTER_BARRIER:
        return "the cluster's barrier"
    if sync.is_block_barrier:
        return "__syncthreads"
    if sync.opcode != "BAR":
        return _COLLECTIVES.get(sync.opcode, "__syncwarp")
    numbers = [int(each, 16) for each in sync.operands if each.startswith("0x")]
    if not sync.operands[0].startswith("0x"):
        return "a barrier"
    return f"barrier {numbers[0]}" + "".join(f" of {count} threads" for count in numbers[1:2])


def _interest(position: Position) -> int:
    """The wait that says most about a hang comes first."""
    tests = [
        position.kind is Kind.RUNNING,
        position.kind is Kind.SPIN and not (position.library or _is_mbarrier(position)),
        position.kind is Kind.JOIN and not position.library,
        _is_block_barrier(position) and not position.library,
        position.kind is not Kind.WARP_SYNC,
        True,
    ]
    return len(tests) - tests.index(True)


def _is_block_barrier(position: Position) -> bool:
    sync = position.collective or position.instruction
    return sync is not None and sync.is_block_barrier


def _is_mbarrier(position: Position) -> bool:
    return position.spin is not None and position.spin.polled == "mbarrier"


def _may_await_blocks(position: Position) -> bool:
    is_barrier = position.library is Library.GRID_SYNC or position.kind is Kind.CLUSTER_BARRIER
    return is_barrier or position.polls_memory


def _named(ranks: list[int], noun: str, size: Dim3) -> str:
    return name_positions(ranks, noun, lambda rank: listed(unlinear(rank, size), size))


def _lanes(mask: int) -> str:
    return _named(lanes_in(mask), "lane", (WARP_SIZE, 1, 1))


def _have(ranks: list[int]) -> str:
    return "has" if len(ranks) == 1 else "have"


def _list(clauses: Iterable[str]) -> str:
    shown = list(clauses)
    shown[_MOST_CROWDS:] = ["others elsewhere"] * (len(shown) > _MOST_CROWDS)
    return ", and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
