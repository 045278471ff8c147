"""Stories whose findings differ only in the stack of the later operation."""

from hazard_trace.tracer.trace.events import Frame
from support.story import GPU, PINNED, Story, frames, read, write
from support.written import RUN


def called(function, offset, module="libprogram.so", exported=True):
    return Frame(module, offset, function, exported)


def racing_from(*stacks, operation="tensor_set"):
    """The host overwrites a graph's input once from each stack, and each time another tensor."""
    story = Story()
    story.run = RUN
    for stack in stacks:
        tensor = f"input{stacks.index(stack)}"
        story.launch(GPU, read(PINNED, tensor=tensor), stack=frames("launch"))
        story.host(operation, write(PINNED, tensor=tensor), stack=stack)
        story.synchronize(GPU)
    return story


LEFT = called("left", 0x10, exported=False), called("serve", 0x40)
RIGHT = called("right", 0x20, exported=False), called("serve", 0x50)


def namesakes():
    """Two findings with one id. The first has two conflicts."""
    return racing_from(LEFT, RIGHT, LEFT)
