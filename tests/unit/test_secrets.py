"""What a report masks, and what it must leave."""

import stat

import pytest

from dap_cuda.cli.headless.secrets import mask_stop, masked
from dap_cuda.handlers.dumping import private_bundle
from dap_cuda.protocol.report import OtherThreads, Stop

# Put together here, so that no scanner takes them for real ones.
HF, AWS = "hf_" + "aB3" * 12, "AKIA" + "X7" * 8


def shown(name, value):
    others = OtherThreads([], [], [])
    stop = Stop("", "", "", False, 1, None, "", None, [], 0, [], {name: value}, [], others, [])
    mask_stop(stop)
    return stop.locals[name]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("hf_token", "'abc'"),
        ("token", '0x4020 "abc"'),
        ("password", "1234"),
        ("dbPassword", "{104 'h', 105 'i'}"),
        ("AWS_SECRET_ACCESS_KEY", "b'abc'"),
        ("api_keys", "['a', 'b']"),
        ("key", "'" + "f3a9" * 10 + "'"),
        ("client_secret", "Secret(abc)"),
    ],
)
def test_local_is_masked_by_name(name, value):
    assert shown(name, value) == "[masked]"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("token_ids", "[101, 7592]"),
        ("token", "50256"),
        ("token", "tensor([3], device='cuda:0')"),
        ("tokens", "['Hello', 'world']"),
        ("eos_token", "'</s>'"),
        ("tokenizer", "'gpt2'"),
        ("key", "17"),
        ("key", "0x7f3a5c0000001234567890"),
        ("key", "'model.layers.0.self_attn.weight'"),
        ("keys", "{1, 2}"),
        ("forward_pass", "'first'"),
        ("password", "None"),
        ("config", "{'max_token': 5, 'pad_token': '<pad>', 'key': 'lr', 'author': 'me'}"),
        ("columns", "['token', 'label']"),
    ],
)
def test_ordinary_local_is_left(name, value):
    assert shown(name, value) == value


@pytest.mark.parametrize(
    "text",
    [
        'hf_token = "@"',
        "password: str = '@'  # set",
        'os.environ["WANDB_API_KEY"] = "@"',
        'os.environ.setdefault("HF_TOKEN", "@")',
        'login(user="me", token=f"@", retries=3)',
        'if password == "@":',
        'const char password[] = "@";',
        'std::string api_key{"@"};',
        '#define API_KEY "@"',
        '{user = 0x4010 "me", password = 0x4020 "@", port = 5}',
        "{'db': {'host': 'h', 'password': '@'}, 'lr': 0.1}",
        "Namespace(lr=0.1, hf_token='@')",
        "Settings(secret=SecretStr('@'))",
        "['train.py', '--hf-token', '@', '--lr', '1']",
        "['train.py', '--password=@']",
        "'https://host/x?token=@&page=2'",
        "'postgres://me:@@host/db'",
        "{'password': '@",
    ],
)
def test_secret_within_a_line_or_a_value(text):
    assert masked(text.replace("@", "hunter2", 1)) == text.replace("@", "[masked]", 1)


@pytest.mark.parametrize("secret", [HF, AWS, "sk-" + "a1" * 20, "ghp_" + "Z9" * 18])
def test_secret_is_known_by_its_shape(secret):
    assert masked(f"401 for {secret}.") == "401 for [masked]."


@pytest.mark.parametrize(
    "line",
    [
        'token = os.environ["HF_TOKEN"]',
        'password = os.getenv("DB_PASSWORD")',
        'password = getpass("Password: ")',
        "login(token=args.token)",
        "int token = token_ids[i]; float key = keys[i];",
        'printf("token=%d", token);',
        "url = 'http://localhost:8000/task-0123456789012345678901234'",
    ],
)
def test_source_with_no_secret_is_left(line):
    assert masked(line) == line


@pytest.mark.parametrize("place", ["new", "empty", "used"])
def test_dump_is_private(tmp_path, place):
    for name in ("empty", "used", "used/other"):
        (tmp_path / name).mkdir()
        (tmp_path / name).chmod(0o755)
    with private_bundle(tmp_path / place) as (folder, draft):
        assert stat.S_IMODE(draft.stat().st_mode) == 0o700
        (draft / "sources").mkdir()
        (draft / "sources" / "a.cu").touch()
        (draft / "core.nvcudmp").touch()
    modes = {each.name: stat.S_IMODE(each.stat().st_mode) for each in folder.rglob("*")}
    files = dict.fromkeys(["a.cu", "core.nvcudmp", "dap-cuda-dump.json"], 0o600)
    assert modes == files | {"sources": 0o700}
    assert stat.S_IMODE(folder.stat().st_mode) == (0o755 if place == "empty" else 0o700)


def test_dump_that_fails_leaves_nothing(tmp_path):
    with pytest.raises(OSError, match="full"), private_bundle(tmp_path / "new"):
        raise OSError("full")
    assert not list(tmp_path.iterdir())
