"""The recorder and the reader follow one description, so only this notices a change to it."""

from hazard_trace.tracer.spool import layout

RELEASED_FIELDS = {
    "SegmentHeader": "8sIIIIQQQQQ",
    "RecordHeader": "III",
    "EventRecord": "QQqIIIIIIIHHII",
    "SpooledCall": "IBHH",
    "SpooledQueue": "IBHHH",
    "SpooledBuffer": "IIQQB??BHHH",
    "SpooledAccess": "IQQB?bQQHHH",
    "FrameRecord": "QH",
    "RowGroupsRecord": "QQQQQ",
}
RELEASED_NUMBERS = {
    "RecordType": "- event process queue buffer stack footprint gap call module rows",
    "Operation": """- buffer_alloc buffer_free buffer_clear tensor_set tensor_get tensor_memset
        tensor_copy tensor_set_async tensor_get_async tensor_copy_async graph_launch host_graph
        host_store synchronize event_synchronize wait_end event_new event_free event_record
        event_wait queue_new queue_free memcpy memcpy_async memcpy_peer memcpy_peer_async memset
        memset_async kernel_launch host_function all_reduce graph_replay graph_replay_end
        device_synchronize wait_failed buffer_alloc_async buffer_free_async host_free host_read
        memcpy_batch_async memory_gone wait_ignored event_wait_ignored""",
    "Form": "single strided batch",
    "Mode": "read write free",
    "Memory": "device pinned host managed",
    "Layer": "cuda hip",
    "QueueKind": "backend legacy blocking per_thread non_blocking branch",
}


def test_records_only_grow_at_the_end():
    for name, codes in RELEASED_FIELDS.items():
        assert layout.struct_of(getattr(layout, name)).format.startswith(f"<{codes}"), name


def test_enums_keep_their_numbers():
    for name, words in RELEASED_NUMBERS.items():
        members = layout.members_of(getattr(layout, name))
        released = {number: word for number, word in enumerate(words.split()) if word != "-"}

        assert {number: members[number].name.lower() for number in released} == released
