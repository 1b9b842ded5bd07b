//! Takes a scenario from its file to a stored run.
