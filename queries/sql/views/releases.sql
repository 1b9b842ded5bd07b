-- One row for each time that memory was given back with recoverable bytes in it. If it held several
-- ranges of them, the columns from `place` on describe the range that exposes most of the secret,
-- and a readable one if there is any.
CREATE VIEW releases AS
SELECT
    id,              -- Unique among the store's releases.
    run,             -- The run's name.
    guest_ns,        -- When the memory was given back, in guest time.
    kind,            -- 'free', 'realloc', 'munmap', 'brk', 'madvise', 'slab', 'vfree', 'pages' or 'kernel-stack'.
    file_copy,       -- 1 if the memory was a private copy of a file's page that no other process kept.
    secret,          -- The secret's name.
    secret_bytes,    -- How many distinct bytes of the secret it exposed.
    positions,       -- A JSON array of their offsets in the secret.
    length,          -- How many recoverable bytes the memory held.
    copies,          -- How many whole copies of the secret it held.
    freer,           -- The innermost function that is not a part of the allocator.
    source_line,     -- The freer's 'FILE:LINE', if it has debug information.
    freed_by,        -- The call stack that gave it back.
    task_pid,        -- The id of the task that was running.
    task,            -- That task's name.
    in_interrupt,    -- 1 if the code ran in an interrupt handler, and so not on that task's behalf.
    cleared_ns,      -- When the last of the bytes was overwritten; NULL if some were left at the end.
    overwritten_ns,  -- The same, under the name that `residue` has for it.
    place,           -- As in `residue`.
    address,         -- The physical address.
    owner,           -- Who held the memory until then, as in `residue`.
    pid,             -- The id of the owning process.
    process,         -- The name of the owning process.
    vaddr,           -- The virtual address, as 16 hex digits.
    path,            -- The file that the bytes belonged to.
    region,          -- 'heap', 'anon', 'slab:NAME', 'kernel-stack'...
    state,           -- As in `residue`.
    detail,          -- More about the location.
    in_program,      -- 1 if the memory was that of an `exec` step's program.
    form,            -- 'plain', 'encoded', 'transformed' or 'derived'.
    encoding,        -- For 'encoded': 'utf-16', 'hex', 'base64'...
    readable,        -- 1 if the secret can be read from the bytes.
    recoverable,     -- Always 1, so that a condition on `residue` also works here.
    material,        -- What bytes that are not readable are, as in `residue`.
    twins,           -- 'differs', or NULL if the bytes were not compared with a twin.
    tracked,         -- As in `residue`.
    content,         -- The bytes.
    tags,            -- The taint tag of each byte of `content`.
    flow_id,         -- The last write's `id` in `flows`; pass it to `linger why --flow`.
    written_ns,      -- The guest time of that write.
    writer_flow_id,  -- The flow that the next four columns describe, as in `residue`.
    writer,          -- The function or device that wrote the bytes.
    caller,          -- The innermost function that is not a copy routine such as memcpy.
    stack,           -- The writer's call stack, innermost first, with ' < ' between functions.
    instruction,     -- The instruction that wrote the bytes, disassembled.
    holds,           -- What the bytes are, in words, as in `residue`.
    made_from,       -- As in `secrets`.
    process_strings, -- As in `residue`.
    agent_pipe,      -- As in `residue`, if that holds for all the bytes.
    caller_line,     -- The 'FILE:LINE' of `caller`, if it has debug information.
    cpu,             -- The CPU that gave the memory back, from 0.
    writer_cpu       -- As in `residue`.
FROM strict_releases
WHERE recoverable;
