"""Prints the tasks and the modules of a machine's core, and the bytes at a physical address.

drgn runs this, and supplies `prog`.
"""

import sys

from drgn.helpers.linux.list import list_for_each_entry
from drgn.helpers.linux.pid import for_each_task

machine = globals()["prog"]
for task in for_each_task(machine):
    print(f"task {task.pid.value_()}: {task.comm.string_().decode()}")
# A module's memory is reached only through the kernel's page tables.
for module in list_for_each_entry("struct module", machine["modules"].address_of_(), "list"):
    print("module:", module.name.string_().decode())
print("bytes:", machine.read(int(sys.argv[1]), 16, physical=True).decode())
