SELECT
    (SELECT coalesce(max(id), 0) + 1 FROM _flows),
    (SELECT coalesce(max(id), 0) + 1 FROM _stacks)
