SELECT m.text, m.masked FROM _masks AS m JOIN _runs AS r ON r.id = m.run_id WHERE r.name = ?1
