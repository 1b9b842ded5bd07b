-- The condition has lines of its own, so that it may end in a comment.
SELECT id FROM residue WHERE run = :run AND (
{condition}
)
