"""Masks passwords, tokens and keys in a report, by their names and by well-known shapes."""

import re

from dap_cuda.protocol.report import Stop

MASK = "[masked]"

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# Each of these matches a name's words, joined by "_".
_SECRET_NAME = re.compile(
    r"(?:password|passwd|passphrase|secret|credential|authorization|cookie|apikey|authkey)s?$"
    r"|(?:^|_)(?:pwd|creds|(?:db|user|admin|smtp)_pass)$"
    r"|(?:^|_)(?:api|access|private|secret|auth|signing|encryption|license|account|master)_keys?$"
    r"|(?:password|secret)_(?:hash|str|string|text|bytes|value|b)$"
)
# These are secrets only if they hold text: a token is as often a number, or a tensor.
_TEXT_NAME = re.compile(r"token$|(?:^|_)(?:auth|jwt|dsn|bearer)$|(?:api|access|auth|hf)_tokens$")
_OF_A_TOKENIZER = re.compile(
    r"(?:^|_)(?:[be]os|eot|pad|unk|sep|cls|mask|special|start|end|stop|next|prev|last|first|new"
    r"|image|decoded|predicted)_token$"
)
# And a key is mostly a dictionary's.
_KEY_NAME = re.compile(r"(?:^|_)key$")
_RANDOM = re.compile(r"(?<![\w.])(?=[A-Za-z+/]*\d)[A-Za-z\d+/]{20,}")

_SHAPES = re.compile(
    r"(?<![A-Za-z\d])(?:hf_[A-Za-z\d]{30,}|sk-[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}"
    r"|gh[pousr]_[A-Za-z\d]{30,}|github_pat_\w{30,}|(?:glpat|nvapi|pypi)-[\w-]{20,}"
    r"|wandb_v1_\w{20,}|A[KS]IA[A-Z\d]{16}|AIza[\w-]{35}|xox[a-z]-[\w-]{10,}"
    r"|eyJ[\w-]{8,}\.[\w-]{8,}(?:\.[\w-]*)?)"
    r"|(?<=[Bb]earer )[\w.~+/=-]{12,}"
    r"|(?<=PRIVATE KEY-----)[^-'\"]{16,}"
)
_IN_URL = re.compile(r"(://[^\s/:@'\"]*:)[^\s/@'\"{}]+(?=@)")
# One that was cut short, or goes on in the next line, has no closing quote.
_QUOTED = r"""(?P<quote>"{3}|'{3}|["'])(?P<text>(?:\\.|(?!(?P=quote))[^\\])*)"""
_STRING = re.compile(_QUOTED + r"(?P=quote)?")
# A name as a variable, field, keyword, key, option or macro, and then a string.
_NAMED_STRING = re.compile(
    r"(?<![\w-])(?P<name>[\w-]+)(?=(?:"
    r"""(?:["']\]?|\[\w*\])?(?:\s*:\s*[\w\[\]| .]{1,40}?(?==))?\s*(?:[:=!]?=|:)\s*"""
    r"""|["'],\s*|(?P<macro>\s+)|(?P<brace>\{))"""
    r"(?:0x[\da-f]+ (?:<\w+> )?|(?:std::)?(?:\w*Secret\w*|string|str)\()?[A-Za-z]{0,2}8?"
    + _QUOTED
    + ")"
)
# Within a string: --password=x, PASSWORD=x, ?token=x.
_NAMED_WORD = re.compile(r"(?<![\w-])(?P<name>[\w-]+)=(?=(?P<text>[^\s&;,'\"\\{$%][^\s&;,'\"\\]*))")
_STARTS_AS_TEXT = re.compile(r"""(?:0x[\da-f]+ (?:<\w+> )?|size=\d+ |[\[({])*(?:b?["']|-?\d+ ')""")
_EMPTY = re.compile(
    r"""None|[Tt]rue|[Ff]alse|0x0|(?:0x[\da-f]+ )?b?(?:''|"")|\[\]|\{\}|<[a-z ]+>"""
)
# A shorter secret is not looked for under other names, as it could be any word.
_SHORTEST_KNOWN = 6


def mask_stop(stop: Stop) -> None:
    """Leaves `prints`, which the user has asked for."""
    secret = {name: value for name, value in stop.locals.items() if _holds_secret(name, value)}
    texts = {each["text"] for value in secret.values() for each in _STRING.finditer(value)}
    known = sorted((each for each in texts if len(each) >= _SHORTEST_KNOWN), key=len, reverse=True)

    def clean(text: str) -> str:
        for each in known:
            text = re.sub(rf"(?<!\w){re.escape(each)}(?!\w)", MASK, text)
        return masked(text)

    stop.title, stop.detail = clean(stop.title), clean(stop.detail)
    stop.locals = {
        name: MASK if name in secret else clean(value) for name, value in stop.locals.items()
    }
    for line in stop.source:
        line.text = clean(line.text)


def masked(text: str) -> str:
    """For a value as it is shown, a line of source or a message."""
    spans = [each.span("text") for each in _NAMED_STRING.finditer(text) if _is_named(each, text)]
    for string in _STRING.finditer(text):
        words = _NAMED_WORD.finditer(text, *string.span("text"))
        spans += [each.span("text") for each in words if _is_secret(each["name"], each["text"])]
    pieces, at = [], 0
    for start, end in sorted(spans):
        if start >= at:
            pieces += [text[at:start], MASK]
        at = max(at, end)
    return _SHAPES.sub(MASK, _IN_URL.sub(rf"\1{MASK}", "".join([*pieces, text[at:]])))


def _is_named(found: re.Match[str], text: str) -> bool:
    before = text[: found.start()][-16:].rstrip()
    if found["macro"] and not before.endswith("define"):
        return False
    # In a prompt such as "Password: ", the quote ends a string.
    if (
        found["text"].startswith((")", ", ", " + "))
        and text.count(found["quote"], 0, found.start("quote")) % 2
    ):
        return False
    # In a list of names, a name is followed by the next one.
    is_listed = text[found.end() + 1 :][:1] == "," and not before.endswith(("('", '("'))
    if is_listed and not found["name"].startswith("--"):
        return False
    return _is_secret(found["name"], found["text"])


def _holds_secret(name: str, value: str) -> bool:
    if _EMPTY.fullmatch(value):
        return False
    if _STARTS_AS_TEXT.match(value):
        return _is_secret(name, value)
    return bool(_SECRET_NAME.search(_words(name)))


def _is_secret(name: str, text: str) -> bool:
    words = _words(name)
    return bool(
        text
        and (
            _SECRET_NAME.search(words)
            or (_TEXT_NAME.search(words) and not _OF_A_TOKENIZER.search(words))
            or (_KEY_NAME.search(words) and _RANDOM.search(text))
        )
    )


def _words(name: str) -> str:
    # Of two variables with one name, each is shown with its place.
    return "_".join(_WORDS.findall(name.partition(" ")[0])).lower()
