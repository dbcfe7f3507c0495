"""The types of libstdc++."""

import re
from collections.abc import AsyncIterator, Callable

from dap_cuda.cuda.memory import Location
from dap_cuda.gdb import type_names
from dap_cuda.inspection.data.formatters.registry import formats
from dap_cuda.inspection.data.raw import Raw, Shown, Unexpected, number_in, optional_of
from dap_cuda.inspection.data.text import quoted

_LONGEST_STRING = 4096
_SHOWN_FLAGS = 64
_WORD = 8
# No balanced tree that fits in memory is deeper.
_DEEPEST_TREE = 96


@formats(r"vector<bool,.*>")
async def bit_vector(value: Raw) -> Shown:
    start, end = await value.find("_M_start", "_M_p"), await value.find("_M_finish", "_M_p")
    length = (
        8 * (end.integer - start.integer) + (await value.find("_M_finish", "_M_offset")).integer
    )
    count = min(length, _SHOWN_FLAGS)
    data = await value.tools.memory.read_exactly(
        (await start.array(length)).location, -(-count // 8)
    )
    flags = "".join(str(data[at // 8] >> at % 8 & 1) for at in range(count))
    return Shown(f"size={length} {{{flags}{'...' * (count < length)}}}", members={})


@formats(r"vector<.*>")
async def vector(value: Raw) -> Shown:
    start, end = await value.find("_M_start"), await value.find("_M_finish")
    length, rest = divmod(end.integer - start.integer, (await start.array(0)).item_size)
    if rest or end.integer > (await value.find("_M_end_of_storage")).integer:
        raise Unexpected("not constructed yet")
    return Shown(elements=await start.array(length))


@formats(r"span<.*>")
async def span(value: Raw) -> Shown:
    data, extent = await value.find("_M_ptr"), number_in(value.arguments[1])
    length = (await value.find("_M_extent_value")).integer if extent >> 63 else extent
    return Shown(elements=await data.array(length))


@formats(r"basic_string<char,.*>")
async def string(value: Raw) -> Shown:
    return await _text(await value.find("_M_p"), await value.find("_M_string_length"))


@formats(r"basic_string_view<char,.*>")
async def string_view(value: Raw) -> Shown:
    return await _text(await value.find("_M_str"), await value.find("_M_len"))


async def _text(start: Raw, length: Raw) -> Shown:
    if not 0 <= length.integer < 1 << 40:
        raise Unexpected("not constructed yet")
    count = min(length.integer, _LONGEST_STRING)
    data = await start.tools.memory.read_exactly(Location(start.integer), count)
    text = quoted(data) + "..." * (count < length.integer)
    methods = dict.fromkeys(["c_str", "data"], start)
    return Shown(text, members={}, length=length.integer, methods=methods)


@formats(r"pair<.*>")
async def pair(value: Raw) -> Shown:
    first, second = await value.find("first"), await value.find("second")
    return Shown(f"({await first.text()}, {await second.text()})")


@formats(r"tuple<.*>")
async def tuple_(value: Raw) -> Shown:
    if not (items := await _leaves(value)):
        raise Unexpected("not the library's")
    # An empty class takes no room, and may have no field.
    texts = [await items[n].text() if n in items else "{}" for n in range(len(value.arguments))]
    return Shown(f"({', '.join(texts)})", members={f"[{n}]": items[n] for n in sorted(items)})


async def _leaves(value: Raw) -> dict[int, Raw]:
    """The items of a tuple, each of which is in a base class of its own."""
    found: dict[int, Raw] = {}
    for member in await value.members():
        if member.label == "_M_head_impl":
            found[number_in(value.arguments[0])] = member
        elif re.match(r"std::(?:_Tuple_impl|_Head_base)<", member.label):
            found |= await _leaves(member)
    return found


@formats(r"optional<.*>")
async def optional(value: Raw) -> Shown:
    payload = await value.find("_M_payload")
    is_engaged = (await payload.find("_M_engaged")).integer
    return await optional_of(await payload.find("_M_payload", "_M_value") if is_engaged else None)


@formats(r"atomic<.*>")
async def atomic(value: Raw) -> Shown:
    held = await value.find("_M_i")
    return Shown(await held.text(), members={"value": held}, methods={"load": held})


@formats(r"unique_ptr<.*>")
async def unique_ptr(value: Raw) -> Shown:
    return await _owner(value, (await _leaves(await value.innermost("_M_t")))[0], "", {})


@formats(r"(?:shared|weak)_ptr<.*>")
async def shared_ptr(value: Raw) -> Shown:
    counts = await value.find("_M_refcount", "_M_pi")
    # The count follows the pointer to the virtual functions.
    uses = await value.read(counts.integer + _WORD, 4) if counts.integer else 0
    if counts.integer and not uses:
        return Shown("expired", members={}, methods={"use_count": "0l"})
    note = f" use_count={uses}" * bool(uses)
    return await _owner(value, await value.find("_M_ptr"), note, {"use_count": f"{uses}l"})


async def _owner(value: Raw, pointer: Raw, note: str, methods: dict[str, str]) -> Shown:
    if not pointer.value.is_pointer:
        raise Unexpected("a handle of the user's")
    if not pointer.value.expression:
        pointer = await value.pointer(type_names.pointee(pointer.type), pointer.integer)
    text = f"{pointer.integer:#x}{note}"
    answers: dict[str, Raw | str] = {"get": pointer, **methods}
    if not pointer.integer:
        return Shown("nullptr", members={}, methods=answers)
    if pointer.type == "void *" or value.arguments[0].endswith("]"):
        return Shown(text, members={"get()": pointer}, methods=answers)
    held = await pointer.item(0)
    answers["operator*"] = held
    return Shown(f"{text} {await held.text()}", members={"*": held}, methods=answers)


@formats(r"deque<.*>")
async def deque(value: Raw) -> Shown:
    start, finish = await value.find("_M_start"), await value.find("_M_finish")
    fields = ("_M_cur", "_M_first", "_M_last", "_M_node")
    first, low, high, node = [(await start.find(each)).integer for each in fields]
    last, last_low, _, last_node = [(await finish.find(each)).integer for each in fields]
    size = (await (await start.find("_M_cur")).array(0)).item_size
    total = (last_node - node) // _WORD * (high - low) + (last - last_low) - (first - low)

    async def addresses() -> AsyncIterator[int]:
        for offset in range(first - low, first - low + total, size):
            page, within = divmod(offset, high - low)
            yield await value.read(node + page * _WORD) + within

    return _nodes(value, total // size, addresses, 0)


@formats(r"list<.*>")
async def list_(value: Raw) -> Shown:
    head = await value.find("_M_node")
    first, length = await head.find("_M_next"), await head.find("_M_size")
    return _nodes(value, length.integer, lambda: _chain(first), 2 * _WORD)


@formats(r"unordered_(?:multi)?(?:map|set)<.*>")
async def hash_table(value: Raw) -> Shown:
    first, length = await value.find("_M_nxt"), await value.find("_M_element_count")
    return _nodes(value, length.integer, lambda: _chain(first), _WORD)


async def _chain(first: Raw) -> AsyncIterator[int]:
    node = first.integer
    while node:
        yield node
        node = await first.read(node)


@formats(r"(?:multi)?(?:map|set)<.*>")
async def tree(value: Raw) -> Shown:
    root = (await value.find("_M_header", "_M_parent")).integer

    async def in_order() -> AsyncIterator[int]:
        node, above = root, list[int]()
        while node or above:
            if len(above) > _DEEPEST_TREE:
                raise Unexpected("not a tree")
            if node:
                above.append(node)
                node = await value.read(node + 2 * _WORD)
            else:
                yield above[-1]
                node = await value.read(above.pop() + 3 * _WORD)

    return _nodes(value, (await value.find("_M_node_count")).integer, in_order, 4 * _WORD)


def _nodes(value: Raw, length: int, nodes: Callable[[], AsyncIterator[int]], links: int) -> Shown:
    """Each node has `links` bytes before its item, whose type is the allocator's argument."""
    type = type_names.template_arguments(value.arguments[-1])[0]
    # A multimap's keys would not tell its entries apart.
    is_map = re.search(r"(?<!multi)map$", value.type.partition("<")[0]) is not None
    if not 0 <= length < 1 << 40:
        raise Unexpected("not constructed yet")

    async def entries(most: int) -> AsyncIterator[tuple[str, Raw]]:
        if not min(length, most):
            return
        found, null = nodes(), (await value.pointer(type, 0)).value.expression
        cast = null.removesuffix("0x0)")
        alignment = (await value.evaluated(f"alignof(typeof(*{null}))")).integer
        for index in range(min(length, most)):
            if (node := await anext(found, None)) is None:
                raise Unexpected("shorter than it says")
            item = await value.evaluated(f"(*{cast}{node + links + -links % alignment:#x}))")
            if is_map:
                yield f"[{await (await item.find('first')).text()}]", await item.find("second")
            else:
                yield f"[{index}]", item

    return Shown(length=length, entries=entries, is_keyed=is_map)
