"""What a kernel's launch touches, from its PTX.

ptx.py parses the text. program.py inlines a kernel's calls, and slicing.py keeps only what decides
an address. interpreter.py runs that for all the threads of a launch at once, on values that are
affine in their indices, and extents.py turns the addresses into bytes. Start at kernel.py.
"""
