-- The condition has lines of its own, so that it may end in a comment.
SELECT id FROM {view} WHERE run = :run AND (
{condition}
)
