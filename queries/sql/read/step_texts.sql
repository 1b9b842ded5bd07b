SELECT text, failure IS NOT NULL FROM steps WHERE run = ?1 ORDER BY seq
