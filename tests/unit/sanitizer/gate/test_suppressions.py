import pytest

from hazard_trace.sanitizer.gate.add_suppression import accept
from hazard_trace.sanitizer.gate.suppression_files import load_suppressions
from hazard_trace.tracer.errors import HazardTraceError
from hazard_trace.viewer.reports.text import render_text
from support.story import DEVICE, GPU, PAGEABLE, Story, frames, read, write

ENTRY = '[[suppress]]\nreason = "harmless"\n'


@pytest.fixture
def load(tmp_path):
    def from_text(text, encoding="utf-8"):
        path = tmp_path / "accepted.toml"
        path.write_bytes(text.encode(encoding))
        return load_suppressions(str(path))

    return from_text


@pytest.fixture
def story():
    """One finding: two callers of one function overwrite two tensors."""
    story = Story()
    for caller in ("warm_up", "serve"):
        inputs = read(DEVICE, 0, 8, "mask"), read(DEVICE, 8, 16, "cache_k")
        story.launch(GPU, *inputs, stack=frames("compute", caller))
        story.host("buffer_clear", write(DEVICE, tensor=""), stack=frames("clear", "glue", caller))
        story.synchronize(GPU)
    return story


@pytest.mark.parametrize(
    ("match", "left"),
    [
        ('kind = "write-after-read"', 0),
        ('kind = ["use-after-free", "write-after-write"]', 2),
        ('later.operation = "buffer_clear"', 0),
        ('earlier.operation = "buffer_clear"', 2),
        ('later.stack = "warm_up"', 1),
        ('later.stack = "warm"', 2),
        ('later.stack = "warm*|serve"', 0),
        ('later.stack = ["clear", "warm_up"]', 1),
        ('later.stack = ["warm_up", "clear"]', 2),
        ('later.stack = "warm_up"\nearlier.stack = "serve"', 2),
        ('tensor = ["mask", "cache_*"]', 0),
    ],
)
def test_what_an_entry_matches(story, load, match, left):
    result = story.judge(suppressions=load(ENTRY + match))

    assert sum(finding.count for finding in result.findings) == left
    assert list(result.suppressed.values()) == [2 - left]


def test_by_id(story, load):
    identity = story.judge().findings[0].id

    assert story.judge(suppressions=load(f'{ENTRY}id = "{identity}"')).verdict == "clean"
    assert story.judge(suppressions=load(f'{ENTRY}id = "{identity.upper()}"')).verdict == "clean"


def test_accepting_one_tensor_leaves_the_other(story, load):
    (finding,) = story.judge(suppressions=load(ENTRY + 'tensor = "cache_*"')).findings

    assert list(finding.tensors) == ["mask"]


def test_unused_entries_are_reported(story, load):
    text = render_text(story.judge(suppressions=load("# mine\n" + ENTRY + 'tensor = "absent"')))

    assert "accepted.toml:2 matched nothing: harmless" in " ".join(text.split())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_saved_on_windows_read_the_same(load, encoding):
    (entry,) = load((ENTRY + 'tensor = "mask"\n').replace("\n", "\r\n"), encoding)

    assert (entry.reason, entry.tensors, entry.line) == ("harmless", ["mask"], 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("name", ["é", "Ã©", "ß_ü", "権", "µ§¤", "\x85\u202e" * 40])
def test_a_few_names_beyond_ascii_are_read_as_written(load, name, encoding):
    mark = "\ufeff" * (encoding == "utf-16-be")
    (entry,) = load(f'{mark}# coding: latin-1\n{ENTRY}tensor = "a{name}"', encoding)

    assert entry.tensors == [f"a{name}"]


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 3), ("utf-16-le", 3), ("utf-32", 1)])
def test_another_encoding_is_not_guessed(load, encoding, line):
    with pytest.raises(HazardTraceError, match=f":{line}: this is not UTF-8"):
        load(f'{ENTRY}tensor = "é"', encoding)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[[suppress]]\nkind = "use-after-free"', ":1: this entry needs reason"),
        ('[[suppress]]\nreason = " "\nid = "a"', ":1: this entry needs reason"),
        (ENTRY, ":1: this entry would hide everything"),
        (ENTRY + "later = {}", ":1: this entry would hide everything"),
        (
            ENTRY + 'tensor = "a"\n' + ENTRY + 'tensors = "x"',
            ":6: unknown key 'tensors'; did you mean",
        ),
        (ENTRY + 'later.stak = "x"', ":3: unknown key 'stak'; did you mean 'stack'"),
        (ENTRY + 'kind = "write_after_read"', ":3: unknown kind 'write_after_read'; did you mean"),
        (ENTRY + "id = 12345678", ":3: id takes a quoted string"),
        (ENTRY + 'id = "9b51"', ":3: an id is 8 hex digits, not '9b51'"),
        (ENTRY + 'certainty = "certain"', ':3: write certainty = "possible"'),
        ("a = " + "[" * 5000, "is not valid TOML"),
        (ENTRY + "tensor = []", ":3: tensor takes a quoted string"),
        (ENTRY + 'later = "x"', ":3: write later.operation or later.stack"),
        ('[suppress]\nreason = "x"', ":1: begin each entry with [[suppress]]"),
        ('\n[[suppression]]\nreason = "x"', ":2: unknown key 'suppression'; did you mean"),
        ("SQLite format 3\0", "is a trace"),
        ("reason = ", "is not valid TOML"),
    ],
)
def test_mistakes_are_named(load, text, message):
    with pytest.raises(HazardTraceError) as caught:
        load(text)

    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("stack", "verdict"),
    [
        (["llama_context::~llama_context", "llama_free"], "clean"),
        (["llama_model::~llama_model", "llama_model_free"], "clean"),
        (["llama_context::output_reserve", "llama_context::decode"], "hazards"),
    ],
)
def test_the_shipped_set_accepts_only_frees_at_shutdown(stack, verdict):
    story = Story()
    story.launch(GPU, write(PAGEABLE))
    story.free(PAGEABLE, stack=frames(*stack))

    assert story.judge(suppressions=load_suppressions("llama.cpp")).verdict == verdict


@pytest.mark.parametrize(
    ("operation", "caller", "verdict"),
    [
        ("buffer_clear", "common_init_from_params", "clean"),
        ("buffer_clear", "common_context_can_seq_rm", "clean"),
        ("buffer_clear", "server_context_impl::update_slots", "hazards"),
        ("tensor_set", "common_init_from_params", "hazards"),
    ],
)
def test_the_shipped_set_accepts_only_clears_at_start_up(operation, caller, verdict):
    story = Story()
    story.launch(GPU, read(DEVICE), stack=frames("llama_decode", caller))
    story.host(operation, write(DEVICE), stack=frames("llama_kv_cache::clear", caller))

    assert story.judge(suppressions=load_suppressions("llama.cpp")).verdict == verdict


def accept_first(story, name, reason="harmless"):
    result = story.judge()
    finding = result.findings[0]
    accept(str(name), finding, result.conflicts[finding.fingerprint], reason)


def racing(operation="tensor_set", callers=(), tensor="mask_3", exact=True):
    story = Story()
    story.launch(GPU, read(DEVICE, 0, 128, tensor, exact), stack=frames("compute"))
    story.host(operation, write(DEVICE, tensor=""), stack=frames(*callers))
    return story


@pytest.mark.parametrize(
    ("seen", "alike", "unseen"),
    [
        (
            {"callers": ("clear", "operator|", "warm_up", "main")},
            {"callers": ("clear", "inlined", "operator|", "warm_up"), "tensor": "other"},
            {"callers": ("clear", "operator|", "serve", "main")},
        ),
        (
            {"operation": "host_store"},
            {"operation": "host_store", "tensor": "mask_12"},
            {"operation": "host_store", "tensor": "positions"},
        ),
        ({"exact": False}, {"exact": False}, {"exact": True}),
    ],
)
def test_accepting_hides_no_other_caller_input_or_certainty(tmp_path, seen, alike, unseen):
    accept_first(racing(**seen), tmp_path / "accepted.toml")
    entries = load_suppressions(str(tmp_path / "accepted.toml"))
    stories = [racing(**shape) for shape in (seen, alike, unseen)]

    assert len({story.judge().findings[0].id for story in stories}) == 1
    assert [len(story.judge(suppressions=entries).findings) for story in stories] == [0, 0, 1]


@pytest.mark.parametrize(
    ("encoding", "mark"),
    [("utf-8", ""), ("utf-8", "\ufeff"), ("utf-16-le", "\ufeff"), ("utf-16-be", "\ufeff")],
)
def test_accepting_keeps_the_file_as_it_was_saved(story, tmp_path, encoding, mark):
    path, link = tmp_path / "accepted.toml", tmp_path / "link.toml"
    old = f'{mark}# mine\n{ENTRY}tensor = "absent"'.replace("\n", "\r\n").encode(encoding)
    path.write_bytes(old)
    link.symlink_to(path)
    reason = 'a "quote", a \\, \x1b and \U0001f600'

    accept_first(story, link, reason)
    entries = load_suppressions(str(path))

    assert path.read_bytes().startswith(old)
    assert "\n" not in path.read_bytes().decode(encoding).replace("\r\n", "")
    assert [entry.reason for entry in entries] == ["harmless", reason, reason]
    assert story.judge(suppressions=entries).verdict == "clean"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("notes", "not valid TOML"),
        ("inline.toml", "not valid TOML"),
        ("llama.cpp", "ships with the tool"),
        ("absent/accepted.toml", "cannot write"),
        (".", "not a regular file"),
    ],
)
def test_accepting_harms_no_other_file(story, tmp_path, monkeypatch, name, message):
    files = {"notes": "some words", "inline.toml": "suppress = []"}
    monkeypatch.chdir(tmp_path)
    for file, text in files.items():
        (tmp_path / file).write_text(text)

    with pytest.raises(HazardTraceError, match=message):
        accept_first(story, name)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files
