INSERT INTO _findings (
    run_id, seq, snapshot, identity, secret, used_as, form, holder, release_kind, written_by, freed_by,
    source_line, bytes, positions, residue_id, release_id, flow_id, standing, accepted_bytes, reason
)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
