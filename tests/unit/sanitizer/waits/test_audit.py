"""What the audit says of small programs. Each wait's site is a function of the given name."""

from dataclasses import replace

import pytest

from hazard_trace.sanitizer.waits.audit import Auditor, audit_waits
from hazard_trace.tracer.trace.events import (
    Buffer,
    Call,
    Frame,
    Gap,
    GapKind,
    Layer,
    Memory,
    Operation,
    Queue,
    QueueKind,
)
from support.story import (
    DEVICE,
    GPU,
    NOVEL,
    OTHER_GPU,
    PAGEABLE,
    PINNED,
    Story,
    frames,
    read,
    write,
)

STREAM = Queue(11, "CUDA0:stream1", "cuda", "CUDA0", QueueKind.NON_BLOCKING)
LEGACY = Queue(12, "CUDA0:legacy", "cuda", "CUDA0", QueueKind.LEGACY)
PER_THREAD = Queue(13, "CUDA0:per-thread", "cuda", "CUDA0", QueueKind.PER_THREAD)


class Program(Story):
    def wait(self, site, queue=GPU, end="wait_end", operation="synchronize", **fields):
        stack = frames(site) if isinstance(site, str) else site
        self.add(end, related=self.add(operation, queue=queue, stack=stack, **fields).id)

    def cuda_wait(self, site, name="cudaStreamSynchronize", queue=STREAM, **fields):
        operation = Operation.SYNCHRONIZE if queue else Operation.EVENT_SYNCHRONIZE
        self.wait(
            site, queue, operation=operation, call=Call(name, Layer.CUDA, operation), **fields
        )

    def cuda(self, operation, *accesses, queue=STREAM, **fields):
        call = Call(operation, Layer.CUDA, Operation(operation))
        self.add(operation, *accesses, queue=queue, call=call, **fields)

    def hand_over(self, site, first=GPU, second=OTHER_GPU):
        self.add("event_record", queue=first, gpu_event=1)
        self.add("event_wait", queue=second, gpu_event=1, stack=frames(site))

    def download(self):
        self.add("tensor_get_async", read(DEVICE), write(PINNED), queue=GPU)

    def waits(self):
        return by_site(audit_waits(self))

    def statuses(self):
        return {site: wait.status for site, wait in self.waits().items()}


def by_site(audit):
    return {wait.frame and wait.frame.function: wait for wait in audit.waits}


def assert_unproven(wait, words):
    assert (wait.status, wait.can_go) == ("unproven", False)
    assert words in wait.reason


@pytest.fixture
def program():
    return Program()


@pytest.fixture
def busy(program):
    program.launch(GPU, write(DEVICE, tensor="result"))
    return program


def test_a_needed_wait_names_the_conflict_that_it_prevents(busy):
    busy.wait("first")
    busy.host("tensor_get", read(DEVICE, tensor="result"))
    busy.wait("second")
    first = busy.waits()["first"]

    assert busy.statuses() == {"first": "needed", "second": "idle"}
    assert (first.prevents.kind, list(first.prevents.tensors)) == ("read-after-write", ["result"])
    assert (first.count, first.seconds) == (1, 25e-6)


@pytest.mark.parametrize("depends", [False, True])
def test_once_in_thousands_of_times_is_enough(program, depends):
    for step in range(3000):
        program.download()
        program.wait("each", end="wait_end" if depends else "wait_ignored")
        if depends and step == 2500:
            program.host("tensor_get", read(PINNED))

    assert program.statuses() == {"each": "needed" if depends else "removable"}


def test_of_two_that_cover_each_other_only_the_idle_one_is_offered(busy):
    for _ in range(3):
        busy.wait("first")
        busy.wait("second")
        busy.host("tensor_get", read(DEVICE))
        busy.launch(GPU, write(DEVICE))
    waits = busy.waits()

    assert busy.statuses() == {"first": "covered", "second": "idle"}
    assert waits["first"].covered_by == (waits["second"].id,)


def test_two_that_each_wait_for_work_and_cover_each_other(busy):
    busy.wait("first")
    busy.launch(GPU, write(DEVICE, 100, 200))
    busy.wait("second")
    busy.host("tensor_get", read(DEVICE))

    assert sorted(busy.statuses().values()) == ["covered", "removable"]


def test_a_host_wait_that_a_stream_wait_makes_needless(busy):
    busy.wait("host")
    busy.hand_over("stream")
    busy.launch(OTHER_GPU, read(DEVICE))

    assert busy.statuses() == {"host": "covered", "stream": "idle"}


def test_both_links_of_a_chain_are_needed(busy):
    busy.hand_over("stream")
    busy.wait("host", OTHER_GPU)
    busy.host("tensor_get", read(DEVICE))

    assert busy.statuses() == {"host": "needed", "stream": "needed"}


def test_a_stream_wait_can_be_what_lets_the_host_read_unseen(program):
    program.download()
    program.hand_over("stream")
    program.launch(OTHER_GPU, write(DEVICE, 100, 200))
    program.wait("host", OTHER_GPU)
    program.host("tensor_get", read(DEVICE, 100, 200))

    assert program.statuses() == {"host": "needed", "stream": "unproven"}


def test_a_conflict_that_is_there_anyway_needs_no_wait(busy):
    busy.host("tensor_get", read(DEVICE))
    busy.wait("late")

    assert busy.statuses() == {"late": "removable"}
    assert audit_waits(busy).has_conflicts


def test_a_race_on_the_newest_repeat_does_not_hide_the_wait_for_an_older_one(busy):
    busy.wait("between")
    busy.launch(GPU, write(DEVICE, tensor="result"))
    busy.host("tensor_get", read(DEVICE))

    assert busy.statuses() == {"between": "needed"}


def test_only_the_first_direct_access_is_recorded_so_a_racing_one_ends_the_proof(program):
    program.download()
    program.add("host_read", read(PINNED))
    program.wait("after", end="wait_ignored")

    assert program.statuses() == {"after": "unproven"}


class TestWhatTheHostDoesAfterAWait:
    def recording(self, end="wait_end", reads=False, gaps=()):
        program = Program()
        program.gaps = list(gaps)
        program.download()
        program.wait("after", end=end)
        if reads:
            program.add("host_read", read(PINNED, exact=False))
        return program

    def test_one_trace_cannot_tell(self):
        wait = self.recording().waits()["after"]

        assert_unproven(wait, "not watched")
        assert wait.needs_a_run

    @pytest.mark.parametrize(("reads", "status"), [(False, "removable"), (True, "needed")])
    def test_a_run_without_the_wait_can(self, reads, status):
        auditor = Auditor(self.recording())

        assert auditor.add(self.recording("wait_ignored", reads))
        assert by_site(auditor.audit())["after"].status == status

    @pytest.mark.parametrize("kind", [GapKind.UNWATCHED, GapKind.UNGUARDED])
    def test_unless_that_run_did_not_watch_everything(self, kind):
        auditor = Auditor(self.recording())
        auditor.add(self.recording("wait_ignored", gaps=[Gap(kind, "too much memory")]))

        assert_unproven(by_site(auditor.audit())["after"], "too much memory")

    def test_or_never_made_the_wait(self, busy):
        auditor = Auditor(self.recording())
        auditor.add(busy)

        assert by_site(auditor.audit())["after"].status == "unproven"

    @pytest.mark.parametrize(
        ("name", "memory", "words"),
        [
            ("CPU", Memory.HOST, "pageable"),
            ("cudaHostRegister", Memory.PINNED, "another process"),
            ("cuMemMap", Memory.DEVICE, "unmapping"),
        ],
    )
    def test_some_memory_is_beyond_any_run(self, program, name, memory, words):
        program.launch(GPU, write(Buffer(9, name, "", "", memory, size=64)))
        program.wait("after", end="wait_ignored")

        assert_unproven(program.waits()["after"], words)


def test_a_possible_conflict_leaves_it_unproven(program):
    program.launch(GPU, write(DEVICE, exact=False))
    program.wait("after")
    program.host("tensor_get", read(DEVICE, 0, 8))

    assert_unproven(program.waits()["after"], "possible conflict")


@pytest.mark.parametrize(
    ("kind", "status"),
    [
        (GapKind.UNRECORDED, "unproven"),
        (GapKind.TRIMMED, "unproven"),
        (GapKind.INSERTED, "unproven"),
        (GapKind.SYMBOLS, "idle"),
    ],
)
def test_nothing_is_offered_from_a_trace_that_is_not_the_whole_program(busy, kind, status):
    busy.gaps.append(Gap(kind, "something is missing"))
    busy.wait("first")
    busy.host("tensor_get", read(DEVICE))
    busy.wait("second")

    assert busy.statuses() == {"first": "needed", "second": status}


def test_nor_from_a_program_that_failed(busy):
    busy.wait("after")
    busy.run = replace(busy.run, exit_status=1)

    assert_unproven(busy.waits()["after"], "exited with status 1")


class TestOrderThatIsNotPromised:
    def test_a_free_is_no_cover(self, busy):
        busy.wait("before")
        busy.free(DEVICE)

        assert_unproven(busy.waits()["before"], "without promising it (free)")

    def test_a_download_to_pageable_memory_does_not_make_its_wait_idle(self, program):
        program.cuda("memcpy_async", read(DEVICE), write(PAGEABLE))
        program.cuda_wait("after")
        program.cuda_wait("again")

        assert_unproven(program.waits()["after"], "no vendor promises")
        assert program.statuses()["again"] == "idle"

    def test_nor_does_a_staged_upload_make_it_removable(self, program):
        program.cuda("memcpy_async", read(PAGEABLE), write(DEVICE))
        program.cuda_wait("after", end="wait_ignored")

        assert_unproven(program.waits()["after"], "not promised")

    def test_a_blocking_download_is_documented_to_wait(self, program):
        program.cuda("memset_async", write(DEVICE), queue=LEGACY)
        program.cuda_wait("before", queue=LEGACY)
        program.cuda("memcpy", read(DEVICE), write(PAGEABLE), queue=LEGACY)
        program.cuda_wait("after", queue=LEGACY)

        assert program.statuses() == {"before": "removable", "after": "idle"}

    def test_a_query_that_happened_to_succeed_is_no_cover(self, program):
        program.cuda("memset_async", write(DEVICE))
        program.cuda_wait("poll", "cudaStreamQuery")
        program.cuda_wait("sure")
        program.cuda("memset_async", write(DEVICE), queue=LEGACY)

        assert_unproven(program.waits()["poll"], "It is a query")
        assert_unproven(program.waits()["sure"], "happened to succeed")

    def test_a_callback_that_came_early_does_not_make_its_wait_idle(self, program):
        program.cuda("host_function", gpu_event=5)
        program.cuda_wait("submit", "cudaLaunchHostFunc", queue=None, gpu_event=5)
        program.cuda_wait("after")

        assert list(program.waits()) == ["after"]
        assert_unproven(program.waits()["after"], "host callback")


@pytest.mark.parametrize(("is_timed", "status"), [(False, "idle"), (True, "unproven")])
def test_reading_an_events_time_needs_the_wait_for_it(program, is_timed, status):
    program.cuda("memset_async", write(DEVICE))
    program.cuda_wait("work")
    program.cuda("event_record", gpu_event=1)
    program.cuda_wait("stop", "cudaEventSynchronize", queue=None, gpu_event=1)
    if is_timed:
        program.cuda_wait("time", "cudaEventElapsedTime", queue=None, gpu_event=1)

    assert program.statuses() == {"work": "removable", "stop": status}


@pytest.mark.parametrize(("is_timed", "status"), [(False, "removable"), (True, "unproven")])
def test_a_join_can_be_there_to_bring_work_into_a_timed_stretch(program, is_timed, status):
    program.cuda("event_record", queue=LEGACY, gpu_event=1)
    program.cuda("memset_async", write(DEVICE))
    program.cuda("event_record", gpu_event=2)
    program.cuda("event_wait", queue=LEGACY, gpu_event=2, stack=frames("join"))
    program.cuda("event_record", queue=LEGACY, gpu_event=3)
    program.cuda_wait("stop", "cudaEventSynchronize", queue=None, gpu_event=3)
    for event in (1, 3) * is_timed:
        program.cuda_wait("time", "cudaEventElapsedTime", queue=None, gpu_event=event)

    assert program.statuses()["join"] == status


@pytest.mark.parametrize(("queue", "status"), [(GPU, "unproven"), (OTHER_GPU, "idle")])
def test_another_threads_wait_does_not_make_one_idle(busy, queue, status):
    busy.wait("theirs")
    busy.log[1:] = [event._replace(thread=7) for event in busy.log[1:]]
    busy.wait("ours", queue)

    assert busy.statuses()["ours"] == status


class TestKernelsWhoseAccessesAreGuessed:
    @pytest.fixture
    def launched(self, program):
        program.cuda("kernel_launch", write(DEVICE, exact=False), queue=LEGACY)
        program.cuda_wait("between", queue=LEGACY)
        return program

    def download(self, program):
        program.cuda("memcpy", read(DEVICE), write(PAGEABLE), queue=LEGACY)

    def test_its_own_stream_orders_what_follows(self, launched):
        launched.cuda("kernel_launch", write(DEVICE, exact=False), queue=LEGACY)
        self.download(launched)

        assert launched.statuses() == {"between": "removable"}

    def test_work_on_another_stream_may_depend_on_it(self, launched):
        launched.cuda("memset_async", write(DEVICE, 100, 200))
        self.download(launched)

        assert_unproven(launched.waits()["between"], "arguments do not name")

    def test_and_it_on_such_work(self, program):
        program.cuda("memset_async", write(DEVICE, 100, 200))
        program.cuda_wait("between")
        program.cuda("kernel_launch", write(DEVICE, exact=False), queue=LEGACY)
        self.download(program)

        assert_unproven(program.waits()["between"], "arguments do not name")

    def test_the_program_may_not_end_under_it(self, launched):
        assert_unproven(launched.waits()["between"], "can print")

    def test_it_may_use_any_memory_that_is_not_watched(self, launched):
        launched.gaps.append(Gap(GapKind.UNWATCHED, "managed memory"))
        self.download(launched)

        assert_unproven(launched.waits()["between"], "was not watched")

    @pytest.mark.parametrize(
        ("use", "status"), [("stored", "unproven"), ("named", "removable"), ("freed", "removable")]
    )
    def test_or_pinned_memory_that_its_arguments_do_not_name(self, program, use, status):
        program.add("buffer_alloc", buffer=PINNED)
        if use == "freed":
            program.free(PINNED)
        argument = write(PINNED if use == "named" else DEVICE, exact=False)
        program.cuda("kernel_launch", argument, queue=LEGACY)
        program.cuda_wait("between", queue=LEGACY, end="wait_ignored")
        program.cuda_wait("again", queue=LEGACY, end="wait_ignored")
        self.download(program)

        assert program.statuses() == {"between": status, "again": "idle"}


@pytest.mark.parametrize(
    ("memory", "status"), [(Memory.DEVICE, "idle"), (Memory.MANAGED, "unproven")]
)
def test_a_wait_may_be_for_an_attachment_of_managed_memory(program, memory, status):
    program.add("buffer_alloc", buffer=Buffer(9, "", "", "", memory, size=64))
    program.cuda_wait("attached")
    program.cuda("memset_async", write(DEVICE))

    assert program.statuses() == {"attached": status}


@pytest.mark.parametrize(("is_captured", "status"), [(False, "idle"), (True, "unproven")])
def test_a_fork_that_is_idle_in_warming_up_may_be_needed_in_a_capture(program, is_captured, status):
    program.cuda("event_record", queue=LEGACY, gpu_event=1)
    program.cuda("event_wait", gpu_event=1, stack=frames("fork"))
    program.cuda_wait("host")
    program.cuda("memset_async", write(DEVICE))
    if is_captured:
        program.cuda("graph_replay", gpu_event=2)
        program.cuda("graph_replay_end", gpu_event=2)

    assert program.statuses() == {"fork": status, "host": "idle"}


def test_a_wait_can_be_what_creates_a_per_thread_stream(program):
    program.cuda_wait("first", queue=PER_THREAD)
    program.cuda("memset_async", write(DEVICE), queue=LEGACY)

    assert_unproven(program.waits()["first"], "creates its stream")


def test_a_backend_with_unverified_rules_gets_no_advice(busy):
    busy.wait("novel", NOVEL)

    assert_unproven(busy.waits()["novel"], "not verified")


def test_long_chains_of_stream_waits_are_given_up_safely(program):
    for number in range(40):
        program.launch(GPU, write(DEVICE, number, number + 1))
        program.hand_over(f"site{number}")
    program.launch(OTHER_GPU, read(DEVICE, 0, 1))

    assert_unproven(program.waits()["site0"], "chains")
    assert program.statuses()["site39"] == "removable"


class TestCallSites:
    def test_a_line_is_one_site_whoever_calls_it(self, busy):
        busy.wait(frames("helper", "careful"))
        busy.host("tensor_get", read(DEVICE))
        busy.wait(frames("helper", "careless"))

        assert [(one.status, one.count) for one in audit_waits(busy).waits] == [("needed", 2)]

    def test_ggmls_wait_is_one_site_with_the_runtimes_call_inside_it(self, program):
        inner = frames("ggml_backend_cuda_synchronize", "ggml_backend_sched_synchronize")
        program.cuda("memset_async", write(DEVICE))
        program.cuda_wait(inner + frames("decode"))
        wait = program.waits()["decode"]

        assert (wait.status, wait.function) == ("removable", "ggml_backend_sched_synchronize")

    def test_a_wait_inside_a_graph_is_not_offered(self, program):
        program.cuda("memset_async", write(DEVICE))
        program.cuda_wait(frames("mul_mat_id", "ggml_backend_cuda_graph_compute", "decode"))

        assert_unproven(program.waits()["mul_mat_id"], "inside a backend's operation")

    @pytest.mark.parametrize(("line", "status"), [(10, "unproven"), (11, "idle")])
    def test_copies_of_one_source_line_go_or_stay_together(self, busy, line, status):
        busy.wait((Frame("program", 1, "first", True, "inlined.h", 10),))
        busy.host("tensor_get", read(DEVICE))
        busy.wait((Frame("program", 2, "second", True, "inlined.h", line),))

        assert busy.statuses() == {"first": "needed", "second": status}

    def test_under_python_it_is_the_scripts_line(self, program):
        library = Frame("<python>", 1, "synchronize", True, "/x/site-packages/torch/cuda.py", 9)
        program.cuda("memset_async", write(DEVICE))
        for offset in (1, 2):
            script = Frame("<python>", offset, "main", True, "train.py", 20 + offset)
            program.cuda_wait((Frame("_C.so", 64), library, script))

        lines = {wait.frame.line: wait.status for wait in audit_waits(program).waits}
        assert lines == {21: "removable", 22: "idle"}

    def test_waits_without_a_stack_are_not_offered(self, busy):
        busy.synchronize(GPU)

        assert_unproven(busy.waits()[None], "no stack")
