INSERT INTO _writers (device, pc, instruction, task_pid, task, in_interrupt, stack_id, cpu)
VALUES (?, ?, ?, ?, ?, ?, ?, ?)
