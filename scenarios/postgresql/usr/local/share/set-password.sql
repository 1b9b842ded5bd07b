\set password `cat "$CREDENTIALS_DIRECTORY/database-password"`
CREATE ROLE client LOGIN PASSWORD :'password';
