"""One reader for each kind of database. Each imports a driver that is an optional extra."""
