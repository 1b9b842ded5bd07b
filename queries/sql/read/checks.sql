SELECT snapshot, expect, condition, verdict, message FROM checks WHERE run = ?1 ORDER BY seq
