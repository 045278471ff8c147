"""`make test-gpu`: hazard-trace on a real driver, with one report to show for it.

`__main__` plans the steps and needs only the standard library. Each step is a process of its own,
whose output goes into the report.
"""
